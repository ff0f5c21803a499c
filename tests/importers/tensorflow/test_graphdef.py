import numpy as np
import pytest
import tensorflow as tf

from tensorferry import pipeline
from tensorferry.errors import BadInput
from tensorferry.ir import FunctionRef, ShapeAttr
from tensorferry.ir.types import f32, i32, unknown
from tensorferry.ir.verifier import verify_module
from tensorferry.schemas.tf_records import GraphExtras
from tests.support.reading import building, constant, graph_def, node, nodes_of, placeholder, v1

DTYPES = "float16 bfloat16 float32 float64 int8 int16 int32 int64 uint8 uint16 uint32 uint64 bool complex64 complex128"


def value_of(definition):
    return nodes_of(pipeline.load(graph_def(definition)))["c"].result.constant


@pytest.mark.parametrize("dtype", DTYPES.split())
def test_constants_are_read_as_tensorflow_reads_them(dtype):
    dtype = tf.as_dtype(dtype)
    values = (np.array([3, -7.5, 0, 100]) + (2j if dtype.is_complex else 0)).astype(dtype.as_numpy_dtype)
    listed = tf.make_tensor_proto(values[0], dtype)
    listed.MergeFrom(tf.make_tensor_proto(values[1], dtype))  # one value each, so they are listed, not packed
    listed.tensor_shape.CopyFrom(tf.TensorShape([2, 3]).as_proto())
    empty = type(listed)(dtype=listed.dtype, tensor_shape=listed.tensor_shape)
    for tensor in (tf.make_tensor_proto(values), tf.make_tensor_proto(values[1], shape=[3]), listed, empty):
        got = value_of(node("c", "Const", dtype={"type": tensor.dtype}, value={"tensor": tensor}))
        expected = tf.io.parse_tensor(tensor.SerializeToString(), dtype).numpy()
        assert (got.dtype, got.shape, got.tobytes()) == (expected.dtype, expected.shape, expected.tobytes())


def test_strings():
    assert value_of(constant("c", "DT_STRING", [3], string_val=[b"a\0", b"\xff"])).tolist() == [
        b"a\0",
        b"\xff",
        b"\xff",
    ]
    assert value_of(constant("c", "DT_STRING", [2], tensor_content=b"\x01\x02abc")).tolist() == [b"a", b"bc"]
    assert value_of(constant("c", "DT_STRING", [])).item() == b""


def test_a_splat_takes_no_memory():
    array = value_of(constant("c", "DT_FLOAT", [1000, 25000, 1000], float_val=[0.5]))
    assert (array.shape, array.strides, array[5, 6, 7]) == ((1000, 25000, 1000), (0, 0, 0), 0.5)


def test_weights_are_views_on_the_file(tmp_path):
    weights = np.arange(5000, dtype="float32")
    data = graph_def(constant("c", "DT_FLOAT", [5000], tensor_content=weights.tobytes())).SerializeToString()
    (path := tmp_path / "model.pb").write_bytes(data)
    array = nodes_of(pipeline.load(path))["c"].result.constant
    np.testing.assert_array_equal(array, weights)
    with open(path, "r+b") as file:
        file.seek(data.index(weights.tobytes()))
        file.write(np.float32(42).tobytes())
    assert array[0] == 42


def test_nothing_of_a_node_is_lost():
    attrs = {
        "text": {"s": b"caf\xc3\xa9\xff"},
        "sizes": {"list": {"i": [1, -2]}},
        "none": {"list": {}},
        "shape": {"shape": {"dim": [{"size": -1}, {"size": 3}]}},
        "callback": {"func": {"name": "g", "attr": {"T": {"type": "DT_INT32"}}}},
    }
    custom = node("custom", "MyOp", "x", "^ready", **attrs) | {"device": "/GPU:1"}
    module = pipeline.load(graph_def(node("y", "Neg", "custom:2"), custom, placeholder("x"), node("ready", "NoOp")))
    verify_module(module)
    nodes = nodes_of(module)
    assert nodes["custom"].attrs == {
        "device": "/GPU:1",
        "text": "café\udcff",
        "sizes": (1, -2),
        "none": (),
        "shape": ShapeAttr((-1, 3)),
        "callback": FunctionRef("g", (("T", i32),)),
    }
    assert nodes["custom"].awaits == (nodes["ready"],)
    assert nodes["y"].operands == (nodes["custom"].results[2],)
    assert (nodes["y"].operands[0].element, nodes["y"].result.element) == (unknown, f32)


