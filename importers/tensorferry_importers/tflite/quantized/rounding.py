"""round(sums * real) in float64, which is how FULLY_CONNECTED ends, with nothing wider than int32."""

from __future__ import annotations

import numpy as np

from tensorferry import ops as core
from tensorferry.ir import Array, Value
from tensorferry.ir.types import i8, i32
from tensorferry.ops.fixed_point import mul_shift, rounding_shift
from tensorferry_importers.tflite.quantized.multipliers import Multiplier, multiplier, scaled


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


def rounded_to_8_bits(sums: Value, real: Array, zero_point: int) -> Value:
    """One rescale nearly always does, with the usual multiplier or one next to it. The 255 edges tell."""
    steps = np.arange(-127, 128) - zero_point
    edges, (digits, shifts) = _edges(real, steps), multiplier(real)
    chosen, unsettled = digits.copy(), np.arange(len(digits))
    for change in (0, 1, -1):
        tried = np.clip(digits[unsettled] + change, 0, i32.bounds[1])
        chosen[unsettled] = tried
        unsettled = unsettled[~_fits(Multiplier(tried, shifts[unsettled]), edges[unsettled], steps)]
        if not len(unsettled):
            return scaled(sums, Multiplier(chosen, shifts), i8, zero_point, double_round=False)
    from tensorferry_importers.tflite.quantized.lookup import stepped

    below = core.shift_right(scaled(sums, multiplier(2 * real), double_round=False), 1)
    estimate = core.clamp(core.add(below, zero_point + 128), low=0, high=254)
    return stepped(sums, estimate, edges.astype(np.int32), sums.rank - 1 if len(real) > 1 else None, i8)


def rounded_to_16_bits(sums: Value, real: Array) -> Value:
    """As int32. The multiplier is taken in two words of 31 bits, and so is the product."""
    fractions, exponents = np.frexp(np.maximum(real, 2.0**-32))
    if exponents.max() > -2:  # so few sums are in range that one word is ample
        return scaled(sums, multiplier(real * (1 + 2.0**-30)), double_round=False)
    rest, whole = np.modf(fractions * 2.0**31)
    high, low, shifts = (core.const(part.squeeze(), i32) for part in (whole, rest * 2.0**31, -1 - exponents))
    left_over = core.add(core.shift_right(core.mul(sums, high), 1), mul_shift(sums, low, shift=32))
    borrow = core.shift_right(core.add(left_over, core.shift_right(sums, 31)), 31)  # a negative tie goes down
    return rounding_shift(core.add(mul_shift(sums, high, shift=32), borrow), shifts)
