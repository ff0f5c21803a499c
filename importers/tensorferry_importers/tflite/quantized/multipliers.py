"""Multiplying integers by a real number, as LiteRT does: with a 31-bit multiplier and a shift."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from tensorferry import ops as core
from tensorferry.ir import Array, Element, Value
from tensorferry.ir.types import i8, i32, i48, i64
from tensorferry.ops.fixed_point import evaluate_rescale, rescale, rounding_shift
from tensorferry_importers.tflite.quantized.fused import narrowed
from tensorferry_importers.tflite.quantized.tensors import Encoded, Encoding, nearest


class Multiplier(NamedTuple):
    """digits / 2**shifts, for a whole tensor or for each index of its last axis."""

    digits: Array
    shifts: Array

    def only(self) -> tuple[int, int]:
        """The digits and the shift of one that is for a whole tensor."""
        return int(self.digits[0]), int(self.shifts[0])

    def nudged(self, change: int) -> Multiplier:
        return self._replace(digits=np.clip(self.digits + change, 0, i32.bounds[1]))

    def of(self, x: Array, *, double_round: bool = False) -> Array:
        """What `scaled` gives for these numbers, with no limit on the result."""
        digits, shift = self.only()
        steps: Array = evaluate_rescale(
            x, multipliers=(digits,), shifts=(shift,), zero_points=(0, 0), double_round=double_round, to=i64
        )
        return steps

    def in_15_bits(self) -> Multiplier:
        """What LiteRT uses on a 64-bit number, so that the product fits."""
        return Multiplier(np.minimum((self.digits + (1 << 15)) >> 16, (1 << 15) - 1), np.maximum(self.shifts - 16, 2))


def multiplier(real: float | np.floating | Array) -> Multiplier:
    """LiteRT's QuantizeMultiplier. A float32 `real` is for the kernels that work theirs out in float32."""
    fractions, exponents = np.frexp(np.atleast_1d(real).astype(np.float64))
    digits = nearest(fractions * (1 << 31)).astype(np.int64)
    carries = digits >> 31 == 1
    shifts = 31 - exponents.astype(np.int64) - carries
    return Multiplier(np.where(shifts > 62, 0, digits >> carries), np.clip(shifts, 2, 62))


def reach_of_sums(weights: Value, bias: Value | None) -> int | None:
    """A bound on the sums of a layer on 8 bits, if its bias is known. It reads no weights."""
    if not weights.type.is_static:
        return None
    offsets = np.zeros(weights.static_shape[0], np.int32) if bias is None else bias.constant
    if offsets is None or not offsets.size:
        return None
    terms = math.prod(weights.static_shape) // offsets.size
    return min(255 * 255 * terms, 1 << 30) + int(np.abs(offsets, dtype=np.int64).max())


def _within_reach(x: Value, shifts: Array, *, wraps: bool) -> Value:
    """Limit `x` to the range in which TOSA defines a rescale by a large multiplier.

    Outside it the result would be 2**29 or more, and saturate anyway. With `wraps`, `x` first overflows as it does in
    the left shift that LiteRT's 32-bit form starts with.
    """
    if wraps:
        left = core.const(np.maximum(31 - shifts, 0), i32)
        x = rounding_shift(core.shift_left(x, left), left)
    bound = (1 << (np.minimum(shifts, 32) - 1)) - 1
    return core.minimum(core.maximum(x, core.const(-bound, i32)), core.const(bound, i32))


def scaled(
    x: Value | Encoded,
    by: Multiplier,
    to: Element = i32,
    zero_point: int = 0,
    *,
    double_round: bool = True,
    reach: int | None = None,
) -> Value:
    """LiteRT's MultiplyByQuantizedMultiplier, plus `zero_point`, saturated. An `Encoded` loses its zero point first.

    `reach` is a bound on the size of `x`, which spares a large multiplier its guard.
    """
    if zero_point and to is not i8:  # only an 8-bit end of a rescale has a zero point
        return saturated(core.add(scaled(x, by, double_round=double_round, reach=reach), zero_point), to)
    own_zero_point, least_shift = 0, int(by.shifts.min())
    if isinstance(x, Encoded):
        direct = least_shift > x.element.bits and (x.element is i8 or not x.zero_point)
        reach = 1 << x.element.bits
        x, own_zero_point = (x.value, x.zero_point) if direct else (x.centred(), 0)
    if x.element is not i48 and least_shift < x.element.bits and (reach is None or reach >> least_shift - 1):
        x = _within_reach(core.cast(x, to=i32), by.shifts.squeeze(), wraps=double_round and least_shift < 31)
    return rescale(
        x,
        multipliers=tuple(by.digits.tolist()),
        shifts=tuple(by.shifts.tolist()),
        zero_points=(own_zero_point, zero_point),
        double_round=double_round and bool(by.shifts.max() > 31),
        to=to,
    )


def encoded(
    x: Value | Encoded, real: float | np.floating | Array, result: Encoding, *, reach: int | None = None
) -> Value:
    """The last step of most kernels: `x` times `real`, in the steps of the result."""
    return scaled(x, multiplier(real), result.element, result.zero_point, reach=reach)


def saturated(x: Value, to: Element, zero_point: int = 0) -> Value:
    """An int32 plus a zero point, in a type that may be narrower."""
    if to is i8 or (to is not i32 and not zero_point):
        return narrowed(x, to, zero_point=zero_point)
    if to is i32:
        return core.add(x, zero_point) if zero_point else x
    within = core.clamp(x, low=to.bounds[0] - zero_point, high=to.bounds[1] - zero_point)
    return narrowed(core.add(within, zero_point), to)


def joined(a: Value, b: Value, result: Encoding) -> Value:
    """Merge two tensors in the result's encoding. At each place, at least one of them stands for zero."""
    terms = (Encoded(each, result.type).centred() for each in (a, b))
    return saturated(core.add(*terms), result.element, result.zero_point)
