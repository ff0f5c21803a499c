"""Matrix products and convolutions."""

from __future__ import annotations

import math
from functools import reduce
from typing import Any

from tensorferry import ops as core
from tensorferry.ir import Element, IntArray, Op, Shape, Value
from tensorferry.ir.types import f32, i8, i16, i32, i48
from tensorferry.ops.linear import ZeroPoints
from tensorferry.ops.windows import Pads, spans
from tensorferry.rewrite.translator import result_type
from tensorferry_exporters.shared.expansions import on_integers
from tensorferry_exporters.tosa import builders as tosa
from tensorferry_exporters.tosa.rules.windows import taps, without_unread
from tensorferry_exporters.tosa.storage import reordered, storage, uses_sign_bit
from tensorferry_exporters.tosa.table import legalizes, operand_element, result_shape

_MOST_PRODUCTS = 1 << 22  # that a matrix product of int32 holds at once
_MOST_TURNED = 1 << 19  # weights of one layer


def _is_plain_integer(op: Op) -> bool:
    """Whether it is integer arithmetic in the operands' own type, which TOSA's ops do not have."""
    return on_integers(op) and op.attrs["zero_points"] is None


def _factor(x: Value, position: int, zero_points: ZeroPoints) -> tuple[Value, int]:
    """A factor in a signed type, and its zero point there."""
    element = operand_element(position)
    if zero_points is None:
        return x, 0
    return reordered(x, element), zero_points[position] + x.element.bounds[0] * uses_sign_bit(element)


def _accumulator(x: Value) -> Element:
    return f32 if x.element.is_float else i48 if x.element is i16 else i32


def _convolution(
    kind: str, x: Value, weights: Value, bias: Value | None, zeros: tuple[int, int], sizes: Shape, **attrs: IntArray
) -> Value:
    element = storage(result_type().element)
    bias = tosa.full(0, element, sizes[-1:]) if bias is None else tosa.cast(bias, element)
    operands = x, weights, bias, tosa.full(zeros[0], x.element), tosa.full(zeros[1], weights.element)
    return tosa.emit(kind, operands, element, sizes, **attrs, acc_type=_accumulator(x))


def _as_result(x: Value) -> Value:
    """An i48 cannot be reshaped. The rescale that reads it does that."""
    return x if x.element is i48 else tosa.reshape(x, result_shape())


