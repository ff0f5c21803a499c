"""Single quantized ops as NPUs meet them, for the tests and for the benchmark of cycles.

A row is a function of a `Draw`, a type and a shape of an image. It gives the op's kind, its operands and its options.
"""

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from tests.support.cases import Model, case, const, int32
from tests.support.draws import type_of
from tests.support.tflite import LiteGraph, quantized, run_lite, typed


def unary(kind, **options):
    return lambda draw, dtype, shape: (kind, [draw.tensor(shape, dtype)], {"results": draw.result(dtype)} | options)


def bounded(kind, **options):
    """The result's scale is prescribed."""

    def row(draw, dtype, shape):
        steps = 32768 if dtype == "int16" else 128 if kind == "TANH" else 256
        zero_point = {"int8": -128 * (kind != "TANH"), "uint8": 128 * (kind == "TANH"), "int16": 0}[dtype]
        return kind, [draw.tensor(shape, dtype)], {"results": typed(dtype, 1 / steps, zero_point)} | options

    return row


def moving(kind, parameters=lambda shape: [], **options):
    return lambda draw, dtype, shape: (
        kind,
        [draw.tensor(shape, dtype), *(const(int32(each)) for each in parameters(shape))],
        options,
    )


def binary(kind, other=lambda shape: shape, *, constant=False, same_steps=False, **options):
    def row(draw, dtype, shape):
        x, y = draw.tensor(shape, dtype), draw.tensor(other(shape), "int8" if kind == "PRELU" else dtype)
        y = quantized(y.array, *type_of(x)[1:3]) if same_steps else y
        keeps_steps = kind in ("MAXIMUM", "CONCATENATION")
        results = {} if keeps_steps else {"results": draw.result(dtype, 0.05, 0.5)}
        return kind, [x, const(y) if constant else y], results | options

    return row


def reduction(kind, axes):
    return lambda draw, dtype, shape: (
        kind,
        [draw.tensor(shape, dtype), const(int32(axes))],
        {"keep_dims": True} | ({} if kind == "REDUCE_MAX" else {"results": draw.result(dtype)}),
    )


