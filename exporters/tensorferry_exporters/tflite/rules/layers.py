"""Matrix products, convolutions, pools and resizing."""

from __future__ import annotations

import math
from functools import reduce
from typing import Any

from tensorferry import ops as core
from tensorferry.errors import Unsupported
from tensorferry.ir import Op, Value
from tensorferry.ir.sizes import product
from tensorferry.ir.types import f32, i32, i64
from tensorferry.ops.linear import conv_transpose_by_conv
from tensorferry.ops.products import matrix_product
from tensorferry.ops.windows import Padding, Pads, no_padding, padded_image, spans
from tensorferry.rewrite.translator import result_type, source_op
from tensorferry_exporters.shared.expansions import on_floats, on_integers, same_op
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
from tensorferry_exporters.tflite.table import cast, emits, measured, node, reordered, via_core

_POOLS = (core.max_pool, core.average_pool)

emits(*WINDOWED, where=[is_one_dimensional], expands=True)(as_one_row)


def _per_axis(option: str, values: tuple[int, ...]) -> dict[str, int]:
    return {option.format(axis): value for axis, value in zip("dhw"[-len(values) :], values, strict=True)}


@emits(core.matmul, where=[on_integers], expands=True)
def integer_product(a: Value, b: Value, *, zero_points: tuple[int, int] | None) -> Value:
    """LiteRT multiplies only matrices of floats or of quantized integers, so multiply all pairs and sum them."""
    a, b = (core.cast(factor, to=result_type().element) for factor in (a, b))
    a, b = (core.sub(factor, zero) if zero else factor for factor, zero in zip((a, b), zero_points or (0, 0)))
    terms = core.mul(core.unsqueeze(a, axes=(a.rank,)), core.unsqueeze(b, axes=(b.rank - 2,)))
    return core.reduce_sum(terms, axes=(terms.rank - 2,))


@emits(core.matmul, where=[lambda op: op.operands[0].shape[-1] == 0], expands=True)
def empty_product(a: Value, b: Value) -> Value:
    """A sum of no terms is zero. The default delegate stops at such a product."""
    return core.full(result_type().shape or (), 0, like=a)


def _has_weights(op: Op) -> bool:
    return op.operands[1].constant is not None and op.operands[1].rank == 2


emits(core.matmul, where=[on_floats, _has_weights], expands=True)(matrix_product)


@emits(core.matmul)
def matmul(a: Value, b: Value) -> Value:
    return node("BATCH_MATMUL", a, b)


@emits(core.dense, where=[on_floats])
def dense(x: Value, weights: Value, bias: Value | None = None) -> Value:
    return node("FULLY_CONNECTED", x, weights, bias, keep_num_dims=x.rank > 2)


