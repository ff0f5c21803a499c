"""The fixed-point functions that LiteRT takes from gemmlowp, in int32 core ops.

Qm stands for a number with m integer bits: its sign and its fraction have the rest of the `bits`. On constants all of
this folds, so the same functions fill tables.
"""

from __future__ import annotations

import math
from collections.abc import Callable

from tensorferry import ops as core
from tensorferry.ir import Value
from tensorferry.ir.types import i32
from tensorferry.ops.fixed_point import leading_zeros, mul_shift, rounding_shift

INT32_MAX = (1 << 31) - 1


def _value(x: Value | int) -> Value:
    return x if isinstance(x, Value) else core.scalar(x, i32)


def fixed(real: float, integer_bits: int = 0, bits: int = 32) -> int:
    """The stored integer of a constant. 1 in Q0 is the greatest there is."""
    return min(round(real * 2.0 ** (bits - 1 - integer_bits)), (1 << (bits - 1)) - 1)


def times(x: Value, y: Value | int, bits: int = 32) -> Value:
    """Qm times Qn, as Q(m + n)."""
    return mul_shift(x, _value(y), shift=bits - 1)


def halved(x: Value, count: Value | int) -> Value:
    """x / 2**count, rounded with ties away from zero."""
    if isinstance(count, int) and not count:
        return x
    minus_one_if_negative = core.maximum(core.shift_right(x, 31), core.neg(_value(count)))
    return rounding_shift(core.add(x, minus_one_if_negative), _value(count))


def halved_on_x86(x: Value, count: Value) -> Value:
    """What LiteRT's `halved` gives there for a count outside 0 to 31, which C leaves undefined."""
    return core.add(core.shift_right(x, core.bitwise_and(count, 31)), core.add(core.shift_right(x, 31), 1))


def wrapping(total: Callable[..., Value], *terms: Value) -> Value:
    """A sum modulo 2**32, as in LiteRT. TOSA forbids an overflow, so the two halves are summed apart."""
    low = total(*(core.bitwise_and(term, 0xFFFF) for term in terms))
    high = core.add(total(*(core.shift_right(term, 16) for term in terms)), core.shift_right(low, 16))
    return core.add(core.shift_left(high, 16), core.bitwise_and(low, 0xFFFF))


def row_sums(x: Value) -> Value:
    return core.reduce_sum(x, axes=(x.rank - 1,), keep=True)


def doubled(x: Value, count: int, bits: int = 32) -> Value:
    """x * 2**count, saturated."""
    most = 1 << (bits - 1 - count)
    within = core.clamp(x, low=-most, high=most - 1)
    is_past = core.sub(core.clamp(x, low=-most, high=most), within)
    return core.add(core.mul(within, 1 << count), core.mul(is_past, (1 << count) - 1))


def multiplied(x: Value, digits: Value | int, exponent: Value) -> Value:
    """MultiplyByQuantizedMultiplier, for an exponent that is known only when the model runs."""
    product = times(core.shift_left(x, core.maximum(exponent, 0)), digits)
    return halved(product, core.clamp(core.neg(exponent), low=0, high=31))


def exp_of_negative(x: Value, integer_bits: int, bits: int = 32) -> Value:
    """Q0 of exp(x) for x <= 0: a series within a quarter, times a factor for each further bit of x."""
    fraction_bits, one = bits - 1 - integer_bits, fixed(1, 0, bits)
    quarter = 1 << (fraction_bits - 2)
    within = core.sub(core.bitwise_and(x, quarter - 1), quarter)
    a = core.add(core.mul(within, 1 << integer_bits), fixed(1 / 8, 0, bits))  # the series is taken around -1/8
    a2 = times(a, a, bits)
    higher = times(core.add(halved(times(a2, a2, bits), 2), times(a2, a, bits)), fixed(1 / 3, 0, bits), bits)
    centre = fixed(math.exp(-1 / 8), 0, bits)
    rise = times(core.add(a, halved(core.add(higher, a2), 1)), centre, bits)
    result, rest = core.add(core.minimum(rise, one - centre), centre), core.sub(within, x)
    for exponent in range(-2, min(integer_bits, 5)):
        has_bit = core.greater(core.bitwise_and(rest, 1 << (fraction_bits + exponent)), 0)
        result = core.select(has_bit, times(result, fixed(math.exp(-(2.0**exponent)), 0, bits), bits), result)
    if integer_bits > 5:
        result = core.select(core.less(x, -32 << fraction_bits), _value(0), result)
    return core.select(core.equal(x, 0), _value(one), result)


