"""ADD and SUB with one rescale on each operand, where trying all inputs shows that to be LiteRT's result.

LiteRT shifts each operand left and then multiplies it, which rounds twice. One rescale rounds once, and so is 1 off for
some values. The result has about 20 bits less, so for 8 bits that hardly ever shows.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tensorferry import ops as core
from tensorferry.ir import Array, Value
from tensorferry.ir.types import i16
from tensorferry_importers.tflite.quantized import fused
from tensorferry_importers.tflite.quantized.multipliers import Multiplier, multiplier, scaled
from tensorferry_importers.tflite.quantized.tensors import Encoded, Encoding

_NUDGES = (0, 1, -1, 4, -4, 16, -16)  # to the last digits of a multiplier, which moves other values across a tie
_MOST_TRIED = 1 << 17  # pairs of values, for one form


class _Form(NamedTuple):
    """The multipliers of the operand with the coarser steps, of the other one, and of their sum."""

    coarse: Multiplier
    fine: Multiplier
    total: Multiplier
    double_round: bool = True


def _steps(x: Encoded) -> Array:
    """The values that it can have, less its zero point."""
    low, high = x.element.bounds
    own = np.arange(low, high + 1) if x.value.constant is None else np.unique(x.value.constant).astype(np.int64)
    steps: Array = own - x.zero_point
    return steps


def _forms(share: Multiplier, total: Multiplier, left: int) -> Iterator[_Form]:
    coarse = multiplier(2.0 ** (left - 1))
    fine = share._replace(shifts=share.shifts - left)
    if fine.only() == coarse.only() and left > 15 and total.only()[1] > left + 10:
        # For equal scales, the Ethos-U55 takes only small factors.
        one, less = multiplier(1), total._replace(shifts=total.shifts - left + 1)
        yield from (_Form(one, one, less.nudged(nudge), False) for nudge in _NUDGES)
    yield from (_Form(coarse, fine.nudged(nudge), total) for nudge in _NUDGES[: 1 if left == 15 else None])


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

    def results(a: Array, b: Array, by: Multiplier, double_round: bool) -> Array:
        steps: Array = by.of(x_sign * a + y_sign * b[:, None], double_round=double_round) + result.zero_point
        return steps.clip(*result.element.bounds)

    def is_exact(form: _Form) -> bool:
        got = form.fine.of(rows)
        doubtful = got != wanted if form.total is total else np.full(len(rows), True)
        if doubtful.sum() * len(columns) > _MOST_TRIED:
            return False
        ours = results(form.coarse.of(columns), got[doubtful], form.total, form.double_round)
        return bool((ours == results(columns << left - 1, wanted[doubtful], total, True)).all())

    if form := next(filter(is_exact, _forms(share, total, left)), None):
        a = fused.stretched(coarse.value, *form.coarse.only(), coarse.zero_point, beside=fine.value)
        b = fused.stretched(fine.value, *form.fine.only(), fine.zero_point, beside=coarse.value)
        sums = (core.add if sign > 0 else core.sub)(*((a, b) if coarse is x else (b, a)))
        reach = 1 << (left + coarse.element.bits) if form.total is total else 1 << 9
        return scaled(sums, form.total, result.element, result.zero_point, double_round=form.double_round, reach=reach)
    if result.element is i16 and (share.of(-rows << left, double_round=True) == -wanted).all():
        # A product of int16 is the cheapest way to shift left, but 2**15 is an int16 only with a minus.
        a, b = fused.product(coarse.value, x_sign << 14), scaled(fused.product(fine.value, -1 << 15), share)
        return scaled((core.sub if y_sign > 0 else core.add)(a, b), total, i16, result.zero_point)
    return None
