"""Arithmetic and comparisons of two quantized tensors."""

from __future__ import annotations

from typing import Any

from tensorferry import ops as core
from tensorferry.ir import Value
from tensorferry.ir.types import i8, i16, i32, u8
from tensorferry.ops.fixed_point import leading_zeros
from tensorferry.rewrite.translator import source_op
from tensorferry_importers.tflite.quantized import fixed_math
from tensorferry_importers.tflite.quantized.multipliers import encoded, joined, multiplier, saturated, scaled
from tensorferry_importers.tflite.quantized.sums import fused_sum
from tensorferry_importers.tflite.quantized.table import kernels, lowered
from tensorferry_importers.tflite.quantized.tensors import Encoded, Encoding, output
from tensorferry_importers.tflite.quantized.walk import report_fault


def _on_one_scale(x: Encoded, y: Encoded, left_shift: int) -> tuple[Value, Value, float]:
    """Both in int32, with room for what rounding would lose, and the scale that they then have."""
    twice_greatest = 2 * max(x.scale, y.scale)

    def widened(each: Encoded) -> Value:
        share = each.scale / twice_greatest
        return each.centred(left_shift - 1) if share == 0.5 else scaled(each.centred(left_shift), multiplier(share))

    return widened(x), widened(y), twice_greatest / (1 << left_shift)


def _halvings(x: Encoded, y: Encoded, result: Encoding) -> list[int] | None:
    """LiteRT has a kernel for int16 scales that are powers of two, where one operand is already in the result's."""
    exponents: list[Any] = [each.binary_exponent for each in (x, y, result)]
    if result.element is not i16 or None in exponents or max(exponents[:2]) != exponents[2]:
        return None
    return [exponents[2] - own for own in exponents[:2]]


def _sum(x: Encoded, y: Encoded, sign: int, by_shifts: bool) -> Value:
    result, combine = output(), core.add if sign > 0 else core.sub
    result.expect(i8, u8, i16)
    if by_shifts and (counts := _halvings(x, y, result)):
        return saturated(combine(*map(fixed_math.halved, (x.centred(), y.centred()), counts)), i16)
    left_shift = 15 if result.element is i16 else 20
    if x.element is y.element is result.element and (total := fused_sum(x, y, sign, left_shift, result)):
        return total
    a, b, scale = _on_one_scale(x, y, left_shift)
    return encoded(combine(a, b), scale / result.scale, result)


@kernels("tfl.ADD")
def add(x: Encoded, y: Encoded, *, pot_scale_int16: bool = False) -> Value:
    return _sum(x, y, 1, pot_scale_int16)


@kernels("tfl.SUB")
def sub(x: Encoded, y: Encoded, *, pot_scale_int16: bool = False) -> Value:
    return _sum(x, y, -1, pot_scale_int16)


@kernels("tfl.SQUARED_DIFFERENCE")
def squared_difference(x: Encoded, y: Encoded) -> Value:
    x.expect(i8)
    a, b, scale = _on_one_scale(x, y, 7)
    return encoded(core.square(core.sub(a, b)), scale * scale / output().scale, output())


@kernels("tfl.MUL")
def mul(x: Encoded, y: Encoded) -> Value:
    result, product = output(), core.mul(x.centred(beside=y), y.centred(beside=x))
    if x.element is i16 and result.element is i8:  # the gates of an LSTM, both taken to be from -1 to 1
        return saturated(fixed_math.halved(fixed_math.times(product, 1 << 16), 8), i8, result.zero_point)
    return encoded(product, x.scale * y.scale / result.scale, result, reach=1 << 2 * x.element.bits)


@kernels("tfl.DIV")
def div(x: Encoded, y: Encoded) -> Value:
    """It multiplies by a fixed-point reciprocal. LiteRT stops at a division by zero, and here that counts as by 1."""
    result, divisor = output(), y.centred()
    dividend = core.select(core.less(divisor, 0), core.neg(x.centred()), x.centred())
    inverse, zeros = fixed_math.reciprocal(core.maximum(core.abs_(divisor), 1))
    headroom = core.sub(leading_zeros(core.bitwise_xor(dividend, core.shift_right(dividend, 31))), 1)
    digits, shift = multiplier(x.scale / (y.scale * result.scale)).only()
    quotient = fixed_math.times(fixed_math.times(core.shift_left(dividend, headroom), inverse), digits)
    halvings = core.add(core.sub(headroom, zeros), shift)
    wrapped = core.bitwise_and(halvings, 31)
    report_fault("where a quotient is far below one step, because it shifts by more than 31 bits")
    right, faulty = fixed_math.halved(quotient, wrapped), fixed_math.halved_on_x86(quotient, halvings)
    steps = core.select(core.equal(wrapped, halvings), right, faulty)
    return saturated(steps, result.element, result.zero_point)


@kernels("tfl.PRELU")
def prelu(x: Encoded, alpha: Encoded) -> Value:
    alpha.expect(i8, u8)
    result, (below, above) = output(), x.halves()
    sloped = core.mul(below.centred(), alpha.centred(beside=x))
    falling = encoded(sloped, x.scale * alpha.scale / result.scale, result, reach=1 << x.element.bits + 8)
    return joined(falling, encoded(above, x.scale / result.scale, result), result)


def _comparable(x: Encoded) -> Value:
    if x.scale <= 1:
        return scaled(x.centred(8), multiplier(x.scale))
    report_fault("for a scale above 1, because it shifts by a negative count")
    digits, shift = multiplier(x.scale).only()
    return fixed_math.halved_on_x86(fixed_math.times(x.centred(8), digits), core.scalar(shift - 31, i32))


@kernels("tfl.EQUAL", "tfl.NOT_EQUAL", "tfl.LESS", "tfl.LESS_EQUAL", "tfl.GREATER", "tfl.GREATER_EQUAL")
def comparison(x: Encoded, y: Encoded) -> Any:
    """It compares real values with 8 bits of fraction. Only for the order of int16 does it take the stored integers."""
    if x.element is i16 and source_op().kind not in ("EQUAL", "NOT_EQUAL"):
        return lowered(x.value, y.value)
    return lowered(_comparable(x), _comparable(y))