def _half_of_one_plus(x: Value, bits: int) -> Value:
    return core.add(core.shift_right(x, 1), fixed(0.5, 0, bits))


def _one_over(half: Value, bits: int) -> Value:
    """Q2 of 1 / half, for Q0 from 1/2 to 1, by three rounds of Newton's method."""
    guess = core.add(times(half, fixed(-32 / 17, 2, bits), bits), fixed(48 / 17, 2, bits))
    for _ in range(3):
        error = core.sub(fixed(1, 2, bits), times(half, guess, bits))
        guess = core.add(guess, core.mul(times(guess, error, bits), 4))
    return guess


def _in_q0(x: Value, bits: int) -> Value:
    """Half of a positive Q2 number."""
    two = 1 << (bits - 2)
    return core.add(core.minimum(x, two - 1), core.minimum(x, two))


def one_over_one_plus(x: Value, bits: int = 32) -> Value:
    return _in_q0(_one_over(_half_of_one_plus(x, bits), bits), bits)


def reciprocal(x: Value) -> tuple[Value, Value]:
    """For a positive integer: the Q0 digits of 1 / x, and how many zeros stand before the first 1 of x."""
    zeros = leading_zeros(x)
    return _in_q0(_one_over(core.shift_left(x, core.sub(zeros, 1)), 32), 32), zeros


def logistic_16(x: Value, integer_bits: int) -> Value:
    above_half = one_over_one_plus(exp_of_negative(core.neg(core.abs_(x)), integer_bits, 16), 16)
    result = core.select(core.greater(x, 0), above_half, core.sub(fixed(1, 0, 16), above_half))
    return core.select(core.equal(x, 0), _value(fixed(0.5, 0, 16)), result)


def tanh_16(x: Value, integer_bits: int) -> Value:
    decay = exp_of_negative(core.neg(core.abs_(x)), integer_bits + 1, 16)
    size = core.sub(_one_over(_half_of_one_plus(decay, 16), 16), fixed(1, 2, 16))
    return core.mul(core.sign(x), doubled(size, 2, 16))


def inverse_sqrt(x: Value) -> tuple[Value, Value]:
    """The digits and the exponent of 1 / sqrt(x). An integer below 2 counts as 1."""
    small, x = core.less(x, 2), core.maximum(x, 2)
    pairs = core.sub(core.shift_right(core.sub(leading_zeros(x), 1), 1), 1)  # of bits, that put x below 2**29
    normal = core.shift_right(core.shift_left(x, core.mul(core.add(pairs, 1), 2)), 3)
    half, guess = rounding_shift(normal, _value(1)), _value(fixed(1, 3))
    for _ in range(5):
        cube = doubled(times(times(guess, guess), guess), 6)
        guess = doubled(core.sub(times(guess, fixed(1.5, 3)), times(half, cube)), 3)
    exponent = core.sub(pairs, 11)
    digits = core.shift_left(times(guess, fixed(math.sqrt(0.5))), core.maximum(exponent, 0))
    return core.select(small, _value(INT32_MAX), digits), core.minimum(exponent, 0)


def logarithm(x: Value, integer_bits: int) -> Value:
    """Q5 of log(x) for x >= 1: that of the nearest power of sqrt(2), plus a rational function of what is left."""
    sqrt_half, root = fixed(math.sqrt(0.5)), 2**0.25
    zeros, lowered_zeros = leading_zeros(x), core.sub(leading_zeros(times(x, sqrt_half)), 1)
    normal = core.shift_left(x, core.sub(zeros, 1))
    twice = core.greater_equal(lowered_zeros, zeros)
    r = core.minimum(doubled(times(normal, sqrt_half), 1), core.select(twice, _value(INT32_MAX), normal))
    quarters = core.maximum(
        core.sub(4 * integer_bits + 1, core.mul(zeros, 4)), core.sub(4 * integer_bits - 1, core.mul(lowered_zeros, 4))
    )
    offset = core.sub(r, fixed(1 / root))
    p, q = core.add(rounding_shift(offset, _value(1)), fixed(1 / root)), core.mul(offset, 2)
    q2 = times(q, q)
    above = core.add(times(q, r), times(times(q, q2), fixed(11 / 240 * root)))
    factor = core.add(core.add(q, fixed(2 / root - root)), times(q2, fixed(root / 20)))
    below = core.add(times(p, factor), times(q, fixed(root / 4)))
    whole = times(core.mul(quarters, fixed(0.25, 6)), fixed(math.log(2)))
    return doubled(core.add(whole, times(halved(above, 6), one_over_one_plus(below))), 1)
