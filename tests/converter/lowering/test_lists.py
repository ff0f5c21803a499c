import tensorflow as tf

from tests.support.cases import assert_same_results, case, const, each, int32, int64, noise, tf_graph
from tests.support.control import flow_graph
from tests.support.reading import constant

OPEN = {"tosa": "size|shape"}


def filled(x, n, element, size=None, **options):
    """An array with `element(i)` at each i below n."""
    array = tf.TensorArray(x.dtype, n if size is None else size, **options)
    return tf.while_loop(lambda i, _: i < n, lambda i, rows: [i + 1, rows.write(i, element(i))], [0, array])[1]


def running_sum(x):
    return tf.scan(lambda total, row: total * 0.5 + row, x)


def written_in_a_branch(x, p):
    array = tf.TensorArray(x.dtype, 2).write(0, x)
    return tf.cond(p, lambda: array.write(1, -x), lambda: array.write(1, x * 3)).stack()


def ragged(x, n):
    return filled(x, n, lambda i: x[:i], infer_shape=False)


def ragged_backwards(x):
    array = tf.TensorArray(x.dtype, 3, infer_shape=False)
    array = array.write(2, x[:1]).write(0, x[1:]).write(1, x[:2])
    return array.concat()


ARRAYS = {
    "scan": case(noise(4, 3), build=running_sum),
    "scan, open sizes": case(noise(4, 2, 3, open=[0, 1]), build=running_sum),
    "scan backwards": case(noise(4, 3), build=lambda x: tf.scan(tf.multiply, x, reverse=True)),
    "nested maps": case(noise(3, 2, 2), build=lambda x: tf.map_fn(running_sum, x)),
    "integers": case(noise(4, 2, dtype="int32"), build=lambda x: tf.map_fn(lambda row: row * 2, x)),
    "bools": case(noise(4, 2), build=lambda x: tf.map_fn(lambda row: row > 0, x, fn_output_signature=tf.bool)),
    "some are not written": case(noise(3), 2, build=lambda x, n: filled(x, n, lambda i: x, 4).stack()),
    "written in a branch": case(noise(3), False, build=written_in_a_branch),
    "gather and scatter": case(
        noise(3, 2),
        int32([2, 0, 1]),
        build=lambda x, at: tf.TensorArray(x.dtype, 3).scatter([1, 2, 0], x).gather(at[::-2]),
    ),
    "concat": case(noise(2, 3), build=lambda x: filled(x, 3, lambda i: x * tf.cast(i, x.dtype)).concat()),
    "split": case(noise(6, 2), build=lambda x: tf.TensorArray(x.dtype, 3).split(x, [2, 2, 2]).read(1)),
    "size": case(noise(3), build=lambda x: x * tf.cast(filled(x, 3, lambda i: x).size(), x.dtype)),
    "grows, count known": case(noise(3), build=lambda x: filled(x, 4, lambda i: x, 0, dynamic_size=True).stack()),
    "grows": case(
        noise(3), 4, build=lambda x, n: filled(x, n, lambda i: x, 1, dynamic_size=True).stack(), refused_by=OPEN
    ),
    "ragged concat": case(noise(4, 2), 4, build=lambda x, n: ragged(x, n).concat(), refused_by=OPEN),
    "ragged read": case(noise(4, 2), 4, build=lambda x, n: ragged(x, n).read(2), refused_by=OPEN),
    "ragged, out of order": case(noise(4, 2), build=ragged_backwards),
    "sizes known only inside": case(
        noise(4, 2), 3, build=lambda x, n: filled(x, n, lambda i: x[: tf.abs(n - i) + i]).stack(), refused_by=OPEN
    ),
}


@each(ARRAYS)
def test_tensor_arrays(row, generation, target):
    assert_same_results(flow_graph(row, generation), target)


ops = tf.raw_ops
FLOATS = {"element_dtype": tf.float32, "element_shape": -1}


def stacked(items):
    return ops.TensorListStack(input_handle=items, **FLOATS)


def push_and_pop(x, y):
    items = ops.EmptyTensorList(max_num_elements=-1, **FLOATS)
    for each_one in (x, y, x + y):
        items = ops.TensorListPushBack(input_handle=items, tensor=each_one)
    items, last = ops.TensorListPopBack(input_handle=items, **FLOATS)
    return stacked(items), last


def resized(x, size):
    return stacked(ops.TensorListResize(input_handle=ops.TensorListFromTensor(tensor=x, element_shape=[2]), size=size))


def never_written(x):
    items = ops.TensorListReserve(element_shape=[-1, 3], num_elements=2, element_dtype=x.dtype)
    return x + ops.TensorListGetItem(input_handle=items, index=1, element_shape=[2, -1], element_dtype=x.dtype)


def scattered(x, indices):
    return stacked(ops.TensorListScatter(tensor=x, indices=indices, element_shape=[2]))


def split_and_joined(x, lengths):
    items = ops.TensorListSplit(tensor=x, element_shape=[-1, 2], lengths=lengths)
    return list(ops.TensorListConcatV2(input_handle=items, leading_dims=int64([]), **FLOATS))


LISTS = {
    "push and pop": (push_and_pop, case(noise(3), noise(3))),
    "longer": (resized, case(noise(3, 2), const(5))),
    "shorter": (resized, case(noise(3, 2), const(2))),
    "length is an input": (resized, case(noise(3, 2), 4, refused_by=OPEN)),
    "never written": (never_written, case(noise(2, 3))),
    "scatter with gaps": (scattered, case(noise(2, 2), const([3, 1]))),
    "uneven split": (split_and_joined, case(noise(5, 2), const(int64([1, 0, 4])))),
}


@each(LISTS)
def test_tensor_lists(row, target):
    assert_same_results(tf_graph(*row), target)


def test_the_arrays_of_tensorflow_0_12(target):
    """They have no flow of their own: a constant takes its place."""
    model = flow_graph(ARRAYS["scan"], 1)
    graph = tf.compat.v1.GraphDef.FromString(model.data)
    graph.versions.producer = 17
    flows = {}
    for each_node in graph.node:
        if each_node.op == "TensorArrayV3":
            flows[f"{each_node.name}:1"] = "first_flow"
            del each_node.attr["identical_element_shapes"]
        each_node.op = each_node.op.replace("V3", "V2")
    for each_node in graph.node:
        each_node.input[:] = [flows.get(name, name) for name in each_node.input]
    graph.node.add(**constant("first_flow", "DT_FLOAT", ()))
    assert_same_results(model._replace(data=graph), target)