@pytest.mark.parametrize(("producer", "shape"), [(0, None), (21, None), (22, ())])
def test_an_empty_shape_was_once_an_unknown_one(producer, shape):
    assert nodes_of(pipeline.load(graph_def(placeholder("x", []), producer=producer)))["x"].result.type.shape == shape


def test_a_loop_in_any_order():
    with building(old_control_flow=True) as graph:
        tf.while_loop(lambda x: x < 9, lambda x: [x * 2], [v1.placeholder("float32", [])])
    nodes = list(graph.as_graph_def().node)
    for seed in range(5):
        np.random.default_rng(seed).shuffle(nodes)
        verify_module(module := pipeline.load(graph_def(*nodes)))
        assert nodes_of(module)["while/Merge"].operands[1].op.name == "tf.NextIteration"


def test_functions_are_read_only_if_they_are_called():
    @tf.function(input_signature=[tf.TensorSpec([4])], autograph=False)
    def best(x):
        tf.raw_ops.Assert(condition=True, data=[x])
        return tf.math.top_k(tf.split(x, 2)[1]).indices

    with building() as graph:
        best(v1.placeholder("float32", [4]))
    definition = graph.as_graph_def()
    definition.library.function.add(signature={"name": "unused"}, node_def=[node("broken", "Neg", "nowhere")])
    verify_module(module := pipeline.load(definition))
    (function,) = (function for name, function in module.functions.items() if "best" in name)
    (top_k,), (split,) = function.body.walk("tf.TopKV2"), function.body.walk("tf.Split")
    assert top_k.operands[0] is split.results[1]
    assert function.body.results[0].op.operands[0] is top_k.results[1]
    assert [op.kind for op in function.body.terminator.awaits] == ["Assert"]
    assert list(module.attached(GraphExtras).unread_functions) == ["unused"]


def test_a_function_may_be_an_op_and_be_called_main():
    ends = {"input_arg": [{"name": "a", "type": "DT_FLOAT"}], "output_arg": [{"name": "b", "type": "DT_FLOAT"}]}
    function = {"signature": {"name": "main", **ends}, "node_def": [node("n", "Neg", "a")], "ret": {"b": "n:y:0"}}
    module = pipeline.load(graph_def(placeholder("x"), node("y", "main", "x"), library={"function": [function]}))
    call = nodes_of(module)["y"]
    assert (call.name, call.result.element) == ("tf.LegacyCall", f32)
    assert module.functions[call.attrs["f"].name].body.results[0].op.name == "tf.Neg"


DAMAGED = {
    "cycle through node '[ab]'": [node("after", "Neg", "a"), node("a", "AddV2", "x", "b"), node("b", "Neg", "a")],
    "'lost', which is not in the graph": [node("y", "Neg", "lost")],
    "'gone', which is not in the graph": [node("y", "Neg", "x", "^gone")],
    "'x:1', but that Placeholder has no such output": [node("y", "Neg", "x:1")],
    "'x' is used twice": [placeholder("x")],
    "'w' is damaged: it has 4 bytes": [constant("w", "DT_FLOAT", [8], tensor_content=b"abcd")],
    "it has 3 values": [constant("w", "DT_FLOAT", [2], float_val=[1, 2, 3])],
    "too large": [constant("w", "DT_FLOAT", [1 << 40], float_val=[1, 2])],
    "no tensor can have the shape": [constant("w", "DT_FLOAT", [1 << 40, 1 << 40])],
    "rank is 70": [constant("w", "DT_FLOAT", [1] * 70)],
    "it has no value": [node("w", "Const")],
    "an attribute with no name": [node("w", "Const", **{"": {"list": {}}})],
    "num_split=1000000000": [node("y", "Split", "x", "x", num_split={"i": 10**9})],
}


@pytest.mark.parametrize("words", DAMAGED)
def test_damage_is_named(words):
    with pytest.raises(BadInput, match=words):
        pipeline.load(graph_def(placeholder("x"), *DAMAGED[words]))
