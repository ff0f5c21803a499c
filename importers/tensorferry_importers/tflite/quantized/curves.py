"""The logistic function and tanh of LiteRT's LSTMs, from int16 to int16 in Q0.

Their last bits are rounding noise, which no interpolation follows. So they are a table of all 65,536 values, or, for
an NPU, which has no such table or a slow one, the arithmetic of `fixed_math` in ops on int16.
"""

from __future__ import annotations

import math
from functools import cache

import numpy as np

from tensorferry import ops as core
from tensorferry.ir import Array, Value
from tensorferry.ir.types import i16, i32
from tensorferry.npus import Npu
from tensorferry.rewrite.translator import chosen_npu
from tensorferry_importers.tflite.quantized import fixed_math
from tensorferry_importers.tflite.quantized.fused import narrowed, product, weighed
from tensorferry_importers.tflite.quantized.lookup import all_values, interpolated, tabulated


@cache
def table_of(is_tanh: bool, integer_bits: int) -> Array:
    function = fixed_math.tanh_16 if is_tanh else fixed_math.logistic_16
    return tabulated(lambda x: function(x, integer_bits), all_values(i16).astype(np.int32)).astype(np.int16)


def activated(x: Value, *, is_tanh: bool, integer_bits: int = 3) -> Value:
    if npu := chosen_npu():
        return computed(x, is_tanh, integer_bits, npu)
    return core.gather(core.const(table_of(is_tanh, integer_bits)), core.add(core.cast(x, to=i32), 32768), axis=0)


def _fixed(real: float, integer_bits: int = 0) -> int:
    return fixed_math.fixed(real, integer_bits, 16)


def _times(x: Value, y: Value | int) -> Value:
    return narrowed(product(x, y), shift=15)


def _minus_exp_within_a_quarter(x: Value, fraction_bits: int) -> Value:
    """-exp of the low bits of the int32 `x`, which stand for -1/4 to 0. A left shift drops the higher bits."""
    if fraction_bits <= 11:  # few enough values for one table, which all such ops share
        return interpolated(narrowed(core.shift_left(x, 34 - fraction_bits), shift=16), _quarter_samples())
    eighth, centre = 1 << (fraction_bits - 3), _fixed(math.exp(-1 / 8))
    a = narrowed(core.shift_left(core.add(x, eighth), 34 - fraction_bits), shift=19)
    a2 = _times(a, a)
    higher = _times(narrowed(weighed(_times(a2, a2), 1, _times(a2, a), 4), shift=2), _fixed(1 / 3))
    series = narrowed(weighed(narrowed(weighed(higher, 1, a2, 1)), 1, a, 2), shift=1)
    return core.clamp(narrowed(weighed(series, -centre, -32768, centre), shift=15), low=-_fixed(1))


@cache
def _quarter_samples() -> Array:
    return tabulated(lambda x: _minus_exp_within_a_quarter(x, 12), np.arange(-512, 513, 2, dtype=np.int32)).astype(
        np.int32
    )


def _exp_of_negative(x: Value, integer_bits: int, npu: Npu) -> tuple[Value, int]:
    """sign * exp(x) for a negative int32 `x`, and that sign.

    Each higher bit of `x` that is 0 contributes a factor. The bit is shifted into the sign and saturated, which gives
    either that factor or 1. An int16 in Q0 holds -1 but not 1, so the factors are negated, and each flips the sign.
    Negative products round ties the other way, but no such tie changes the result.
    """
    fraction_bits, sign = 15 - integer_bits, -1
    result = _minus_exp_within_a_quarter(x, fraction_bits)
    for exponent in range(-2, integer_bits):
        bit, factor = core.shift_left(x, 31 - fraction_bits - exponent), -_fixed(math.exp(-(2.0**exponent)))
        if npu.scales_sums:
            chosen = narrowed(core.minimum(bit, factor))
        else:
            chosen = core.clamp(narrowed(bit, shift=1), high=factor)
        result, sign = _times(result, chosen), -sign
    return result, sign


def computed(x: Value, is_tanh: bool, integer_bits: int, npu: Npu) -> Value:
    minus = core.clamp(narrowed(product(x, -1)), low=-1, high=1)  # the opposite of its sign
    decay, sign = _exp_of_negative(product(x, minus), integer_bits + is_tanh, npu)
    half = narrowed(weighed(decay, sign, _fixed(1), 1), shift=1)
    start = _fixed(48 / 17, 2) * 4 // 3, 3 << 13  # two int16 whose product is that number, shifted by 15
    guess = narrowed(weighed(half, _fixed(-32 / 17, 2), *start), shift=15)
    for _ in range(3):
        error = narrowed(weighed(_times(half, guess), -1, _fixed(1, 2), 1))
        guess = narrowed(weighed(guess, 1, _times(guess, error), 4))
    if is_tanh:
        return narrowed(product(core.clamp(narrowed(weighed(guess, -4, _fixed(1, 2), 4)), low=-_fixed(1)), minus))
    size = narrowed(weighed(guess, 4, _fixed(1), -1))  # twice the distance from a half
    return narrowed(weighed(narrowed(product(size, minus)), -1, _fixed(1), 1), shift=1)
