"""Convolutions, matrix products and pools, on integers and with dynamic range."""

from functools import partial

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from tensorferry.errors import CannotConvert
from tests.support.cases import assert_same_results, case, const, each, int32, operand
from tests.support.draws import Draw, assert_exact, assert_exact_widely, assert_within_a_step, every, one_op, type_of
from tests.support.targets import converted
from tests.support.tflite import lite_graph, quantized, typed

WINDOW = {"padding": "SAME", "stride_h": 2, "stride_w": 1}
# The shapes of the input and the weights, the axis of the outputs, and the options.
LAYERS = {
    "CONV_2D": ((2, 9, 8, 4), (6, 3, 2, 4), 0, WINDOW),
    "DEPTHWISE_CONV_2D": ((2, 9, 8, 3), (1, 3, 3, 6), 3, WINDOW | {"depth_multiplier": 2}),
    "TRANSPOSE_CONV": ((2, 5, 8, 4), (6, 3, 2, 4), 0, WINDOW),
    "FULLY_CONNECTED": ((150, 16), (6, 16), 0, {}),
}


def layer_model(kind, x, weights, bias, **options):
    operands = (const(int32([2, 10, 8, 6])), weights, x) if kind == "TRANSPOSE_CONV" else (x, weights)
    return one_op(kind, *operands, *([bias] if bias is not None else []), **LAYERS[kind][3] | options)


def layer(kind, dtype, draw, weights="int8", per_channel=True, bias="", shapes=None, result=None, **options):
    x_shape, weights_shape = shapes or LAYERS[kind][:2]
    axis = LAYERS[kind][2] if per_channel and dtype != "uint8" else None
    x, weights = draw.tensor(x_shape, dtype), draw.weights(weights_shape, dtype if dtype == "uint8" else weights, axis)
    if bias is not None:
        offsets = draw.integers(6, bias or ("int64" if dtype == "int16" else "int32"), 9000 << 8 * (dtype == "int16"))
        bias = const(quantized(offsets, np.float32(type_of(x).scale) * np.float32(type_of(weights).scale)))
    return layer_model(kind, x, weights, bias, results=draw.result(result or dtype, 0.05, 0.5), **options)


def at_every_edge(real, draw):
    """The bias puts a sum on each side of every step of the result, where a multiplier that is a bit off shows."""
    x, result = quantized(np.int8([[-2], [-1], [0], [1], [2]]), draw.scale(0.01, 0.1)), draw.result("int8")
    scale = np.float32(draw.scale(real, 3 * real) * result.scale / type_of(x).scale)
    ratio = float(np.float32(type_of(x).scale)) * float(scale) / float(np.float32(result.scale))
    bias = quantized(np.int32((every("int8") + 0.5 - result.zero_point) / ratio), type_of(x).scale * scale)
    weights = quantized(np.ones((256, 1), np.int8), scale)
    return one_op("FULLY_CONNECTED", x, const(weights), const(bias), results=result)


