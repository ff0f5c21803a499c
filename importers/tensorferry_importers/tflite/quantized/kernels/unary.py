"""Functions of one quantized tensor. On 8 bits each is one table, filled by the kernel's own arithmetic."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tensorferry import ops as core
from tensorferry.ir import Array, Value
from tensorferry.ir.types import i8, i16, i32, u8
from tensorferry.ops.fixed_point import table
from tensorferry.rewrite.translator import source_op
from tensorferry_importers.tflite.quantized import fixed_math, fused
from tensorferry_importers.tflite.quantized.lookup import all_values, interpolated, pointwise, sampled
from tensorferry_importers.tflite.quantized.multipliers import encoded, joined, multiplier, saturated, scaled
from tensorferry_importers.tflite.quantized.table import kernels
from tensorferry_importers.tflite.quantized.tensors import Encoded, Encoding, nearest, output
from tensorferry_importers.tflite.quantized.walk import report_inexact

_RANGES = {"RELU": (0, math.inf), "RELU6": (0, 6), "RELU_N1_TO_1": (-1, 1), "RELU_0_TO_1": (0, 1)}


@kernels(*(f"tfl.{kind}" for kind in _RANGES))
def relu(x: Encoded) -> Value:
    result = output()
    steps = x.value if x.same_steps(result) else encoded(x, x.scale / result.scale, result)
    return result.limited(steps, *_RANGES[source_op().kind])


@kernels("tfl.LEAKY_RELU")
def leaky_relu(x: Encoded, *, alpha: float) -> Value:
    result = output()

    def kernel(x: Encoded) -> Value:
        slope, plain = multiplier(x.scale * abs(alpha) / result.scale), multiplier(x.scale / result.scale)
        if 0 <= alpha <= 0.999 and x.element is i16 and not x.zero_point:  # then it is max(alpha * x, x)
            lines = (
                scaled(fused.product(x.value, 1), by, i16, result.zero_point, reach=1 << 15) for by in (slope, plain)
            )
            return core.maximum(*lines)
        below, above = x.halves()
        if alpha < 0:
            falling = saturated(core.neg(scaled(below, slope)), result.element, result.zero_point)
        else:
            falling = scaled(below, slope, result.element, result.zero_point)
        return joined(falling, encoded(above, x.scale / result.scale, result), result)

    return pointwise(x, kernel)


@kernels("tfl.ABS")
def abs_(x: Encoded) -> Value:
    result = output()
    return encoded(core.abs_(x.centred()), x.scale / result.scale, result, reach=1 << x.element.bits)


@kernels("tfl.HARD_SWISH")
def hard_swish(x: Encoded) -> Value:
    """In 16-bit fixed point: x in the steps of the result, times a gate that rises from -3 to 3."""
    x.expect(i8, u8)
    result, fine = output(), np.float32(x.scale) / 128
    ratios = (fine / np.float32(result.scale), fine / np.float32(3 / 32768))
    (digits, shift), (gate_digits, gate_shift) = (multiplier(r).in_15_bits().only() for r in ratios)

    def kernel(x: Encoded) -> Value:
        wide = x.centred(7)
        if gate_shift < 15:
            gate = fixed_math.doubled(
                fixed_math.times(fixed_math.doubled(wide, 14 - gate_shift, 16), gate_digits, 16), 1, 16
            )
        else:
            gate = fixed_math.halved(fixed_math.times(wide, gate_digits, 16), min(gate_shift - 15, 31))
        product = core.mul(core.shift_right(core.add(gate, 1 << 15), 1), fixed_math.times(wide, digits, 16))
        steps = fixed_math.halved(core.div(product, 1 << 15), min(max(shift - 15, 0), 31))
        return saturated(steps, i8, result.zero_point)

    return pointwise(x, kernel)


def _single(function: Callable[[Array], Any], x: Array) -> Array:
    """A function of C's maths library on float32, correctly rounded."""
    return np.asarray(function(x.astype(np.float64)), np.float32)


def _reals(each: Encoding, steps: Array | tuple[int, int] | int) -> Array:
    reals: Array = np.float32(each.scale) * (np.asarray(steps, np.float32) - each.zero_point)
    return reals


def _by_table(x: Encoded, function: Callable[[Array], Array]) -> Value:
    """LiteRT's LUTPopulate: every value of a float32 function for 8 bits, and samples of it for 16."""
    x.expect(i8, u8, i16)
    result = output()
    with np.errstate(all="ignore"):
        if x.element is i16:
            samples = sampled(function, _reals(x, i16.bounds), _reals(result, i16.bounds))
            return interpolated(x.value, samples)
        steps = nearest(function(_reals(x, all_values(i8))) * (1 / np.float32(result.scale))) + result.zero_point
    return table(x.value, core.const(np.clip(steps, *i8.bounds), i8))


@kernels("tfl.EXP")
def exp(x: Encoded) -> Value:
    return _by_table(x, partial(_single, np.exp))


@kernels("tfl.LOG")
def log(x: Encoded) -> Value:
    least = _reals(output(), x.element.bounds[0])
    return _by_table(x, lambda reals: np.where(reals > 0, _single(np.log, reals), least))


