"""XLA's ops as nodes of a graph."""

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.compiler.tf2xla.python import xla
from tensorflow.compiler.xla import xla_data_pb2 as numbers

from tensorferry.errors import TensorferryError
from tests.support.cases import assert_same_results, case, int32, noise, tf_graph
from tests.support.targets import converted

CONVOLUTION = numbers.ConvolutionDimensionNumbers(
    input_batch_dimension=2, input_spatial_dimensions=[1], output_feature_dimension=2, output_spatial_dimensions=[1],
    kernel_input_feature_dimension=1, kernel_output_feature_dimension=2, kernel_spatial_dimensions=[0],
)  # fmt: skip
PRODUCT = numbers.DotDimensionNumbers(
    lhs_contracting_dimensions=[0], rhs_contracting_dimensions=[0], lhs_batch_dimensions=[2], rhs_batch_dimensions=[2]
)
GATHER = numbers.GatherDimensionNumbers(
    offset_dims=[0, 2], collapsed_slice_dims=[1], start_index_map=[1, 0], index_vector_dim=1
)
SCATTER = numbers.ScatterDimensionNumbers(
    update_window_dims=[0, 2], inserted_window_dims=[1], scatter_dims_to_operand_dims=[1, 0], index_vector_dim=1
)


def of_scalars(function):
    return tf.function(function, autograph=False).get_concrete_function(*[tf.TensorSpec([])] * 2)


def nodes(x, at):
    plus, greater = of_scalars(lambda a, b: a + b), of_scalars(lambda a, b: a > b)
    picked = xla.gather(x, at, GATHER, [2, 1, 3])
    return (
        xla.conv(x, noise(2, 2, 6).array, [2], [[1, 2]], [1], [2], CONVOLUTION, feature_group_count=2, use_v2=True),
        xla.dot_general(x, x, PRODUCT, use_v2=True),
        xla.scatter(x, at, picked, plus, SCATTER),
        xla.reduce(x, 0.0, [0, 2], plus),
        xla.reduce_window(x, 0.0, plus, [1, 2, 2], [1, 2, 1], padding=[[0, 0], [1, 0], [0, 1]]),
        xla.pad(x, 0.5, [1, -1, 0], [0, 1, 0], [0, 1, 2]),
        xla.add(x, x[:, 0, 0], broadcast_dims=[0]),
        xla.einsum(x, x, "abc,abd->cd"),
        xla.reduce_precision(x, 5, 10),
        *xla.key_value_sort(x, -x),
        *xla.variadic_sort([x], 1, greater, True),
    )


ROW, COMPILED = case(noise(4, 5, 3), int32([[1, 2], [4, 3], [0, 0]])), tf.function(nodes, jit_compile=True)


def test_nodes(target):
    assert_same_results(tf_graph(COMPILED, ROW), target, atol=1e-5)


def damage(graph, rng):
    """Change one number in a small constant, a list of axes or the dimension numbers."""
    attrs = [
        attr
        for function in graph.library.function
        for node in function.node_def
        for name, attr in sorted(node.attr.items())
        if name in ("dimension_numbers", "dimensions_to_reduce") or attr.tensor.dtype == tf.int32.as_datatype_enum
    ]
    attr, number = attrs[rng.integers(len(attrs))], int(rng.choice([-1, 0, 1, 2, 3, 7, 100]))
    if attr.s:
        at = rng.integers(len(attr.s))
        attr.s = attr.s[:at] + bytes([number % 256]) + attr.s[at + 1 :]
    elif attr.HasField("tensor"):
        array = tf.make_ndarray(attr.tensor)
        array = array.reshape(-1)[1:] if rng.random() < 0.2 else np.where(rng.random(array.shape) < 0.5, number, array)
        attr.tensor.CopyFrom(tf.make_tensor_proto(array, tf.int32))
    else:
        attr.list.i.append(number)


@pytest.mark.parametrize("rounds", [60, pytest.param(3000, marks=pytest.mark.slow)])
def test_nodes_that_do_not_fit_give_a_clear_error(rounds):
    model, endings = tf_graph(COMPILED, ROW), set()
    for seed in range(rounds):
        damage(graph := tf.compat.v1.GraphDef.FromString(model.data), np.random.default_rng(seed))
        try:
            converted(graph, "onnx", **model.options)
            endings.add(0)
        except TensorferryError as error:
            endings.add(error.exit_code)
    assert {0, 2} <= endings <= {0, 2, 3}
