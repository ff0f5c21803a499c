"""Rare types and layouts, and parameters at which LiteRT's kernels overflow or go wrong."""

from functools import partial

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import OpResolverType

import tensorferry
from tensorferry.errors import BadInput
from tests.importers.tflite.quantized.test_layers import LAYERS, layer_model
from tests.importers.tflite.quantized.test_recurrent import lstm
from tests.support.cases import Model, assert_same_results, case, const, each, int32, noise, operand
from tests.support.draws import Draw, assert_exact, every, like, one_op, type_of
from tests.support.targets import converted
from tests.support.tflite import LiteGraph, lite_graph, quantized, run_lite, typed


def with_a_saturated_bias(kind, draw):
    x, scales = draw.tensor(LAYERS[kind][0], "int8"), draw.scale(0.002, 0.02, 6) * [1, 1e-5, 1e-5, 1, 1e-9, 0]
    weights = quantized(draw.integers(LAYERS[kind][1], "int8", 127), scales, axis=LAYERS[kind][2])
    bias = quantized(int32([7, 2**31 - 1, 1 - 2**31, -40, 2**31 - 1, 0]), type_of(x).scale * scales)
    return layer_model(kind, x, const(weights), const(bias), results=draw.result("int8", 0.05, 0.5))


def long_int16_sums(draw):
    """The first two rows give sums past 32 bits."""
    x, weights = draw.tensor((60, 3000), "int16"), draw.weights((30, 3000), axis=0)
    x.array[:2] = np.sign(weights.array[0]) * np.int16([[32767], [-32767]])
    bias = const(quantized(draw.integers(30, "int64", 1 << 24), type_of(x).scale * type_of(weights).scale))
    return one_op("FULLY_CONNECTED", x, weights, bias, results=draw.result("int16", 2, 5))


def int16_weights(draw):
    x, weights = draw.tensor((50, 16), "int16"), const(draw.tensor((6, 16), "int16", 0.002, 0.02))
    return one_op("FULLY_CONNECTED", x, weights, None, results=draw.result("int16", 0.05, 0.5))


def shuffled_weights(draw):
    def model(graph, *operands):
        results = [draw.result("int16", 0.05, 0.5), typed("uint8", 1.0, shape=(4, 32))]
        return graph.op("FULLY_CONNECTED", *operands, results=results, weights_format="SHUFFLED4x16INT8")[0]

    x, weights = (quantized(draw.integers((rows, 32), "uint8") | 1, 2**-7, 128) for rows in (4, 24))
    return lite_graph(model, case(x, const(weights), const(quantized(draw.integers(24, "int32", 9000), 2**-14))))


def basic_lstm(draw):
    def model(graph, x, previous, weights, bias, cell):
        results = [previous.type, cell.type, x.type, typed("int16", 2**-12)]
        options = {"kernel_type": "BASIC", "fused_activation_function": "TANH"}
        return graph.op("LSTM", x, previous, weights, bias, cell, results=results, **options)[:2]

    x, previous = (quantized(draw.integers((40, width), "uint8"), 2**-7, 128) for width in (5, 8))
    weights = draw.weights((32, 13), "uint8")
    bias = const(quantized(draw.integers(32, "int32", 9000), type_of(weights).scale / 128))
    return lite_graph(model, case(x, previous, weights, bias, quantized(draw.integers((40, 8), "int16"), 2**-11)))


def small_quotients(draw):
    x = quantized(every("int8")[:, None], 0.07, 9)
    return one_op("DIV", x, like(x, np.arange(10, 128)), results=typed("int8", 0.07, 9))


def coarse_comparison(draw):
    x, y = quantized(every("int8")[:, None], draw.scale(2, 30), 3), draw.holding(every("int8"))
    return one_op("LESS", x, y, results="bool")


def masked_softmax(draw):
    x = quantized(draw.integers((50, 9), "int16"), draw.scale(30, 3000))
    return one_op("SOFTMAX", x, results=typed("int16", 2**-15), beta=1.0)


def overflowing_mul(draw):
    return one_op("MUL", draw.tensor(500, "int8"), draw.tensor(500, "int8"), results=draw.result("int8", 1e-10, 1e-9))


def through_int4(draw):
    def model(graph, x):
        return graph.op("DEQUANTIZE", graph.op("QUANTIZE", x, results=typed("int4", 0.2, 1)), results="float32")

    return lite_graph(model, case(draw.floats(4, 50)))


