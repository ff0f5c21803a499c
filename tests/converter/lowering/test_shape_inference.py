"""Held against TensorFlow: never less exact than its own inference, and never in conflict with a real run."""

import numpy as np
import pytest
import tensorflow as tf

from tensorferry import pipeline
from tensorferry.errors import BadInput
from tensorferry.graph.shape_inference import tf_shape_inference
from tensorferry.ir.parser import parse_module
from tensorferry.ir.sizes import shape_text
from tensorferry.ir.verifier import verify_module
from tests.support.cases import each, noise
from tests.support.reading import building, v1
from tests.support.targets import session_on

X = noise(2, 6, 4).array
PNG = tf.io.encode_png(np.zeros((2, 2, 3), np.uint8)).numpy()


def followed_shape(x):
    sizes = tf.shape(x)
    return tf.reshape(x, [sizes[0], sizes[1] * 2, 2]), tf.zeros(tf.concat([sizes[:1], [7]], 0))


def layers(x):
    y = tf.nn.conv2d(x[..., None], tf.ones([3, 3, 1, 5]), 2, "SAME")
    return tf.reduce_mean(tf.nn.max_pool2d(y, 2, 1, "VALID"), [1, 2]) @ tf.ones([5, 3])


def growing_loop(x):
    invariants = [tf.TensorShape([]), tf.TensorShape([None, None, 4])]
    return tf.while_loop(lambda i, y: i < 2, lambda i, y: (i + 1, tf.concat([y, y], 1)), [0, x], invariants)


def variables(x):
    old, new = (v1.Variable(tf.ones([4]), use_resource=kind) for kind in (False, True))
    return x * old, new.assign_add(x[0, 0]) + 1


GRAPHS = {
    "followed shape": followed_shape,
    "layers": layers,
    "branches differ": lambda x: tf.cond(x[0, 0, 0] > 0, lambda: x[:, :2], lambda: x[:, :3]) + 1,
    "branch that never runs": lambda x: tf.cond(tf.constant(True), lambda: x * 2, lambda: tf.tanh(x) + 1),
    "growing loop": growing_loop,
    "lists": lambda x: tf.map_fn(lambda row: tf.scan(tf.add, row), x),
    "variables": variables,
    "default that may be fed": lambda x: tf.negative(v1.placeholder_with_default(x, [None, None, 4])),
    "decoded image": lambda x: tf.cast(tf.io.decode_png(PNG, 3), x.dtype),
    "size of unknown rank": lambda x: v1.image.resize_bilinear(x[None], v1.placeholder_with_default([3, 3], None)),
    "dropout": lambda x: tf.nn.dropout(x, 0.5),
}


def sizes_of(value):
    return value.type.shape and tuple(size if isinstance(size, int) else None for size in value.type.shape)


@each(GRAPHS)
def test_against_tensorflow(row, generation):
    with building(old_control_flow=generation == 1) as graph:
        row(v1.placeholder(np.float32, [None, 6, 4], "x"))
        initializer = v1.global_variables_initializer()
    module = pipeline.load(graph.as_graph_def())
    tf_shape_inference(module)
    verify_module(module)
    ours = {graph.get_operation_by_name(op.origin.name): op.results for op in module.main.body.ops()[:-1]}
    pairs = [pair for op, results in ours.items() for pair in zip(op.outputs, map(sizes_of, results), strict=True)]
    for tensor, sizes in pairs:
        assert tf.TensorShape(sizes).is_subtype_of(tensor.shape), tensor.name
    fetched = {t: sizes for t, sizes in pairs if t.op._control_flow_context is None and t.dtype.is_numeric}
    with session_on(graph) as session:
        session.run(initializer)
        arrays = session.run([tensor for tensor in fetched if graph.is_fetchable(tensor)], {"x:0": X})
    for tensor, array in zip(filter(graph.is_fetchable, fetched), arrays, strict=True):
        assert tf.TensorShape(fetched[tensor]).is_compatible_with(np.shape(array)), tensor.name


def signatures(text, **options):
    module = parse_module(text)
    tf_shape_inference(module, **options)
    return {
        name: " ".join(shape_text(value.type.shape) for value in (*function.body.arguments, *function.body.results))
        for name, function in module.functions.items()
    }


SHARED = """
    func.func @main(%a: tensor<2x3xf32>, %b: tensor<5x3xf32>) -> (tensor<*xf32>, tensor<*xf32>) {
      %x = "tf.PartitionedCall"(%a) {f = @negated} : (tensor<2x3xf32>) -> tensor<*xf32>
      %y = "tf.CALLER"(%b) {f = @negated} : (tensor<5x3xf32>) -> tensor<*xf32>
      return %x, %y : tensor<*xf32>, tensor<*xf32>
    }
    func.func @negated(%x: tensor<*xf32>) -> tensor<*xf32> {
      %y = "tf.Neg"(%x) : (tensor<*xf32>) -> tensor<*xf32>
      return %y : tensor<*xf32>
    }"""


def test_a_function_keeps_what_its_calls_share():
    found = signatures(SHARED.replace("CALLER", "PartitionedCall"))
    assert found == {"main": "[2,3] [5,3] [2,3] [5,3]", "negated": "[?,3] [?,3]"}


def test_a_function_that_an_unknown_op_calls_is_left_open():
    assert signatures(SHARED) == {"main": "[2,3] [5,3] [2,3] [...]", "negated": "[...] [...]"}


def test_a_loop_has_the_types_of_all_its_rounds():
    found = signatures("""
        func.func @main(%x: tensor<1x3xf32>) -> tensor<*xf32> {
          %y = "tf.While"(%x) {cond = @test, body = @step} : (tensor<1x3xf32>) -> tensor<*xf32>
          return %y : tensor<*xf32>
        }
        func.func @test(%x: tensor<*xf32>) -> tensor<*xi1> {
          %more = "tf.Mystery"(%x) : (tensor<*xf32>) -> tensor<*xi1>
          return %more : tensor<*xi1>
        }
        func.func @step(%x: tensor<*xf32>) -> tensor<*xf32> {
          %axis = "tf.Const"() {value = dense<0> : tensor<i32>} : () -> tensor<i32>
          %y = "tf.ConcatV2"(%x, %x, %axis) : (tensor<*xf32>, tensor<*xf32>, tensor<i32>) -> tensor<*xf32>
          return %y : tensor<*xf32>
        }""")
    assert found == {"main": "[1,3] [?,3]", "test": "[?,3] [...]", "step": "[?,3] [?,3]"}


def test_too_few_iterations_are_named():
    with pytest.raises(BadInput, match="in 1 iterations"):
        signatures(SHARED, max_iterations=1)
