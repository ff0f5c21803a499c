"""SOFTMAX and LOG_SOFTMAX in fixed point. The scale of the result is given by its type, whatever the file says."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from tensorferry import ops as core
from tensorferry.errors import Invalid
from tensorferry.ir import Array, Value
from tensorferry.ir.types import i8, i16, i32, u8
from tensorferry.ops.fixed_point import leading_zeros, rounding_shift, table
from tensorferry_importers.tflite.quantized import fixed_math, fused
from tensorferry_importers.tflite.quantized.lookup import interpolated, sampled, tabulated
from tensorferry_importers.tflite.quantized.multipliers import multiplier, saturated, scaled
from tensorferry_importers.tflite.quantized.table import kernels
from tensorferry_importers.tflite.quantized.tensors import Encoded, output
from tensorferry_importers.tflite.quantized.walk import report_fault

_GAP_BITS, _SUM_BITS = 5, 12  # integer bits of a gap to the greatest entry, and of the sum of the exponentials


def _greatest(x: Encoded) -> Value:
    return fused.widened(core.reduce_max(x.value, axes=(x.value.rank - 1,), keep=True))


def _gaps(x: Encoded) -> Value:
    """How many steps each entry lies below the greatest of its row, as an index for a table."""
    return fused.narrowed(core.sub(_greatest(x), fused.widened(x.value)), i8, zero_point=-128)


def _gap_table(scale: float, function: Callable[[Value], Value], beyond: int) -> Array:
    """A function of minus each of the 256 gaps, which it gets in Q5. `beyond` is for those that Q5 does not hold."""
    real = min(scale * (1 << (31 - _GAP_BITS)), fixed_math.INT32_MAX)
    if not real > 1:
        raise Invalid("its input's scale, times beta, is too small for LiteRT's kernel")
    exponent, digits = math.frexp(real)[1], multiplier(real).only()[0]
    gaps = np.arange(min((31 << (31 - _GAP_BITS)) >> exponent, 255) + 1)
    near = tabulated(lambda x: function(fixed_math.times(x, digits)), (-gaps << exponent).astype(np.int32))
    return np.append(near, np.full(256 - len(near), beyond, np.int32))


def _exponentials(gaps: Value, scale: float) -> tuple[Value, Value]:
    """Each in Q0, and the sum of each row in Q12."""
    entries = _gap_table(scale, lambda x: fixed_math.exp_of_negative(x, _GAP_BITS), 0)
    exponentials = table(gaps, core.const(entries))
    return exponentials, fixed_math.row_sums(rounding_shift(exponentials, core.scalar(_SUM_BITS, i32)))


def _softmax_16(x: Encoded, beta: float) -> Value:
    """Both the exponential and the reciprocal are interpolated."""
    shares = np.array([-32768, 32767]) * (2 / 65535)
    exp = sampled(np.exp, np.array([-65535, 0]) * (10 / 65535), shares)
    inverse = sampled(lambda x: 1 / (1 + x), np.array([0, 65535]) * (1 / 65535), shares)
    real = float(np.float32(x.scale) * np.float32(beta)) / (10 / 65535)
    if real >= 1 << 15:
        report_fault("for int16 entries that lie far apart, such as masked ones, because their distance overflows")
    below = scaled(core.sub(fused.widened(x.value), _greatest(x)), multiplier(real), reach=65535)
    exponentials = interpolated(saturated(core.add(below, 32767), i16), exp)
    sums = fixed_math.row_sums(fused.widened(exponentials))
    zeros = leading_zeros(sums)
    normal = rounding_shift(core.shift_left(sums, core.sub(zeros, 1)), core.scalar(14, i32))
    reciprocals = interpolated(saturated(core.sub(normal, 3 << 15), i16), inverse)
    return saturated(rounding_shift(fused.product(exponentials, reciprocals), core.sub(31, zeros)), i16)


@kernels("tfl.SOFTMAX")
def softmax(x: Encoded, *, beta: float) -> Value:
    if x.element is i16:
        return _softmax_16(x, beta)
    x.expect(i8, u8)
    element = output().element
    exponentials, sums = _exponentials(_gaps(x), x.scale * beta)
    inverse, zeros = fixed_math.reciprocal(sums)
    shift, length = core.sub(_SUM_BITS + 31 - element.bits, zeros), x.value.shape[-1]
    if not isinstance(length, int) or length >> element.bits + 1:  # a shift past 31 leaves nothing
        inverse, shift = core.mul(inverse, core.clamp(core.sub(32, shift), low=0, high=1)), core.minimum(shift, 31)
    steps = rounding_shift(fixed_math.times(exponentials, inverse), shift)
    return saturated(steps, element, element.bounds[0])


@kernels("tfl.LOG_SOFTMAX")
def log_softmax(x: Encoded) -> Value:
    x.expect(i8, u8)
    gaps, least = _gaps(x), -16 << (31 - _GAP_BITS)  # from there on, the result is the least of its type
    below = table(gaps, core.const(np.maximum(_gap_table(x.scale, lambda x: x, least), least)))
    logarithms = fixed_math.logarithm(_exponentials(gaps, x.scale)[1], _SUM_BITS)
    return saturated(fixed_math.halved(core.sub(below, logarithms), 31 - _GAP_BITS - 4), i8, 127)
