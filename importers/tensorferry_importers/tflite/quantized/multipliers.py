"""Multiplying integers by a real number, as LiteRT does: with a 31-bit multiplier and a shift."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from tensorferry import ops as core
from tensorferry.ir import Array, Element, Value
from tensorferry.ir.types import i8, i32, i48
from tensorferry.ops.fixed_point import rescale
from tensorferry_importers.tflite.quantized.tensors import Encoded, Encoding, nearest


class Multiplier(NamedTuple):
    """digits / 2**shifts, for a whole tensor or for each index of its last axis."""

    digits: Array
    shifts: Array

    def only(self) -> tuple[int, int]:
        """The digits and the shift of one that is for a whole tensor."""
        return int(self.digits[0]), int(self.shifts[0])

    def in_15_bits(self) -> Multiplier:
        """What LiteRT uses on a 64-bit number, so that the product fits."""
        return Multiplier(np.minimum((self.digits + (1 << 15)) >> 16, (1 << 15) - 1), np.maximum(self.shifts - 16, 2))


def multiplier(real: Any) -> Multiplier:
    """LiteRT's QuantizeMultiplier. A float32 `real` is for the kernels that work theirs out in float32."""
    fractions, exponents = np.frexp(np.atleast_1d(real).astype(np.float64))
    digits = nearest(fractions * (1 << 31)).astype(np.int64)
    carries = digits >> 31 == 1
    shifts = 31 - exponents.astype(np.int64) - carries
    return Multiplier(np.where(shifts > 62, 0, digits >> carries), np.clip(shifts, 2, 62))


def _within_reach(x: Value, shifts: Array, *, wraps: bool) -> Value:
    """An input for a large multiplier. LiteRT's 32-bit form starts with a left shift, which `wraps` around.

    TOSA leaves the result open for an input past a bound. It would be 2**29 or more, which saturates.
    """
    if wraps:
        left = core.const(np.maximum(31 - shifts, 0), i32)
        x = core.shift_right(core.shift_left(x, left), left)
    bound = (1 << (np.minimum(shifts, 32) - 1)) - 1
    return core.minimum(core.maximum(x, core.const(-bound, i32)), core.const(bound, i32))


def scaled(
    x: Value | Encoded, by: Multiplier, to: Element = i32, zero_point: int = 0, *, double_round: bool = True
) -> Value:
    """LiteRT's MultiplyByQuantizedMultiplier, plus `zero_point`, saturated. A `Encoded` loses its zero point first."""
    if zero_point and to is not i8:  # only an 8-bit end of a rescale has a zero point
        return saturated(core.add(scaled(x, by, double_round=double_round), zero_point), to)
    own_zero_point, least_shift = 0, int(by.shifts.min())
    if isinstance(x, Encoded):
        direct = least_shift > x.element.bits and (x.element is i8 or not x.zero_point)
        x, own_zero_point = (x.value, x.zero_point) if direct else (x.centred(), 0)
    if x.element is not i48 and least_shift < x.element.bits:
        x = _within_reach(core.cast(x, to=i32), by.shifts.squeeze(), wraps=double_round and least_shift < 31)
    return rescale(
        x,
        multipliers=tuple(by.digits.tolist()),
        shifts=tuple(by.shifts.tolist()),
        zero_points=(own_zero_point, zero_point),
        double_round=double_round and bool(by.shifts.max() > 31),
        to=to,
    )


def encoded(x: Value | Encoded, real: Any, result: Encoding) -> Value:
    """The last step of most kernels: `x` times `real`, in the steps of the result."""
    return scaled(x, multiplier(real), result.element, result.zero_point)


def saturated(x: Value, to: Element, zero_point: int = 0) -> Value:
    """An int32 plus a zero point, in a type that may be narrower."""
    if to is not i32:
        x = core.clamp(x, low=to.bounds[0] - zero_point, high=to.bounds[1] - zero_point)
    return core.cast(core.add(x, zero_point) if zero_point else x, to=to)
