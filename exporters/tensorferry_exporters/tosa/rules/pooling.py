"""Pools. TOSA's have two spatial axes, no 32-bit integers, and less padding than their window."""

from __future__ import annotations

import math
from functools import reduce

from tensorferry import ops as core
from tensorferry.ir import IntArray, Op, Value
from tensorferry.ir.types import f32, i16, i32
from tensorferry.ops.definition import CORE_OPS
from tensorferry.ops.windows import Pads
from tensorferry.rewrite.translator import source_op
from tensorferry_exporters.shared.expansions import on_floats
from tensorferry_exporters.tosa import builders as tosa
from tensorferry_exporters.tosa.ranges import INT32
from tensorferry_exporters.tosa.rules.windows import taps, without_unread
from tensorferry_exporters.tosa.storage import narrowed, reordered, uses_sign_bit, widened
from tensorferry_exporters.tosa.table import legalizes, operand_element, result_shape


@legalizes(core.max_pool, where=[lambda op: op.result.rank == 5], expands=True)
@legalizes(core.average_pool, where=[on_floats, lambda op: op.result.rank == 5], expands=True)
def three_dimensional(x: Value, *, window: tuple[int, ...], strides: tuple[int, ...], padding: Pads) -> Value:
    """Pool each plane, and then across the planes."""
    pool, (batch, depth, *plane) = CORE_OPS[source_op().name], x.shape
    planes = pool(core.reshape(x, (batch * depth, *plane)), window=window[1:], strides=strides[1:], padding=padding[1:])
    stacked = core.reshape(planes, (batch, depth, -1))
    return core.reshape(pool(stacked, window=window[:1], strides=strides[:1], padding=padding[:1]), result_shape())


def _fits_pool(op: Op) -> bool:
    element, window = op.result.element, op.attrs["window"]
    pads_fit = all(max(pads) < size for pads, size in zip(op.attrs["padding"], window))
    return len(window) == 2 and pads_fit and (element.is_float or element.bits <= 16)


def _attributes(window: tuple[int, ...], strides: tuple[int, ...], pad: IntArray) -> dict[str, IntArray]:
    return {"kernel": IntArray(window), "stride": IntArray(strides), "pad": pad}


@legalizes(core.max_pool, where=[_fits_pool])
def max_pool(x: Value, *, window: tuple[int, ...], strides: tuple[int, ...], padding: Pads) -> Value:
    element = operand_element()
    x, pad = without_unread(reordered(x, element), window, strides, padding)
    mode = tosa.ignoring_nan(x)
    pooled = tosa.emit("max_pool2d", (x,), x.element, result_shape(), **_attributes(window, strides, pad), **mode)
    if element.is_float:  # for a window that holds only NaN and negative infinity
        return tosa.clamp(pooled, element.finite_bounds[0], math.inf, **mode)
    return reordered(pooled, element)


def _divides_exactly(op: Op) -> bool:
    """TOSA multiplies a sum of integers by a 30-bit reciprocal, whose error must stay below half of one term."""
    element = op.result.element
    return element.is_float or (
        element.bounds[1] <= i16.bounds[1] and math.prod(op.attrs["window"]) << element.bits <= 1 << 29
    )


@legalizes(core.average_pool, where=[_fits_pool, _divides_exactly])
def average_pool(x: Value, *, window: tuple[int, ...], strides: tuple[int, ...], padding: Pads) -> Value:
    element = operand_element()
    if uses_sign_bit(element):  # shifted to int8, the ties below zero would round the other way
        x = tosa.cast(widened(x, element), i16)
    x, pad = without_unread(x, window, strides, padding)
    zero_point, attrs = tosa.full(0, x.element), _attributes(window, strides, pad)
    accumulator = f32 if element.is_float else i32
    means = tosa.emit(
        "avg_pool2d", (x, zero_point, zero_point), x.element, result_shape(), **attrs, acc_type=accumulator
    )
    return narrowed(means, element)


@legalizes(core.max_pool, expands=True)
def max_of_taps(x: Value, *, window: tuple[int, ...], strides: tuple[int, ...], padding: Pads) -> Value:
    least = x.element.finite_bounds[0] if x.element.is_float else max(x.element.bounds[0], INT32[0])
    if x.element.is_float:
        x = core.select(core.greater(x, least), x, core.scalar(least, x))
    return reduce(core.maximum, taps(x, window, strides, (1,) * len(window), padding, least))


@legalizes(core.average_pool, expands=True)
def mean_of_taps(x: Value, *, window: tuple[int, ...], strides: tuple[int, ...], padding: Pads) -> Value:
    def summed(image: Value) -> Value:
        if window == image.shape[1:-1] and not any(map(any, padding)):
            return core.reduce_sum(image, axes=tuple(range(1, image.rank - 1)), keep=True)
        return reduce(core.add, taps(image, window, strides, (1,) * len(window), padding))

    wide = x if x.element.bits >= 32 else core.cast(x, to=f32 if x.element.is_float else i32)
    sums, counts = summed(wide), summed(core.full((1, *x.shape[1:-1], 1), 1, wide))
    if x.element.is_integer:
        sums = core.add(sums, core.mul(core.sign(sums), core.div(counts, 2)))
    return core.cast(core.div(sums, counts), to=x.element)