def plain_resize(dtype, draw):
    return one_op("RESIZE_BILINEAR", draw.integers((1, 4, 5, 3), dtype), const(int32([8, 10])))


def mean_of_open_sizes(draw):
    x = operand(draw.tensor((2, 7, 5, 40), "int8"), open=[1, 2])
    return one_op("MEAN", x, const(int32([1, 2])), results=draw.result("int8"))


ROWS = {
    **{f"{kind} with a saturated bias": partial(with_a_saturated_bias, kind) for kind in LAYERS},
    "FULLY_CONNECTED with long int16 sums": long_int16_sums,
    "FULLY_CONNECTED with int16 weights": int16_weights,
    "FULLY_CONNECTED with shuffled weights": shuffled_weights,
    "BATCH_MATMUL to int32 ignores zero points": lambda draw: one_op(
        "BATCH_MATMUL", draw.tensor((3, 5), "int8"), draw.tensor((5, 4), "int8"), results="int32"
    ),
    "LSTM of TOCO": basic_lstm,
    "LSTM with a cell state below a half": partial(lstm, cell_scale=2**-16),
    "DIV with small quotients": small_quotients,
    "LESS with a scale above 1": coarse_comparison,
    "SOFTMAX of masked int16": masked_softmax,
    "MUL whose left shift wraps around": overflowing_mul,
    "QUANTIZE to int4": through_int4,
    "MEAN of open sizes": mean_of_open_sizes,
    **{f"RESIZE_BILINEAR of {dtype} with no scale": partial(plain_resize, dtype) for dtype in ("int8", "uint8")},
    "CONCATENATION of int16 ignores scales": lambda draw: one_op(
        "CONCATENATION", draw.tensor(5, "int16"), draw.tensor(3, "int16")
    ),
    "BITWISE_XOR ignores scales": lambda draw: one_op("BITWISE_XOR", draw.tensor(9, "uint8"), draw.tensor(9, "uint8")),
    "EMBEDDING_LOOKUP to float16": lambda draw: one_op(
        "EMBEDDING_LOOKUP", int32([2, 0]), draw.weights((3, 8), axis=0), results="float16"
    ),
}


@each(ROWS)
def test_kernel(row, target):
    assert_exact(row, target, seeds=3)


@pytest.mark.parametrize("row", [small_quotients, coarse_comparison, masked_softmax, partial(lstm, cell_scale=2**-16)])
def test_a_fault_of_litert_is_reported(row):
    (note,) = converted(row(Draw(0)).data, "core").notes
    assert "gives wrong values" in note


def in_blocks(kind, x, block_size=32):
    """Only LiteRT's fast kernels take such weights for a layer."""

    def model(graph, x):
        weights = graph.tensor(const(quantized(Draw(0).integers((8, 64), "int8", 7), None, dtype="int4")))
        scales = graph.tensor(np.float16(Draw(0).scale(0.01, 0.1, (8, 2))))
        graph.subgraph.tensors[weights.index].quantization = schema.QuantizationParametersT(
            detailsType=schema.QuantizationDetails.BlockwiseQuantization,
            details=schema.BlockwiseQuantizationT(scales.index, -1, block_size),
        )
        return graph.op(kind, x, weights, results="float32")

    return LiteGraph().build(model, operand(x)).data()


@pytest.mark.parametrize("kind", ["EMBEDDING_LOOKUP", "FULLY_CONNECTED"])
def test_weights_in_blocks(kind, target):
    """LiteRT rounds the input of the layer to 8 bits, and this one loses nothing by that."""
    x = np.float32([np.linspace(-128, 127, 64).round() / 128]) if kind == "FULLY_CONNECTED" else int32([5, 1])
    data = in_blocks(kind, x)
    expected = run_lite(data, [[x]], OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES)
    assert_same_results(Model(data, [[x]], expected, kernels="BUILTIN_WITHOUT_DEFAULT_DELEGATES"), target, atol=1e-5)


def test_weights_in_blocks_are_checked_on_the_fast_kernels():
    check = tensorferry.convert(in_blocks("FULLY_CONNECTED", np.ones((2, 64), np.float32)), to="tosa").check
    assert check.status == "passed" and "rounding" in check.reason


@pytest.mark.parametrize("block_size", [0, 16, 48])
def test_blocks_that_do_not_fit_are_bad_input(block_size):
    with pytest.raises(BadInput, match="scales do not fit"):
        converted(in_blocks("FULLY_CONNECTED", noise(1, 64), block_size), "core")
