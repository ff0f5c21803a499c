"""Fixed-point arithmetic in int32 alone, with no step that overflows. OpenVINO computes int64 in 32 bits."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tensorferry import ops as core
from tensorferry.ir import Array, Element, Value
from tensorferry.ir.types import i32
from tensorferry.rewrite.translator import translator
from tensorferry_exporters.onnx.rules.bits import low_bits
from tensorferry_exporters.onnx.table import legalizes, opset


def _left_to_int64() -> Any:
    translator().module.note("some integer arithmetic needs 64 bits. OpenVINO has only 32, and gives wrong values")
    return NotImplemented


def _ends(x: Value, steps: int = 3) -> tuple[int, int]:
    """The least and the greatest entry that `x` can have, going by the table or the limits that it comes from."""
    if x.constant is not None:
        return int(x.constant.min(initial=0)), int(x.constant.max(initial=0))
    low, high = x.element.bounds
    if not steps:
        return low, high
    if op := x.defined_by(core.maximum.name, core.minimum.name):
        low, high = map(max if op.name == core.maximum.name else min, *(_ends(each, steps - 1) for each in op.operands))
        return low, high
    if op := x.defined_by(core.gather.name):
        return _ends(op.operands[0], steps - 1)
    if (op := x.defined_by(core.bitwise_and.name)) and (mask := _ends(op.operands[1], 0))[0] >= 0:
        return 0, mask[1]
    if op := x.defined_by(core.clamp.name):
        return int(max(op.attrs["low"], low)), int(min(op.attrs["high"], high))
    return low, high


def _halves(x: Value, bits: int) -> tuple[Value, Value]:
    return core.shift_right(x, bits), low_bits(x, 1 << bits)


def _high_product(x: Value, y: Value, rounds: Array) -> Value:
    """x * y / 2**31 by long multiplication. It is rounded with ties up where `rounds` holds, and else down."""
    (x_high, x_low), (y_high, y_low) = _halves(x, 16), _halves(y, 16)
    carry = core.shift_right(y_low, 15)  # with a signed low half in one factor, each partial product fits
    y_high, y_low = core.add(y_high, carry), core.sub(y_low, core.mul(carry, 1 << 16))
    upper, lower = _halves(core.add(core.mul(x_low, y_high), core.shift_right(core.mul(x_low, y_low), 16)), 15)
    middle = core.add(core.add(core.mul(x_high, y_low), lower), core.const(np.where(rounds, 1 << 14, 0), i32))
    top = core.mul(x_high, y_high)
    return core.add(core.add(core.add(core.shift_right(middle, 15), upper), top), top)


@legalizes("core.mul_shift", expands=True)
def mul_shift(x: Value, y: Value, *, shift: int) -> Any:
    if math.prod(max(map(abs, _ends(factor))) for factor in (x, y)) <= i32.bounds[1] and shift < 31:
        return _rounded(core.mul(x, y), np.array(shift))
    # The high word of the square of the least int32 would not fit.
    if not 31 <= shift <= 61 or (shift > 31 and _ends(x)[0] == _ends(y)[0] == i32.bounds[0]):
        return _left_to_int64()
    return _rounded(_high_product(x, y, np.array(shift == 31)), np.array(shift - 31))


@legalizes("core.rounding_shift", expands=True)
def rounding_shift(x: Value, amount: Value) -> Value:
    if amount.constant is not None and amount.constant.max() < 31:
        return _rounded(x, amount.constant)
    halves = core.shift_right(x, core.maximum(core.sub(amount, 1), 0))
    return core.select(core.greater(amount, 0), core.sub(halves, core.shift_right(halves, 1)), x)


def _rounded(x: Value, amounts: Array, ties_down: Value | None = None) -> Value:
    """x / 2**amount, with ties up, or down where `ties_down` holds. An amount of 31 needs BitwiseAnd."""
    if not amounts.any() and amounts.size == 1 and amounts.ndim <= x.rank:
        return x
    power = 1 << amounts.astype(np.int64)
    most = core.const((power - 1) // 2, i32)  # the greatest rest that is rounded down
    most = most if ties_down is None else core.select(ties_down, core.const(power // 2, i32), most)
    is_up = core.greater(low_bits(x, core.const(power, i32)), most)
    return core.add(core.shift_right(x, core.const(amounts, i32)), core.cast(is_up, to=i32))


@legalizes("core.rescale", expands=True)
def rescale(
    x: Value,
    *,
    multipliers: tuple[int, ...],
    shifts: tuple[int, ...],
    zero_points: tuple[int, int],
    double_round: bool,
    to: Element,
) -> Any:
    if x.element.bits > 32:
        return _left_to_int64()
    multiplier, shift = (np.squeeze(np.array(each, np.int64)) for each in (multipliers, shifts))
    is_whole = not (multiplier % (1 << shift)).any() and not (double_round and (shift > 31).any())
    factor = multiplier >> shift if is_whole else 1 << np.maximum(31 - shift, 0)
    reach = max(abs(end - zero_points[0]) for end in _ends(x))
    scaled = core.cast(x, to=i32)
    centred = scaled = core.sub(scaled, zero_points[0]) if zero_points[0] else scaled
    if factor.max() > 1 and reach * int(factor.max()) > 1 << 30:
        if to.bits > 16 or not (is_whole or multiplier[factor > 1].min() >> 30):
            return _left_to_int64()
        limit = np.where(factor > 1, (1 << 30) // np.maximum(factor, 1), i32.bounds[1])  # all beyond saturates anyway
        scaled = core.maximum(core.minimum(scaled, core.const(limit, i32)), core.const(~limit, i32))
    if (factor != 1).any():
        scaled = core.mul(scaled, core.const(factor, i32))
    if not is_whole:
        amounts = np.maximum(shift - 31, 0)
        if amounts.max() > 30 and opset() < 18:
            return _left_to_int64()
        scaled = _high_product(scaled, core.const(multiplier, i32), double_round | (amounts == 0))
        scaled = _rounded(scaled, amounts, core.less(centred, 0) if double_round and amounts.any() else None)
    if to.bits < 32:
        scaled = core.clamp(scaled, low=to.bounds[0] - zero_points[1], high=to.bounds[1] - zero_points[1])
    return core.cast(core.add(scaled, zero_points[1]) if zero_points[1] else scaled, to=to)
