"""round(sums * real) in float64, which is how FULLY_CONNECTED ends, with nothing wider than int32."""

from __future__ import annotations

from functools import partial

import numpy as np

from tensorferry import ops as core
from tensorferry.ir import Array, Value
from tensorferry.ir.types import i8, i32
from tensorferry.ops.fixed_point import mul_shift, rounding_shift
from tensorferry_importers.tflite.quantized.lookup import stepped, tabulated
from tensorferry_importers.tflite.quantized.multipliers import Multiplier, multiplier, saturated, scaled
from tensorferry_importers.tflite.quantized.tensors import Encoding
from tensorferry_importers.tflite.quantized.walk import report_inexact

_NUDGES = np.array([0, 2.0**-52, 2.0**-44, 2.0**-36, 2.0**-28, 2.0**-20])
_MOST_TRIED = 1 << 24  # edges, for one layer


def _edges(real: Array, steps: Array) -> Array:
    """For each multiplier, the least sum that rounds to each step or above. Ties go away from zero."""
    ties, real = steps - 0.5, np.maximum(real, 1e-30)[:, None]
    least = np.clip(np.rint(ties / real), *i32.bounds)
    products = least * real
    is_short = np.where(ties > 0, products < ties, products <= ties)
    return np.array(np.minimum(least + is_short, i32.bounds[1]), np.int64)


def _fits(by: Multiplier, edges: Array, steps: Array) -> Array:
    """For each multiplier, whether rounding once with it has just these edges. No sum reaches the ends of int32."""
    digits, shifts = by.digits[:, None], by.shifts[:, None]
    products = edges * digits + (1 << (shifts - 1))
    reaches = (products >> shifts >= steps) | (edges == i32.bounds[1])
    is_first = ((products - digits) >> shifts < steps) | (edges <= i32.bounds[0] + 1)
    fits: Array = (reaches & is_first).all(axis=1)
    return fits


def _one_word(real: Array, edges: Array, steps: Array) -> Multiplier | None:
    """The usual multipliers, or those next to them, if rounding once with them has these edges."""
    by, unsettled = multiplier(real), np.arange(len(real))
    chosen = by.digits.copy()
    for change in (0, 1, -1):
        chosen[unsettled] = by.nudged(change).digits[unsettled]
        unsettled = unsettled[~_fits(Multiplier(chosen[unsettled], by.shifts[unsettled]), edges[unsettled], steps)]
        if not len(unsettled):
            return Multiplier(chosen, by.shifts)
    return None


def _in_two_words(sums: Value, real: Array) -> Value:
    """The multiplier, which is below 1/4, is taken in two words of 31 bits, and so is the product."""
    fractions, exponents = np.frexp(np.maximum(real, 2.0**-32))
    rest, whole = np.modf(fractions * 2.0**31)
    high, low, shifts = (core.const(part.squeeze(), i32) for part in (whole, rest * 2.0**31, -1 - exponents))
    wrapped = rounding_shift(core.mul(sums, high), core.scalar(1, i32))
    borrow = core.clamp(core.add(wrapped, mul_shift(sums, low, shift=32)), low=-1, high=0)
    return rounding_shift(core.add(mul_shift(sums, high, shift=32), borrow), shifts)


def _comes_near_a_tie(real: float) -> bool:
    """Whether some sum times `real` is so near a tie that float64, or two words, may round it to the other side.

    The ties are at the odd multiples of 1 / (2 * real). Euclid's algorithm finds the multiple that is nearest to a sum.
    """
    numerator, denominator = (2 * real).as_integer_ratio()
    gap, earlier_gap, count, earlier_count = denominator % numerator, numerator, 1, 0
    while gap and (following := earlier_gap // gap * count + earlier_count) < 1 << 16:
        gap, earlier_gap, count, earlier_count = earlier_gap % gap, gap, following, count
    return gap / numerator < 2.0**-36 / real + 2.0**-26


def _two_words(real: Array, steps: Array) -> Array | None:
    """Multipliers with which `_in_two_words` is exact. One that is slightly larger takes a tie away from zero."""
    chosen, doubtful = real.copy(), [each for each in np.unique(real).tolist() if each and _comes_near_a_tie(each)]
    if len(doubtful) * len(steps) > _MOST_TRIED:
        return None
    for own in doubtful:
        edges = _edges(np.array([own]), steps)[0]
        is_reached = (edges < i32.bounds[1]) & (edges > i32.bounds[0] + 1)
        sums, wanted = np.stack([edges, edges - 1])[:, is_reached].astype(np.int32), steps[is_reached]
        for tried in own * (1 + _NUDGES):
            at, before = tabulated(partial(_in_two_words, real=np.array(tried)), sums)
            if (at >= wanted).all() and (before < wanted).all():
                chosen[real == own] = tried
                break
        else:
            return None
    return chosen


def rounded(sums: Value, real: Array, result: Encoding, reach: int | None = None) -> Value:
    """round(sums * real) in the result's encoding, by the cheapest form that is exact.

    An edge is the least sum that rounds to a given result. Each form rises with the sum, so it is exact if it is right
    on both sides of each edge. For 8 bits, one rescale nearly always is. 16 bits take a multiplier of two words.
    """
    to, zero_point = result.element, result.zero_point
    steps = np.arange(to.bounds[0] + 1, to.bounds[1] + 1) - zero_point if to.bits <= 16 else None
    if steps is not None and (to is i8 or len(real) == 1) and (by := _one_word(real, _edges(real, steps), steps)):
        return scaled(sums, by, to, zero_point, double_round=False, reach=reach)
    is_small = real.max() < 0.249
    if steps is not None and is_small and (words := _two_words(real, steps)) is not None:
        return saturated(_in_two_words(sums, words), to, zero_point)
    if steps is not None and to is i8:
        below = core.shift_right(scaled(sums, multiplier(2 * real), double_round=False), 1)
        estimate = core.clamp(core.add(below, zero_point + 128), low=0, high=254)
        return stepped(
            sums, estimate, _edges(real, steps).astype(np.int32), sums.rank - 1 if len(real) > 1 else None, i8
        )
    report_inexact(
        "it rounds a float64 product, and with these scales int32 arithmetic cannot follow that at every tie"
    )
    if is_small:
        return saturated(_in_two_words(sums, real * (1 + 2.0**-44)), to, zero_point)
    return scaled(sums, multiplier(real * (1 + 2.0**-30)), to, zero_point, double_round=False)