@kernels("tfl.ELU")
def elu(x: Encoded) -> Value:
    x.expect(i8)
    return _by_table(x, lambda reals: np.where(reals < 0, _single(np.expm1, reals), reals))


@kernels("tfl.GELU", limits="an int16 result may be one step off")
def gelu(x: Encoded, *, approximate: bool) -> Value:
    def function(x: Array) -> Any:
        if approximate:
            return 0.5 * x * (1 + _single(np.tanh, math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))
        return 0.5 * x * _single(np.frompyfunc(math.erfc, 1, 1), x * -math.sqrt(0.5))

    if x.element is i16:
        report_inexact("its table has the last bits of the C library's erfc or tanh, which differ between machines")
    return _by_table(x, function)


@kernels("tfl.SQRT")
def sqrt(x: Encoded) -> Value:
    """LiteRT stops at a negative input, which here counts as zero."""
    x.expect(i8, i16)
    result, low = output(), x.element.bounds[0]
    roots = np.sqrt(np.maximum(_reals(x, all_values(x.element)), 0))
    steps = np.trunc(roots / np.float32(result.scale)) + result.zero_point
    entries = core.const(np.clip(steps, *x.element.bounds), x.element)
    if x.element is i8:
        return table(x.value, entries)
    return core.gather(entries, core.sub(core.cast(x.value, to=i32), low), axis=0)


@kernels("tfl.RSQRT")
def rsqrt(x: Encoded) -> Value:
    """LiteRT stops at a negative input, which here counts as zero."""
    x.expect(i8, i16)
    result = output()
    if x.element is i16:
        return _by_table(x, lambda reals: np.where(reals > 0, 1 / np.sqrt(reals), _reals(result, i16.bounds[1])))

    def kernel(x: Encoded) -> Value:
        digits, exponent = fixed_math.inverse_sqrt(x.centred())
        roots = fixed_math.multiplied(core.scalar(1, i32), digits, core.add(exponent, 20))
        real = 2.0**-20 / float(np.sqrt(np.float32(x.scale)) * np.float32(result.scale))
        return core.select(core.greater(x.centred(), 0), encoded(roots, real, result), core.scalar(127, i8))

    return pointwise(x, kernel)


def _sigmoid_samples() -> Array:
    """sigmoid(i / 24) in 16 bits. Each is moved by half the error at the midpoint to the next, but for the last."""
    exact = 65536 / (1 + np.exp(np.arange(512) / -48))
    samples = exact[:-2:2] + (exact[1:-2:2] - (exact[:-2:2] + exact[2::2]) / 2) / 2
    return np.append(np.rint(samples), 65535).astype(np.int32)


def _sigmoid_16(x: Encoded, exponents: tuple[int, ...], bits: int, last: int) -> Value:
    """The sigmoid of an int16, less a half, with 16 + `bits` bits. From the last sample on, it is `last` << `bits`.

    Scales that are 2 to one of the `exponents` need no rounding to the steps of the table.
    """
    digits, shift = x.scale * 4096 * 3, 0
    if (exponent := x.binary_exponent) is not None and exponent in exponents:
        digits = 3 << (exponent + 12)
    else:
        while digits <= 32767 / 2 and shift <= 30:
            digits, shift = digits * 2, shift + 1
    factor = min(int(digits), 65535)
    fine = fused.product(x.value, factor) if factor <= 32767 else core.mul(fused.widened(x.value), factor)
    fine = fused.narrowed(fine, i32, shift) if shift else fine
    # The curve is made of straight pieces. Two tables hold the slope of each piece and its value at 0. They are read
    # only at their samples, so nothing is interpolated.
    samples = _sigmoid_samples() - 32768
    slopes = np.append(np.diff(samples), 0)
    heights = np.append(samples[:-1], last) - slopes * np.arange(256)
    piece = fused.narrowed(core.sub(fine, 1 << bits - 1), shift=bits)
    # The index is computed twice, since an NPU fuses a table only into an op that nothing else reads.
    place, again = fused.narrowed(fused.product(piece, 128)), fused.narrowed(fused.product(piece, 256), shift=1)
    slope = interpolated(place, np.concatenate([slopes[::-1], slopes, slopes[-1:]]))
    height = interpolated(again, np.concatenate([-heights[::-1], heights, heights[-1:]]))
    return core.add(fused.product(height, 1 << bits), core.mul(fused.product(slope, 1), fine))


@kernels("tfl.LOGISTIC")
def logistic(x: Encoded) -> Value:
    if x.element is not i16:
        return _by_table(x, lambda reals: 1 / (1 + _single(np.exp, -reals)))
    above_half = fused.narrowed(_sigmoid_16(x, (-12,), 9, 32766), shift=10, ties_away=True)
    return core.clamp(fused.narrowed(fused.weighed(above_half, 1, 16384, 1)), low=1)


@kernels("tfl.TANH")
def tanh(x: Encoded) -> Value:
    if x.element is not i16:
        return _by_table(x, partial(_single, np.tanh))
    return fused.narrowed(_sigmoid_16(x, (-12, -11), 8, 32767), shift=8, ties_away=True)