def _digits(x: Value, zero_point: int, bits: int) -> list[Value]:
    """Floats that sum to an integer less its zero point, once each is multiplied by its power of `2**bits`."""
    rest, digits = core.sub(core.cast(x, to=i32), zero_point), list[Value]()
    for _ in range((x.element.bits - 1) // bits):
        rest, digits = core.floor_div(rest, 1 << bits), [*digits, core.floor_mod(rest, 1 << bits)]
    return [core.cast(digit, to=f32) for digit in (*digits, rest)]


@emits(core.conv, where=[on_integers], expands=True)
def integer_conv(x: Value, weights: Value, *bias: Value, zero_points: tuple[int, int] | None, **attrs: Any) -> Value:
    """Convolve digits of the integers as floats. The digits are so small that float32 holds every sum exactly."""
    element, terms = result_type().element, math.prod(weights.static_shape[1:])
    bits = (24 - terms.bit_length()) // 2
    if bits < 2 or x.element.bits > 32:
        raise Unsupported(f"LiteRT convolves {x.element!r} tensors only if they are quantized")
    x_digits, weight_digits = (_digits(each, zero, bits) for each, zero in zip((x, weights), zero_points or (0, 0)))
    parts = [
        core.mul(core.cast(same_op(a, b, **attrs), to=i64), 1 << (bits * (i + j)))
        for i, a in enumerate(x_digits)
        for j, b in enumerate(weight_digits)
        if bits * (i + j) < element.bits
    ]
    return reduce(core.add, [core.cast(each, to=element) for each in (reduce(core.add, parts), *bias)])


def _conv_mode(op: Op) -> str | None:
    window = spans(op.operands[1].shape[1:-1], op.attrs["dilations"])
    return padding_mode(op.operands[0], window, op.attrs["strides"], op.attrs["padding"])


@emits(core.conv, where=[lambda op: _conv_mode(op) is None], expands=True)
def conv_after_pad(x: Value, *constants: Value, padding: Pads, **attrs: Any) -> Value:
    return same_op(padded_image(x, padding, 0), *constants, padding=no_padding(len(padding)), **attrs)


emits(core.conv, where=[is_grouped_volume], expands=True)(conv_by_groups)


@emits(core.conv)
def conv(
    x: Value,
    weights: Value,
    bias: Value | None = None,
    *,
    strides: tuple[int, ...],
    dilations: tuple[int, ...],
    groups: int,
) -> Value:
    options = {"padding": _conv_mode(source_op()), **_per_axis("stride_{}", strides)}
    options |= _per_axis("dilation_{}_factor", dilations)
    outputs, *_, inputs = weights.shape
    bias = bias or via_core(lambda x, weights: core.full([outputs], 0, like=x))  # most kernels need one
    if len(strides) == 3:
        return node("CONV_3D", x, reordered(1, (1, 2, 3, 4, 0)), bias, **options)
    if inputs == 1 and groups > 1:
        multiplier = int(outputs) // groups
        return node("DEPTHWISE_CONV_2D", x, reordered(1, (3, 1, 2, 0)), bias, depth_multiplier=multiplier, **options)
    return node("CONV_2D", x, weights, bias, **options)


def _transposed_mode(op: Op) -> str | None:
    """The kernel crops as much as a convolution of its result would pad, and that must give the size of its input."""
    axes = list(zip(op.operands[1].static_shape[1:-1], op.attrs["strides"], op.attrs["crops"]))
    if all(first == 0 and -stride < last <= 0 for _, stride, (first, last) in axes):
        return "VALID"
    fits = all(span - stride <= sum(crop) < span and crop[0] == max(sum(crop), 0) // 2 for span, stride, crop in axes)
    return "SAME" if fits else None


emits(core.conv_transpose, where=[is_grouped_or_dilated], expands=True)(conv_transpose_by_conv)
emits(core.conv_transpose, where=[lambda op: _transposed_mode(op) is None], expands=True)(cropped_conv_transpose)


@emits(core.conv_transpose, where=[on_floats])
def conv_transpose(x: Value, weights: Value, *bias: Value, strides: tuple[int, ...]) -> Value:
    options = {"padding": _transposed_mode(source_op()), **_per_axis("stride_{}", strides)}
    shape = measured(result_type().shape or ())
    if len(strides) == 3:
        return node("CONV_3D_TRANSPOSE", shape, reordered(1, (1, 2, 3, 0, 4)), x, *bias, **options)
    return node("TRANSPOSE_CONV", shape, weights, x, *bias, **options)


@emits(*_POOLS, where=[on_integers, lambda op: op.result.element.bits <= 16], expands=True)
def integer_pool(x: Value, **attrs: Any) -> Value:
    pooled = same_op(core.cast(x, to=f32), **attrs)
    return core.cast(pooled if source_op().name == core.max_pool.name else core.round_half_away(pooled), to=x.element)


emits(core.max_pool, where=[on_integers], expands=True)(max_pool_by_slices)


@emits(*_POOLS, where=[lambda op: op.result.rank == 5], expands=True)
def pool_of_volume(x: Value, *, window: tuple[int, ...], strides: tuple[int, ...], padding: Padding) -> Value:
    """Pool each plane, and then across the planes."""
    batch, depth, *_, channels = x.shape
    within, across = (padding, padding) if padding == "same" else (padding[1:], (padding[0], (0, 0)))
    planes = same_op(core.merged(x, 0, 2), window=window[1:], strides=strides[1:], padding=within)
    sides = planes.shape[1:3]
    columns = core.reshape(planes, (batch, depth, product(sides), channels))
    pooled = same_op(columns, window=(window[0], 1), strides=(strides[0], 1), padding=across)
    return core.reshape(pooled, (batch, pooled.shape[1], *sides, channels))


def _pool_mode(op: Op) -> str | None:
    return padding_mode(op.operands[0], op.attrs["window"], op.attrs["strides"], op.attrs["padding"])


@emits(*_POOLS, where=[lambda op: _pool_mode(op) is None], expands=True)
def pool_after_pad(x: Value, *, padding: Pads, **attrs: Any) -> Value:
    """A mean is then divided by the share of its window that is inside the image."""

    def pooled(image: Value, fill: float) -> Value:
        return same_op(padded_image(image, padding, fill), padding=no_padding(2), **attrs)

    if source_op().name == core.max_pool.name:
        return pooled(x, x.element.finite_bounds[0])
    return core.div(pooled(x, 0), pooled(core.full((1, *x.shape[1:3], 1), 1, like=x), 0))


@emits(*_POOLS)
def pool(x: Value, *, window: tuple[int, int], strides: tuple[int, ...]) -> Value:
    kind = "MAX_POOL_2D" if source_op().name == core.max_pool.name else "AVERAGE_POOL_2D"
    options = {"filter_height": window[0], "filter_width": window[1], **_per_axis("stride_{}", strides)}
    return node(kind, x, padding=_pool_mode(source_op()), **options)


@emits(core.resize, where=[on_floats, lambda op: not (op.attrs["align_corners"] and op.attrs["half_pixel"])])
def resize(x: Value, sizes: Value, *, mode: str, align_corners: bool, half_pixel: bool) -> Value:
    kind = "RESIZE_BILINEAR" if mode == "linear" else "RESIZE_NEAREST_NEIGHBOR"
    return node(kind, x, cast(sizes, i32), align_corners=align_corners, half_pixel_centers=half_pixel)