def with_a_dead_channel(kind, dtype, draw):
    """Weights that are all but zero get a tiny scale, and so their bias is a huge integer."""
    x, scales = draw.tensor(LAYERS[kind][0], dtype), draw.scale(0.002, 0.02, 6) * [1, 1, 1e-6, 1, 1e-12, 1]
    weights = quantized(draw.integers(LAYERS[kind][1], "int8", 127), scales)
    huge = -(2**30) if dtype == "int8" else -(2**41)
    bias = np.array([7, -900, huge // 8, 40, huge, 0], "int32" if dtype == "int8" else "int64")
    bias = quantized(bias, type_of(x).scale * scales)
    return layer_model(kind, x, const(weights), const(bias), results=draw.result(dtype, 0.05, 0.5))


def sparse(draw):
    """Each row of the weights is one block of 16."""

    def model(graph, x, weights):
        rows = schema.DimensionMetadataT(format=schema.DimensionType.SPARSE_CSR)
        rows.arraySegmentsType = rows.arrayIndicesType = schema.SparseIndexVector.Int32Vector
        rows.arraySegments, rows.arrayIndices = schema.Int32VectorT(list(range(9))), schema.Int32VectorT([0] * 8)
        levels = [schema.DimensionMetadataT(denseSize=8), rows, schema.DimensionMetadataT(denseSize=16)]
        graph.subgraph.tensors[weights.index].sparsity = schema.SparsityParametersT([0, 1, 2], [1], levels)
        return graph.op("FULLY_CONNECTED", x, weights, None, results=draw.result("int8", 0.05, 0.5))

    return lite_graph(model, case(draw.tensor((500, 16), "int8"), draw.weights((8, 16))))


def product(dtype, draw, right=None, result=None, **options):
    a, b = draw.tensor((2, 1, 12, 12), dtype), draw.tensor((3, 12, 12), right or dtype)
    if right or result:
        a, b = (quantized(each.array, type_of(each).scale) for each in (a, b))
    return one_op("BATCH_MATMUL", a, b, results=result or draw.result(dtype, 0.3, 3), **options)


def pool(kind, dtype, draw, **options):
    return one_op(kind, draw.tensor((2, 9, 8, 5), dtype), filter_height=3, filter_width=2, **WINDOW, **options)


ALL = ("int8", "uint8", "int16")
GROUPED = (2, 9, 8, 4), (6, 3, 2, 2)
ROWS = {
    **{f"{kind} {dtype}": partial(layer, kind, dtype) for kind in LAYERS for dtype in ALL},
    **{f"{kind} per tensor": partial(layer, kind, "int8", per_channel=False) for kind in LAYERS},
    **{f"{kind} with RELU6": partial(layer, kind, "int8", fused_activation_function="RELU6") for kind in LAYERS},
    **{f"{kind} int4": partial(layer, kind, "int8", weights="int4") for kind in LAYERS if kind != "TRANSPOSE_CONV"},
    **{
        f"{kind} int16 with {bias} bias": partial(layer, kind, "int16", bias=bias)
        for kind in ("TRANSPOSE_CONV", "FULLY_CONNECTED")
        for bias in ("int32", None)
    },
    "CONV_2D int16 with int32 bias": partial(layer, "CONV_2D", "int16", bias="int32"),
    "CONV_2D int16 past 32 bits": partial(layer, "CONV_2D", "int16", shapes=((1, 4, 4, 300), (6, 3, 2, 300))),
    "FULLY_CONNECTED int16 past 32 bits": partial(layer, "FULLY_CONNECTED", "int16", shapes=((9, 3000), (6, 3000))),
    "CONV_2D grouped": partial(layer, "CONV_2D", "int8", shapes=GROUPED),
    "CONV_2D dilated": partial(layer, "CONV_2D", "uint8", dilation_w_factor=2, fused_activation_function="RELU"),
    "FULLY_CONNECTED uint8 to int16": partial(layer, "FULLY_CONNECTED", "uint8", result="int16"),
    "FULLY_CONNECTED of rank 3": partial(
        layer, "FULLY_CONNECTED", "int8", shapes=((3, 5, 16), (6, 16)), keep_num_dims=True
    ),
    **{
        f"{kind} {dtype} with a dead channel": partial(with_a_dead_channel, kind, dtype)
        for kind in ("CONV_2D", "FULLY_CONNECTED")
        for dtype in ("int8", "int16")
    },
    "FULLY_CONNECTED sparse": sparse,
    "FULLY_CONNECTED at every edge": partial(at_every_edge, 1e-3),
    "FULLY_CONNECTED at edges that no multiplier has": partial(at_every_edge, 3e-7),
    **{f"BATCH_MATMUL {dtype}": partial(product, dtype) for dtype in ("int8", "int16")},
    "BATCH_MATMUL adjoint": partial(product, "int8", adj_x=True, adj_y=True),
    "BATCH_MATMUL to int32": partial(product, "int8", result=typed("int32", 1.0)),
    **{f"{kind} {dtype}": partial(pool, kind, dtype) for kind in ("AVERAGE_POOL_2D", "MAX_POOL_2D") for dtype in ALL},
    "AVERAGE_POOL_2D with RELU": partial(pool, "AVERAGE_POOL_2D", "uint8", fused_activation_function="RELU"),
    "MAX_POOL_2D with RELU6": partial(pool, "MAX_POOL_2D", "int8", fused_activation_function="RELU6"),
}


@each(ROWS)
def test_kernel(row, target):
    assert_exact(row, target)


@pytest.mark.slow
@each(ROWS)
def test_kernel_widely(row, target):
    assert_exact_widely(row, target)


def test_an_int16_layer_is_proven_exact():
    assert not converted(layer("FULLY_CONNECTED", "int16", Draw(0)).data, "tosa").notes


def test_an_int16_layer_that_drops_bits_is_held_to_one_step(target):
    assert_within_a_step(with_a_dead_channel("FULLY_CONNECTED", "int16", Draw(0)), "FULLY_CONNECTED", target)


def test_a_bias_past_48_bits_is_refused():
    draw = Draw(0)
    x, weights = draw.tensor((2, 9, 8, 4), "int16"), draw.weights((6, 3, 2, 4))
    bias = const(quantized(np.int64([0, 0, 0, -(2**47) - 1, 0, 0]), type_of(x).scale * type_of(weights).scale))
    with pytest.raises(CannotConvert, match="does not fit in 48 bits"):
        converted(layer_model("CONV_2D", x, weights, bias).data, "tosa")


def hybrid(kind, draw, per_channel=False, weights="int8", shapes=None, open=(), **options):
    x_shape, weights_shape = shapes or LAYERS[kind][:2]
    x = draw.floats(*x_shape, low=-1, high=3)
    x[-1] = 0  # which has no range
    weights = draw.weights(weights_shape, weights, LAYERS[kind][2] if per_channel else None)
    return layer_model(kind, operand(x, open), weights, const(draw.floats(6)), **options)


def hybrid_product(draw, **options):
    return one_op("BATCH_MATMUL", draw.floats(2, 12, 12), draw.weights((2, 12, 12)), **options)


def with_old_weights(draw):
    weights = quantized(draw.integers((6, 16), "int8", 127).view("uint8"), 0.01)
    return one_op("FULLY_CONNECTED", draw.floats(9, 16), const(weights), None)


HYBRID = {
    "FULLY_CONNECTED with int8 weights that are called uint8": with_old_weights,
    **{f"{kind} per channel": partial(hybrid, kind, per_channel=True) for kind in LAYERS},
    **{f"{kind} per tensor": partial(hybrid, kind) for kind in ("CONV_2D", "FULLY_CONNECTED")},
    "CONV_2D grouped": partial(hybrid, "CONV_2D", shapes=GROUPED, per_channel=True),
    "CONV_2D with an open batch": partial(hybrid, "CONV_2D", per_channel=True, open=[0]),
    "CONV_2D with RELU6": partial(hybrid, "CONV_2D", fused_activation_function="RELU6"),
    "FULLY_CONNECTED asymmetric": partial(hybrid, "FULLY_CONNECTED", asymmetric_quantize_inputs=True),
    "FULLY_CONNECTED int4": partial(hybrid, "FULLY_CONNECTED", weights="int4"),
    "BATCH_MATMUL": hybrid_product,
    "BATCH_MATMUL asymmetric": partial(hybrid_product, asymmetric_quantize_inputs=True, adj_x=True, adj_y=True),
}


@each(HYBRID)
def test_hybrid_op_quantizes_its_input_as_litert_does(row, target):
    assert_same_results(row(Draw(0)), target, atol=1e-5)
