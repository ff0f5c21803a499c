"""Simulated quantization: each op is within a step of LiteRT, in a form that ONNX Runtime fuses."""

from collections import Counter
from functools import partial

import numpy as np
import pytest

from tests.importers.tflite.quantized import (
    test_elementwise,
    test_hostile,
    test_layers,
    test_recurrent,
    test_whole_axes,
)
from tests.support.cases import assert_same_results, case, const, each, int32
from tests.support.draws import Draw, one_op
from tests.support.onnx_graphs import optimized
from tests.support.targets import converted, run_module
from tests.support.tflite import lite_graph, quantized, typed


def picked(table, names):
    return {name.strip(): table[name.strip()] for name in names.split(",")}


def centred_mean(draw):
    half = draw.integers((30, 50), "int8", 127)
    x = quantized(np.concatenate([half, -half], axis=1), 0.037)
    return one_op("MEAN", x, const(int32([1])), results=typed("int8", 1e-8))


ROWS = {
    **picked(
        test_layers.ROWS,
        """CONV_2D int8, CONV_2D uint8, CONV_2D int16, CONV_2D int4, CONV_2D with RELU6, DEPTHWISE_CONV_2D int8,
        TRANSPOSE_CONV int8, FULLY_CONNECTED int8, FULLY_CONNECTED of rank 3, BATCH_MATMUL adjoint,
        BATCH_MATMUL to int32, CONV_2D int16 with a dead channel, AVERAGE_POOL_2D with RELU,
        MAX_POOL_2D with RELU6""",
    ),
    **picked(
        test_elementwise.ROWS,
        """ADD uint8 with RELU6, MUL int16, PRELU int8, HARD_SWISH uint8, LOGISTIC int8, QUANTIZE int8 to uint8,
        QUANTIZE int16 to int32, QUANTIZE int32 to int8, QUANTIZE per channel, QUANTIZE floats to int8,
        LOG int16, TANH int16, DIV uint8, LESS uint8""",
    ),
    **picked(
        test_whole_axes.ROWS,
        """SOFTMAX uint8 to uint8, MEAN int8, RESIZE_BILINEAR uint8 doubled, PAD uint8, SPACE_TO_BATCH_ND int8,
        ARG_MAX uint8, CONCATENATION of different scales, EMBEDDING_LOOKUP uint8, SOFTMAX int16 to int16,
        RESIZE_BILINEAR int8 by odd ratios""",
    ),
    **picked(test_recurrent.ROWS, "LSTM, SVDF"),
    **picked(test_hostile.ROWS, "LSTM of TOCO, QUANTIZE to int4, CONCATENATION of int16 ignores scales"),
    "MEAN into far finer steps": centred_mean,
    "FULLY_CONNECTED int16 of rank 3": partial(
        test_layers.layer, "FULLY_CONNECTED", "int16", shapes=((3, 5, 64), (6, 64)), keep_num_dims=True
    ),
}


@each(ROWS)
def test_an_op_is_within_a_step(row, target):
    model = row(Draw(0))
    got = run_module(converted(model.data, target, quantized="simulated"), target, model.calls)[0][0]
    wanted = model.expected[0][0]
    assert got.shape == wanted.shape
    assert np.abs(got.astype(wanted.dtype) - wanted.astype(np.float64)).max() <= (wanted.dtype.kind in "iu")


def test_dequantized_weights_leave_the_input_of_a_product_unrounded():
    def model(graph, x, weights):
        return graph.op("BATCH_MATMUL", x, graph.op("DEQUANTIZE", weights, results="float32"))

    row = case(Draw(0).floats(3, 5, 64), Draw(0).weights((64, 6), axis=1))
    assert_same_results(lite_graph(model, row), "onnx", quantized="simulated", atol=1e-5)


@each(test_layers.HYBRID | test_recurrent.HYBRID)
def test_a_hybrid_op_runs_in_floats_and_keeps_its_weights_small(row):
    model = row(Draw(0))
    module = converted(model.data, "core", quantized="simulated")
    assert {op.operands[0].element.label for op in module.walk("core.dequantize")} == {"int8"}
    (got,), (wanted,) = run_module(module, "core", model.calls)[0], model.expected[0]
    assert np.abs(got - wanted).mean() < 0.01 * np.ptp(wanted)


@pytest.mark.parametrize(
    ("name", "kernel"),
    [
        ("CONV_2D int8", "QLinearConv"),
        ("CONV_2D uint8", "QLinearConv"),
        ("CONV_2D with RELU6", "QLinearConv"),
        ("DEPTHWISE_CONV_2D int8", "QLinearConv"),
        ("FULLY_CONNECTED int8", "QGemm"),
        ("ADD uint8 with RELU6", "QLinearAdd"),
    ],
)
def test_onnx_runtime_fuses_the_pairs(name, kernel):
    graph = optimized(converted(ROWS[name](Draw(0)).data, "onnx", quantized="simulated"))
    kinds = Counter(node.op_type for node in graph.node)
    assert kinds[kernel] == 1
    assert not kinds["DequantizeLinear"]
