"""Matrix products and convolutions.

Images are channels-last, with one to three spatial axes. Weights are [outputs, *window, inputs per group], and the
outputs of one group stand together. On 8- and 16-bit integers these ops take zero points, subtract them first, and give
the exact sums: int32, or int48 for a 16-bit input. Padding then counts as the zero point.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from tensorferry.errors import Invalid
from tensorferry.ir import Array, Element, TensorType, Value
from tensorferry.ir.sizes import agreed, broadcast_shapes, is_static
from tensorferry.ir.types import i32, i48
from tensorferry.ops.definition import core_op
from tensorferry.ops.elementwise import add
from tensorferry.ops.operands import common_element
from tensorferry.ops.shapes import checked_shape, narrow, pad_axis, replaced, reshape, reverse, transpose, unsqueeze
from tensorferry.ops.windows import Padding, Pads, explicit_padding, no_padding, slid_sizes, spans, taps

ZeroPoints = tuple[int, int] | None  # of the two factors. None is ordinary arithmetic in their own type.


def _sum_element(x: Value, weights: Value, zero_points: ZeroPoints, bias: Value | None = None) -> Element:
    if zero_points is not None:
        return i48 if x.element.bits == 16 else i32
    return common_element((x, weights) if bias is None else (x, weights, bias))


def _centred(x: Array, weights: Array, zero_points: ZeroPoints) -> tuple[Array, Array]:
    if zero_points is None:
        return (x, weights) if x.dtype.kind in "iufc" else (x.astype(np.float32), weights.astype(np.float32))
    return x.astype(np.int64) - zero_points[0], weights.astype(np.int64) - zero_points[1]


def _check_bias(bias: Value | None, weights: Value) -> None:
    if bias is not None:
        if bias.rank != 1:
            raise Invalid(f"its bias must have rank 1, not {bias.type!r}")
        agreed((bias.shape[0], weights.shape[0]))


@core_op
def matmul(a: Value, b: Value, *, zero_points: ZeroPoints = None) -> TensorType:
    """[..., m, k] times [..., k, n]. The leading axes broadcast."""
    if min(a.rank, b.rank) < 2:
        raise Invalid(f"it multiplies {a.type!r} and {b.type!r}, which are not both matrices")
    agreed((a.shape[-1], b.shape[-2]))
    shape = (*broadcast_shapes(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1])
    return TensorType(_sum_element(a, b, zero_points), shape)


@matmul.evaluation
def _matmul(a: Array, b: Array, *, zero_points: ZeroPoints) -> Any:
    return np.matmul(*_centred(a, b, zero_points))


@core_op
def dense(x: Value, weights: Value, bias: Value | None = None, *, zero_points: ZeroPoints = None) -> TensorType:
    """A fully connected layer on the last axis of `x`, which has rank 2 or more. Weights are [outputs, inputs]."""
    if x.rank < 2 or weights.rank != 2:
        raise Invalid(f"{weights.type!r} are not the weights of a fully connected layer on {x.type!r}")
    agreed((x.shape[-1], weights.shape[1]))
    _check_bias(bias, weights)
    return TensorType(_sum_element(x, weights, zero_points, bias), (*x.shape[:-1], weights.shape[0]))


@dense.decomposition
def _dense_by_matmul(x: Value, weights: Value, bias: Value | None = None, *, zero_points: ZeroPoints) -> Value:
    result = matmul(x, transpose(weights, order=(1, 0)), zero_points=zero_points)
    return result if bias is None else add(result, bias)


def _check_channels(x: Value, weights: Value, bias: Value | None, groups: int) -> None:
    if x.rank != weights.rank or x.rank < 3 or groups < 1 or (is_static(weights.shape) and weights.shape[0] % groups):
        raise Invalid(f"{weights.type!r} are not the weights of a convolution of {x.type!r} in {groups} groups")
    agreed((x.shape[-1], weights.shape[-1] * groups))
    _check_bias(bias, weights)


@core_op
def conv(
    x: Value,
    weights: Value,
    bias: Value | None = None,
    *,
    strides: tuple[int, ...],
    dilations: tuple[int, ...],
    padding: Padding,
    groups: int = 1,
    zero_points: ZeroPoints = None,
) -> TensorType:
    """A convolution. It is depthwise when there are as many groups as input channels."""
    _check_channels(x, weights, bias, groups)
    sizes = slid_sizes(x.shape[1:-1], spans(weights.shape[1:-1], dilations), strides, padding)
    return TensorType(_sum_element(x, weights, zero_points, bias), (x.shape[0], *sizes, weights.shape[0]))


@conv.shortcut
def _explicit_conv(x: Value, weights: Value, bias: Value | None = None, **attrs: Any) -> Value | None:
    if attrs["padding"] != "same":
        return None
    pads = explicit_padding(x.shape[1:-1], spans(weights.shape[1:-1], attrs["dilations"]), attrs["strides"])
    return None if pads is None else conv.create((x, weights, bias), attrs | {"padding": pads})


@conv.evaluation
def _conv(
    x: Array,
    weights: Array,
    bias: Array | None = None,
    *,
    strides: tuple[int, ...],
    dilations: tuple[int, ...],
    padding: Padding,
    groups: int,
    zero_points: ZeroPoints,
) -> Any:
    x, weights = _centred(x, weights, zero_points)
    grouped: Any = weights.reshape(groups, -1, *weights.shape[1:])
    result: Any = 0
    for cell, seen in taps(x, weights.shape[1:-1], strides, dilations, padding):
        seen = seen.reshape(*seen.shape[:-1], groups, weights.shape[-1])
        result = result + np.einsum("...gi,goi->...go", seen, grouped[:, :, *cell])
    return result.reshape(*result.shape[:-2], len(weights)) + (0 if bias is None else bias)


@core_op
def conv_transpose(
    x: Value,
    weights: Value,
    bias: Value | None = None,
    *,
    strides: tuple[int, ...],
    dilations: tuple[int, ...],
    crops: Pads,
    groups: int = 1,
    zero_points: ZeroPoints = None,
) -> TensorType:
    """Each input entry adds the unflipped window, scaled by itself, at its position times the stride.

    `crops` are then cut from the edges. A negative one adds cells that hold only the bias.
    """
    _check_channels(x, weights, bias, groups)
    axes = zip(x.shape[1:-1], spans(weights.shape[1:-1], dilations), strides, crops, strict=True)
    sizes = checked_shape([size * stride + (span - stride - sum(crop)) for size, span, stride, crop in axes])
    return TensorType(_sum_element(x, weights, zero_points, bias), (x.shape[0], *sizes, weights.shape[0]))


@conv_transpose.decomposition
def conv_transpose_by_conv(
    x: Value, weights: Value, bias: Value | None = None, *, strides: tuple[int, ...], crops: Pads, **attrs: Any
) -> Value:
    """Put zeros between the pixels, and slide the flipped window over them."""
    zero, axes = (attrs["zero_points"] or (0, 0))[0], tuple(range(1, x.rank - 1))
    for axis, stride, span, (first, last) in zip(axes, strides, spans(weights.shape[1:-1], attrs["dilations"]), crops):
        x = spread(x, axis, stride, zero)
        before, after = span - 1 - first, span - stride - last  # spreading has left stride - 1 zeros at the end
        x = pad_axis(x, axis, max(before, 0), max(after, 0), zero)
        x = narrow(x, axis, max(-before, 0), x.shape[axis] + min(before, 0) + min(after, 0))
    return conv(x, reverse(weights, axes=axes), bias, strides=(1,) * len(axes), padding=no_padding(len(axes)), **attrs)


def spread(x: Value, axis: int, gap: int, fill: float = 0) -> Value:
    """Follow each entry with `gap - 1` of `fill`."""
    if gap == 1:
        return x
    spaced = pad_axis(unsqueeze(x, axes=(axis + 1,)), axis + 1, 0, gap - 1, fill)
    return reshape(spaced, replaced(x.shape, axis, x.shape[axis] * gap))