@legalizes(core.matmul, where=[_is_plain_integer], expands=True)
def integer_matmul(a: Value, b: Value) -> Value:
    if a.element.bits == 8:
        return core.cast(core.matmul(a, b, zero_points=(0, 0)), to=a.element)
    depth, step = int(a.shape[-1]), max(_MOST_PRODUCTS // math.prod(result_shape()), 1)
    a, b = core.unsqueeze(a, axes=(a.rank,)), core.unsqueeze(b, axes=(b.rank - 2,))
    axis = len(result_shape()) - 1

    def partial_sum(start: int) -> Value:
        factors = (core.narrow(each, each.rank - 2, start, min(step, depth - start)) for each in (a, b))
        return core.reduce_sum(core.mul(*factors), axes=(axis,))

    return reduce(core.add, map(partial_sum, range(0, depth, step)))


@legalizes(core.matmul)
def matmul(a: Value, b: Value, *, zero_points: ZeroPoints) -> Value:
    """TOSA's has exactly one batch axis, which does not broadcast."""
    (a, a_zero), (b, b_zero) = _factor(a, 0, zero_points), _factor(b, 1, zero_points)
    *batch, rows, columns = result_shape()
    depth, count = int(a.shape[-1]), math.prod(batch)
    if b.element is not a.element:  # 8-bit weights for a 16-bit input
        b, b_zero = tosa.cast(tosa.binary("sub", tosa.cast(b, i32), b_zero) if b_zero else b, a.element), 0
    if math.prod(b.static_shape[:-2]) == 1:
        rows, count = rows * count, 1
    else:
        a, b = tosa.broadcast(a, (*batch, rows, depth)), tosa.broadcast(b, (*batch, depth, columns))
    a, b = tosa.reshape(a, (count, rows, depth)), tosa.reshape(b, (count, depth, columns))
    operands = a, b, tosa.full(a_zero, a.element), tosa.full(b_zero, b.element)
    product = tosa.emit("matmul", operands, _accumulator(a), (count, rows, columns))
    return _as_result(tosa.cast(product, storage(result_type().element)))


def _fits_convolution(op: Op) -> bool:
    return not _is_plain_integer(op) and not (on_integers(op) and op.operands[1].element.bits > i8.bits)


def _lies_by_outputs(op: Op) -> bool:
    """Large float weights that the source stores by inputs stay so, for a matmul. Turning them is slow."""
    array = op.operands[1].constant
    return array is None or op.result.element is not f32 or array.size < _MOST_TURNED or not array.T.flags.c_contiguous


@legalizes(core.dense, where=[_fits_convolution, _lies_by_outputs])
def dense(x: Value, weights: Value, bias: Value | None = None, *, zero_points: ZeroPoints) -> Value:
    """A convolution of single pixels, which takes the weights as they are and adds the bias."""
    (x, x_zero), (weights, weights_zero) = _factor(x, 0, zero_points), _factor(weights, 1, zero_points)
    rows, (outputs, inputs) = math.prod(x.static_shape[:-1]), weights.shape
    x, weights = tosa.reshape(x, (rows, 1, 1, inputs)), tosa.reshape(weights, (outputs, 1, 1, inputs))
    attrs = {"pad": IntArray((0, 0, 0, 0)), "stride": IntArray((1, 1)), "dilation": IntArray((1, 1))}
    return _as_result(_convolution("conv2d", x, weights, bias, (x_zero, weights_zero), (rows, 1, 1, outputs), **attrs))


def _has_other_groups(op: Op) -> bool:
    """TOSA has groups only in its 2-D depthwise convolution."""
    weights = op.operands[1]
    return op.attrs["groups"] > 1 and (weights.shape[-1] != 1 or weights.rank != 4 or _is_plain_integer(op))


@legalizes(core.conv, where=[_has_other_groups], expands=True)
def grouped_conv(x: Value, weights: Value, bias: Value | None = None, *, groups: int, **attrs: Any) -> Value:
    def share(whole: Value, axis: int, group: int) -> Value:
        size = whole.shape[axis] // groups
        return core.narrow(whole, axis, group * size, size)

    last, inputs = x.rank - 1, weights.shape[-1]
    if result_type().element is i48:  # these sums cannot be joined, so each group gets zero weights for the others
        wide = [
            core.pad_axis(share(weights, 0, at), last, at * inputs, (groups - 1 - at) * inputs, attrs["zero_points"][1])
            for at in range(groups)
        ]
        return core.conv(x, core.concat(*wide, axis=0), bias, **attrs)
    parts = [
        core.conv(share(x, last, at), share(weights, 0, at), bias and share(bias, 0, at), **attrs)
        for at in range(groups)
    ]
    return core.concat(*parts, axis=last)


@legalizes(core.conv, where=[_is_plain_integer], expands=True)
def integer_conv(
    x: Value,
    weights: Value,
    bias: Value | None = None,
    *,
    strides: tuple[int, ...],
    dilations: tuple[int, ...],
    padding: Pads,
) -> Value:
    patches = core.concat(*taps(x, weights.static_shape[1:-1], strides, dilations, padding), axis=x.rank - 1)
    return core.dense(patches, core.reshape(weights, (weights.shape[0], -1)), bias)


@legalizes(core.conv)
def conv(
    x: Value,
    weights: Value,
    bias: Value | None = None,
    *,
    strides: tuple[int, ...],
    dilations: tuple[int, ...],
    padding: Pads,
    groups: int,
    zero_points: ZeroPoints,
) -> Value:
    (x, x_zero), (weights, weights_zero) = _factor(x, 0, zero_points), _factor(weights, 1, zero_points)
    window = weights.static_shape[1:-1]
    x, pad = without_unread(x, spans(window, dilations), strides, padding, x_zero)
    if groups > 1:
        weights = tosa.transpose(tosa.reshape(weights, (groups, weights.shape[0] // groups, *window)), (2, 3, 0, 1))
    kind = "depthwise_conv2d" if groups > 1 else f"conv{len(window)}d"
    attrs = {"pad": pad, "stride": IntArray(strides), "dilation": IntArray(dilations)}
    return _convolution(kind, x, weights, bias, (x_zero, weights_zero), result_shape(), **attrs)


def _is_simple_transpose(op: Op) -> bool:
    """TOSA's has two dimensions, no dilation and no groups. IREE cannot compile it with 48-bit sums."""
    attrs, window = op.attrs, op.operands[1].static_shape[1:-1]
    crops_fit = all(max(crops) < size for crops, size in zip(attrs["crops"], window))
    has_types = op.result.element is not i48 and not _is_plain_integer(op)
    return crops_fit and has_types and attrs["dilations"] == (1, 1) and attrs["groups"] == 1


@legalizes(core.conv_transpose, where=[_is_simple_transpose])
def transposed_conv(
    x: Value,
    weights: Value,
    bias: Value | None = None,
    *,
    strides: tuple[int, ...],
    crops: Pads,
    zero_points: ZeroPoints,
) -> Value:
    (x, x_zero), (weights, weights_zero) = _factor(x, 0, zero_points), _factor(weights, 1, zero_points)
    attrs = {"out_pad": IntArray(-crop for ends in crops for crop in ends), "stride": IntArray(strides)}
    return _convolution("transpose_conv2d", x, weights, bias, (x_zero, weights_zero), result_shape(), **attrs)