def layer(kind, window=3, stride=1, **options):
    def row(draw, dtype, shape):
        channels, is_dense = shape[-1], kind == "FULLY_CONNECTED"
        x = draw.tensor((shape[1] // window + 1, 32 * channels * window) if is_dense else shape, dtype)
        shapes = {"DEPTHWISE_CONV_2D": (1, window, window, channels), "FULLY_CONNECTED": (channels, x.array.shape[-1])}
        axis = None if dtype == "uint8" else 3 * (kind == "DEPTHWISE_CONV_2D")
        weights_shape = shapes.get(kind, (channels, window, window, channels))
        weights = draw.weights(weights_shape, "uint8" if dtype == "uint8" else "int8", axis)
        offsets = draw.integers(channels, "int64" if dtype == "int16" else "int32", 9000)
        bias = const(quantized(offsets, np.float32(type_of(x).scale) * np.float32(type_of(weights).scale)))
        own = {} if is_dense else {"padding": "SAME", "stride_h": stride, "stride_w": stride}
        sizes = const(int32([shape[0], shape[1] * stride, shape[2] * stride, channels]))
        operands = [sizes, weights, x, bias] if kind == "TRANSPOSE_CONV" else [x, weights, bias]
        return kind, operands, own | options | {"results": draw.result(dtype, 0.2, 2)}

    return row


def resize(mode, factor, **options):
    corners = options.get("align_corners", False)
    return moving(
        f"RESIZE_{mode}", lambda shape: [[(side - corners) * factor + corners for side in shape[1:3]]], **options
    )


def pool(kind):
    return moving(kind, filter_height=3, filter_width=3, stride_h=2, stride_w=2, padding="SAME")


def requantize(draw, dtype, shape):
    return "QUANTIZE", [draw.tensor(shape, dtype)], {"results": draw.result("int16" if dtype == "int8" else "int8")}


def matmul(draw, dtype, shape):
    operands = [draw.tensor(shape[1:], dtype), draw.tensor((shape[1], shape[3], shape[2]), dtype)]
    return "BATCH_MATMUL", operands, {"results": draw.result(dtype, 0.3, 3)}


def _margins(shape):
    return [[[0, 0], [1, 2], [2, 1], [0, 0]]]


def _channels(shape):
    return shape[-1:]


SUM = {"pot_scale_int16": False}
ROWS = {
    "CONV_2D": layer("CONV_2D", fused_activation_function="RELU6"),
    "DEPTHWISE_CONV_2D": layer("DEPTHWISE_CONV_2D", stride=2, depth_multiplier=1),
    "TRANSPOSE_CONV": layer("TRANSPOSE_CONV", stride=2, fused_activation_function="RELU"),
    "TRANSPOSE_CONV, stride 1": layer("TRANSPOSE_CONV"),
    "TRANSPOSE_CONV, stride 4": layer("TRANSPOSE_CONV", window=4, stride=4),
    "FULLY_CONNECTED": layer("FULLY_CONNECTED", window=1),
    "FULLY_CONNECTED, wide": layer("FULLY_CONNECTED", window=8),
    "BATCH_MATMUL": matmul,
    "ADD": binary("ADD", **SUM),
    "ADD, equal scales": binary("ADD", same_steps=True, **SUM),
    "SUB from a constant": binary("SUB", _channels, constant=True, **SUM),
    "MUL": binary("MUL"),
    "MUL by a constant": binary("MUL", _channels, constant=True),
    "MUL by a number": binary("MUL", lambda shape: (), constant=True),
    "MAXIMUM": binary("MAXIMUM", same_steps=True),
    "SQUARED_DIFFERENCE": binary("SQUARED_DIFFERENCE"),
    "PRELU": binary("PRELU", _channels, constant=True),
    "LEAKY_RELU": unary("LEAKY_RELU", alpha=0.2),
    **{kind: unary(kind) for kind in ("ABS", "EXP", "HARD_SWISH", "RELU")},
    "QUANTIZE": requantize,
    "LOGISTIC": bounded("LOGISTIC"),
    "TANH": bounded("TANH"),
    "SOFTMAX": bounded("SOFTMAX", beta=1.0),
    "MEAN": reduction("MEAN", [1, 2]),
    "MEAN of channels": reduction("MEAN", [3]),
    "SUM": reduction("SUM", [1]),
    "REDUCE_MAX": reduction("REDUCE_MAX", [1, 2]),
    "ARG_MAX": moving("ARG_MAX", lambda shape: [3], results="int32", output_type="int32"),
    "AVERAGE_POOL_2D": pool("AVERAGE_POOL_2D"),
    "MAX_POOL_2D": pool("MAX_POOL_2D"),
    "RESIZE_NEAREST_NEIGHBOR": resize("NEAREST_NEIGHBOR", 2),
    "RESIZE_NEAREST_NEIGHBOR, corners": resize("NEAREST_NEIGHBOR", 2, align_corners=True),
    "RESIZE_BILINEAR": resize("BILINEAR", 4),
    "RESIZE_BILINEAR by 3": resize("BILINEAR", 3),
    "RESIZE_BILINEAR, half pixel": resize("BILINEAR", 2, half_pixel_centers=True),
    "RESIZE_BILINEAR, corners": resize("BILINEAR", 2, align_corners=True),
    "CONCATENATION": binary("CONCATENATION", same_steps=True, axis=3),
    "PAD": moving("PAD", _margins),
    "MIRROR_PAD": moving("MIRROR_PAD", _margins),
    "STRIDED_SLICE": moving("STRIDED_SLICE", lambda shape: [[0, 1, 0, 0], shape, [1, 2, 2, 1]]),
    "TRANSPOSE": moving("TRANSPOSE", lambda shape: [[0, 3, 1, 2]]),
}
# LiteRT's reference kernels lack these, or work in floats.
NO_KERNEL = {
    "int8": (),
    "uint8": ("BATCH_MATMUL", "SQUARED_DIFFERENCE", "ABS", "EXP", "PRELU", "RESIZE_BILINEAR by 3"),
    "int16": ("SQUARED_DIFFERENCE", "HARD_SWISH", "ARG_MAX"),
}


def model_of(*ops):
    """These ops side by side, with every shape written out, as a compiler needs them."""
    graph = LiteGraph()
    results = [graph.op(kind, *case(*operands).operands, **options) for kind, operands, options in ops]
    graph.subgraph.outputs = [each.index for each in results]
    return with_shapes(graph)


def with_shapes(graph, calls=1):
    interpreter = Interpreter(model_content=graph.data(), experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
    interpreter.allocate_tensors()
    for tensor, details in zip(graph.subgraph.tensors, interpreter.get_tensor_details()):
        tensor.shape = details["shape"].tolist()
    data, feeds = graph.data(), [[value.array for value in graph.fed.values()]] * calls
    return Model(data, feeds, run_lite(data, feeds))
