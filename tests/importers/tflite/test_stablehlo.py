import numpy as np
import pytest
import tensorflow as tf
from tensorflow.compiler.tf2xla.python import xla

from tests.support.cases import Model, assert_same_results, case, const, each, int32, int64, noise, tf_graph
from tests.support.tflite import LiteGraph, lite_graph, lite_model, typed

GATHERS = {
    "windows are moved into range": case(
        noise(3, 4, 2), int64([[[0, 0], [1, 0], [2, 1]], [[0, 1], [1, 1], [9, 2]]]),
        offset_dims=[2, 3], collapsed_slice_dims=[0], start_index_map=[1, 0], index_vector_dim=2, slice_sizes=[1, 2, 2],
        results=typed("float32", shape=(2, 3, 2, 2)),
    ),
    "columns": case(
        noise(3, 4), int32([[3], [0]]),
        offset_dims=[0], collapsed_slice_dims=[1], start_index_map=[1], index_vector_dim=1, slice_sizes=[3, 1],
        results=typed("float32", shape=(3, 2)),
    ),
}  # fmt: skip


@each(GATHERS)
def test_gather(row, target):
    assert_same_results(lite_model("STABLEHLO_GATHER", row), target)


def combining(graph, kind):
    return graph.function(lambda inner, a, b: inner.op(kind, a, b) if kind else b, 0.0, 0.0)


def scatter(graph, *operands, kind, **options):
    return graph.op("STABLEHLO_SCATTER", *operands, update_computation_subgraph_index=combining(graph, kind), **options)


SCATTERS = {
    kind or "replace": case(
        noise(3, 4, 2), int32([[[0, 2], [1, 0], [2, 1]], [[0, 1], [3, 0], [0, 9]]]), noise(2, 3, 2, 2), kind=kind,
        update_window_dims=[2, 3], inserted_window_dims=[0], scatter_dims_to_operand_dims=[1, 0], index_vector_dim=2,
    )
    for kind in (None, "STABLEHLO_ADD", "STABLEHLO_MAXIMUM")
}  # fmt: skip


@each(SCATTERS)
def test_scatter(row, target):
    assert_same_results(lite_graph(scatter, row), target)


def reduce_window(graph, *operands, kind, **options):
    return graph.op("STABLEHLO_REDUCE_WINDOW", *operands, body_subgraph_index=combining(graph, kind), **options)


WINDOWS = {
    kind: case(
        noise(4, 5), const(0.5), kind=kind, window_dimensions=[2, 3], window_strides=[3, 1], base_dilations=[2, 1],
        window_dilations=[1, 2], padding=[2, -1, 1, 1],
    )
    for kind in ("STABLEHLO_ADD", "STABLEHLO_MAXIMUM")
}  # fmt: skip


@each(WINDOWS)
def test_reduce_window(row, target):
    assert_same_results(lite_graph(reduce_window, row), target)


@each({"dilated": case(noise(4, 7), const(0.5), *(const(int64(each)) for each in ([2, 3], [2, 1], [1, 2])))})
def test_plain_reduce_window(row, target):
    assert_same_results(lite_model("REDUCE_WINDOW", row, reduce_function="MAXIMUM"), target)


@each({"starts are moved into range": case(noise(4, 5), noise(2, 2), int32([-1, 4]))})
def test_dynamic_slices_of_tensorflow(row, target):
    def both(x, update, start):
        return xla.dynamic_update_slice(x, update, start), xla.dynamic_slice(x, start, [3, 2])

    assert_same_results(tf_graph(tf.function(both, jit_compile=True), row), target)


def without_kernels(graph, x, y):
    """LiteRT cannot run these ops, so NumPy says what they give."""

    def greater(inner, a, b):
        return inner.op("STABLEHLO_COMPARE", a, b, comparison_direction=3, results="bool")

    axes = {f"{tensor}_spatial_dimensions": [1] for tensor in ("input", "kernel", "output")}
    axes |= dict.fromkeys(["input_feature_dimension", "kernel_input_feature_dimension", "output_feature_dimension"], 2)
    ramp = graph.op("STABLEHLO_IOTA", iota_dimension=1, results=typed("float32", shape=(2, 3, 4)))
    return [
        graph.op("STABLEHLO_DOT_GENERAL", x, y, lhs_contracting_dimensions=[2], rhs_contracting_dimensions=[2]),
        graph.op("STABLEHLO_CONVOLUTION", x, y, feature_group_count=1, batch_group_count=1, **axes),
        graph.op("STABLEHLO_REDUCE", x, np.float32(0), dimensions=[1], body_subgraph_index=combining(graph, "ADD")),
        graph.op("STABLEHLO_SORT", x, dimension=1, comparator_subgraph_index=graph.function(greater, 0.0, 0.0)),
        graph.op("STABLEHLO_SUBTRACT", graph.op("STABLEHLO_TANH", x), ramp),
    ]


@pytest.mark.parametrize("target", ["onnx"])
def test_ops_that_litert_has_no_kernels_for(target):
    x, y = noise(2, 3, 4), noise(5, 1, 4)
    data, a, b = LiteGraph().build(without_kernels, x, y).data(), x.array, y.array
    expected = (
        np.tensordot(a, b, (2, 2)),
        a @ b[:, 0].T,
        a.sum(1),
        -np.sort(-a, 1),
        np.tanh(a) - np.float32([[0], [1], [2]]),
    )
    assert_same_results(Model(data, [[a, b]], [expected]), target)
