"""ADD and SUB with one rescale on each operand, where trying all inputs shows that to be LiteRT's result.

LiteRT shifts each operand left and then multiplies it, which rounds twice. One rescale rounds once, and so is 1 off for
some values. The result has about 20 bits less, so for 8 bits that hardly ever shows.
"""

from __future__ import annotations

import numpy as np

from tensorferry import ops as core
from tensorferry.ir import Array, Value
from tensorferry.ir.types import i16
from tensorferry_importers.tflite.quantized import fused
from tensorferry_importers.tflite.quantized.multipliers import Multiplier, multiplier, scaled
from tensorferry_importers.tflite.quantized.tensors import Encoded, Encoding

# Small changes to a multiplier that are tried in turn. Each makes other values round differently.
_NUDGES = (0, *(sign * size for size in (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 128, 256) for sign in (1, -1)))
_MOST_TRIED = 1 << 16  # pairs of values, for one multiplier


def _steps(x: Encoded) -> Array:
    """The values that it can have, less its zero point."""
    low, high = x.element.bounds
    own = np.arange(low, high + 1) if x.value.constant is None else np.unique(x.value.constant).astype(np.int64)
    steps: Array = own - x.zero_point
    return steps


def _candidates(share: Multiplier, left: int) -> list[Multiplier]:
    """The multipliers to try for the operand with the smaller scale."""
    fine = share._replace(shifts=share.shifts - left)
    if left == 15:
        return [fine]
    if share.only() == (1 << 30, 31):  # the Ethos-U55 takes no two equal multipliers of this size
        return [Multiplier(2 * fine.digits - 1, fine.shifts + 1)]
    return [fine.nudged(nudge) for nudge in _NUDGES]


def fused_sum(x: Encoded, y: Encoded, sign: int, left: int, result: Encoding) -> Value | None:
    """x + sign * y, or None if no such form is exact. `left` is the number of bits by which LiteRT shifts."""
    coarse, fine = (x, y) if x.scale >= y.scale else (y, x)
    share, total = (
        multiplier(fine.scale / (2 * coarse.scale)),
        multiplier(2 * coarse.scale / (1 << left) / result.scale),
    )
    if total.only()[1] < 32 or (result.element is i16 and (x.zero_point or y.zero_point)):
        return None
    x_sign, y_sign = (1, sign) if coarse is x else (sign, 1)
    columns, rows = _steps(coarse), _steps(fine)
    wanted = share.of(rows << left, double_round=True)

    def results(b: Array) -> Array:
        sums = x_sign * (columns << left - 1) + y_sign * b[:, None]
        steps: Array = total.of(sums, double_round=True) + result.zero_point
        return steps.clip(*result.element.bounds)

    def is_exact(by: Multiplier) -> bool:
        got = by.of(rows)
        doubtful = got != wanted
        if doubtful.sum() * len(columns) > _MOST_TRIED:
            return False
        return np.array_equal(results(got[doubtful]), results(wanted[doubtful]))

    if by := next(filter(is_exact, _candidates(share, left)), None):
        a = fused.stretched(coarse.value, 1 << 30, 31 - left, coarse.zero_point, beside=fine.value)
        b = fused.stretched(fine.value, *by.only(), fine.zero_point, beside=coarse.value)
        sums = (core.add if sign > 0 else core.sub)(*((a, b) if coarse is x else (b, a)))
        return scaled(sums, total, result.element, result.zero_point)
    if result.element is i16 and (share.of(-rows << left, double_round=True) == -wanted).all():
        # A product of int16 is the cheapest way to shift left, but 2**15 is an int16 only with a minus.
        a, b = fused.product(coarse.value, x_sign << 14), scaled(fused.product(fine.value, -1 << 15), share)
        return scaled((core.sub if y_sign > 0 else core.add)(a, b), total, i16, result.zero_point)
    return None
