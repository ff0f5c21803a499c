"""Matrix products, convolutions, pools and resizing."""

from __future__ import annotations

from typing import Any

from tensorferry import ops as core
from tensorferry.ir import Op, Value
from tensorferry.ir.types import f32, f64, i32
from tensorferry.ops.linear import conv_transpose_by_conv, spread
from tensorferry.ops.windows import Padding, no_padding, spans
from tensorferry.rewrite.builders import tf_constant
from tensorferry.rewrite.translator import source_op
from tensorferry_exporters.shared.expansions import on_integers, product_in_float64, same_op
from tensorferry_exporters.shared.windows import (
    WINDOWED,
    as_one_row,
    conv_by_groups,
    cropped_conv_transpose,
    is_grouped_or_dilated,
    is_grouped_volume,
    is_one_dimensional,
    max_pool_by_slices,
    padding_mode,
)
from tensorferry_exporters.tensorflow.table import cast, emits, node, numbers, transposed

_PRODUCTS = (core.matmul, core.dense, core.conv, core.conv_transpose)
_POOLS = (core.max_pool, core.average_pool)


emits(*_PRODUCTS, where=[lambda op: op.attrs["zero_points"] is not None], expands=True)(product_in_float64)
emits(*WINDOWED, where=[is_one_dimensional], expands=True)(as_one_row)
emits(core.conv, where=[is_grouped_volume], expands=True)(conv_by_groups)
emits(core.max_pool, where=[on_integers, lambda op: op.result.element.bits == 64], expands=True)(max_pool_by_slices)


@emits(*_POOLS, where=[on_integers], expands=True)
def integer_pool(x: Value, **attrs: Any) -> Value:
    """Pool in float64, and round ties away from zero. The 1e-9 catches a tie that the division has rounded down."""
    pooled = same_op(core.cast(x, to=f64), **attrs)
    return core.cast(core.add(pooled, core.mul(core.sign(pooled), 0.5 + 1e-9)), to=x.element)


def _needs_spread_weights(op: Op) -> bool:
    """On a CPU, only Conv2D has dilations, and only without strides."""
    return max(op.attrs["dilations"]) > 1 and not (op.result.rank == 4 and max(op.attrs["strides"]) == 1)


@emits(core.conv, where=[_needs_spread_weights], expands=True)
def with_spread_weights(x: Value, weights: Value, *bias: Value, **attrs: Any) -> Value:
    for axis, gap in enumerate(attrs["dilations"], 1):
        weights = core.narrow(spread(weights, axis, gap), axis, 0, (weights.shape[axis] - 1) * gap + 1)
    return same_op(x, weights, *bias, **attrs | {"dilations": (1,) * (x.rank - 2)})


def _biased(x: Value, bias: Value | None) -> Value:
    return x if bias is None else node("BiasAdd", x, bias)


@emits(core.matmul)
def matmul(a: Value, b: Value) -> Value:
    return node("MatMul" if source_op().result.rank == 2 else "BatchMatMulV2", a, b)


@emits(core.dense)
def dense(x: Value, weights: Value, bias: Value | None = None) -> Value:
    return _biased(matmul(x, transposed(weights, (1, 0))), bias)


@emits(core.conv)
def conv(
    x: Value,
    weights: Value,
    bias: Value | None = None,
    *,
    strides: tuple[int, ...],
    dilations: tuple[int, ...],
    padding: Any,
    groups: int,
) -> Value:
    outputs, *window, inputs = source_op().operands[1].static_shape
    mode = padding_mode(source_op().operands[0], spans(window, dilations), strides, padding)
    if mode is None:
        x = node("Pad", x, tf_constant(((0, 0), *padding, (0, 0)), i32))
    attrs = {"strides": (1, *strides, 1), "dilations": (1, *dilations, 1), "padding": mode or "VALID"}
    weights = transposed(weights, (*range(1, len(window) + 2), 0))
    if inputs > 1 or groups == 1 or len(window) == 3 or strides[0] != strides[1] or max(dilations) > 1:
        return _biased(node(f"Conv{len(window)}D", x, weights, **attrs), bias)
    shape = (*window, groups, outputs // groups)
    weights = (
        node("Reshape", weights, numbers(shape))
        if weights.constant is None
        else tf_constant(weights.constant.reshape(shape))
    )
    return _biased(node("DepthwiseConv2dNative", x, weights, **attrs), bias)


def _is_cropped(op: Op) -> bool:
    return bool(op.attrs["crops"] != no_padding(op.result.rank - 2))


emits(core.conv_transpose, where=[is_grouped_or_dilated], expands=True)(conv_transpose_by_conv)
emits(core.conv_transpose, where=[_is_cropped], expands=True)(cropped_conv_transpose)


@emits(core.conv_transpose)
def conv_transpose(x: Value, weights: Value, bias: Value | None = None, *, strides: tuple[int, ...]) -> Value:
    outputs, *window, _ = source_op().operands[1].static_shape
    added = (0, *(size - stride for size, stride in zip(window, strides)), outputs)
    sizes = node("AddV2", node("Mul", node("Shape", x), numbers((1, *strides, 0))), numbers(added))
    weights = transposed(weights, (*range(1, len(window) + 1), 0, len(window) + 1))
    kind = "Conv2DBackpropInput" if len(window) == 2 else "Conv3DBackpropInputV2"
    return _biased(node(kind, sizes, weights, x, strides=(1, *strides, 1), padding="VALID"), bias)


@emits(*_POOLS)
def pool(x: Value, *, window: tuple[int, ...], strides: tuple[int, ...], padding: Padding) -> Any:
    mode = padding_mode(source_op().operands[0], window, strides, padding)
    kind = ("MaxPool" if source_op().name == core.max_pool.name else "AvgPool") + "3D" * (len(window) == 3)
    return node(kind, x, ksize=(1, *window, 1), strides=(1, *strides, 1), padding=mode) if mode else NotImplemented


@emits(core.resize, where=[lambda op: not (op.attrs["align_corners"] and op.attrs["half_pixel"])])
def resize(x: Value, sizes: Value, *, mode: str, align_corners: bool, half_pixel: bool) -> Any:
    if x.element is not f32:
        return NotImplemented
    kind = "ResizeBilinear" if mode == "linear" else "ResizeNearestNeighbor"
    return node(kind, x, cast(sizes, i32), align_corners=align_corners, half_pixel_centers=half_pixel)
