"""Convolutions, matrix products and the average pool. Each stays one such op, which is what accelerators run fast."""

from __future__ import annotations

from typing import Any

import numpy as np

from tensorferry import ops as core
from tensorferry.errors import Invalid, Unsupported
from tensorferry.ir import Array, Value
from tensorferry.ir.types import i8, i16, i32, i48, i64, u8
from tensorferry.ops.fixed_point import rescale
from tensorferry.passes.quantized.multipliers import Multiplier, encoded, multiplier, saturated, scaled
from tensorferry.passes.quantized.table import kernels, lowered
from tensorferry.passes.quantized.tensors import UNSIGNED_SHIFT, Encoding, Tensor, output
from tensorferry.passes.quantized.walk import report_inexact
from tensorferry.rewrite.translator import source_op

_WIDE_BIAS = "an int64 bias must be a constant that fits in 48 bits"


def _bias(bias: Tensor | None, x: Tensor) -> Value | None:
    if bias is None:
        return None
    if x.element is not i16:
        bias.expect(i32)
        return bias.value
    array, (low, high) = core.constant(bias.value, "the bias of an int16 layer"), i48.bounds
    if array.size and not low <= array.min() <= array.max() <= high:
        raise Unsupported("its bias does not fit in 48 bits")
    return core.const(array, i48)


def _zero_points(x: Tensor, weights: Tensor, has_weights_offset: bool) -> tuple[int, int]:
    x.expect(i8, u8, i16)
    if x.element is i16 and x.zero_point:
        raise Unsupported("its int16 input has a zero point")
    return x.zero_point, weights.zero_point if has_weights_offset else 0


def _real_multipliers(x: Tensor, weights: Tensor, channel_axis: int) -> Array:
    if weights.axis not in (None, channel_axis):
        raise Invalid(f"its weights are quantized along axis {weights.axis}, which is not that of its outputs")
    return x.scale * weights.scales / output().scale


def _reach(weights: Tensor, bias: Tensor | None, channel_axis: int) -> Array:
    """A bound on the size of each channel's sums, for int16 inputs."""
    array = weights.value.constant
    array = np.full(weights.value.static_shape, 128) if array is None else np.abs(array, dtype=np.int16)
    totals: Array = array.sum(tuple(axis for axis in range(array.ndim) if axis != channel_axis), np.int64) << 15
    return totals + np.abs(core.constant(bias.value).reshape(-1), dtype=np.int64) if bias else totals


def _narrowed(sums: Value, dropped_bits: Any = 0) -> Value:
    shifts = tuple(np.atleast_1d(14 + dropped_bits).tolist())
    return rescale(sums, multipliers=(1 << 14,) * len(shifts), shifts=shifts, to=i32)


def _from_48_bits(sums: Value, real: Any, result: Encoding, *, fits_32_bits: bool) -> Value:
    """LiteRT rounds a 64-bit sum once, with a shorter multiplier."""
    by = multiplier(real).in_15_bits()
    if fits_32_bits:  # going through int32 is the same, and the only form in which IREE gets a negative bias right
        sums, by = _narrowed(sums), Multiplier(by.digits << 16, by.shifts + 16)
    return scaled(sums, by, result.element, result.zero_point, double_round=False)


def _convolution(x: Tensor, weights: Tensor, bias: Tensor | None, *leading: Value, channel_axis: int = 0) -> Value:
    operands = (*leading, weights.value, x.value) if leading else (x.value, weights.value)
    sums = lowered(*operands, _bias(bias, x), zero_points=_zero_points(x, weights, weights.type.element is u8))
    real = _real_multipliers(x, weights, channel_axis)
    if x.element is not i16:
        return encoded(sums, real, output())
    if bias.element is i32 if bias else source_op().attrs.get("quantized_bias_type") is i32:
        return encoded(_narrowed(sums), real, output())
    return _from_48_bits(sums, real, output(), fits_32_bits=_reach(weights, bias, channel_axis).max() < 1 << 31)


@kernels("tfl.CONV_2D", limits=_WIDE_BIAS)
def conv_2d(x: Tensor, weights: Tensor, bias: Tensor | None = None, **options: Any) -> Value:
    return _convolution(x, weights, bias)


@kernels("tfl.DEPTHWISE_CONV_2D", limits=_WIDE_BIAS)
def depthwise_conv_2d(x: Tensor, weights: Tensor, bias: Tensor | None = None, **options: Any) -> Value:
    return _convolution(x, weights, bias, channel_axis=3)


@kernels("tfl.TRANSPOSE_CONV", limits=_WIDE_BIAS)
def transpose_conv(shape: Tensor, weights: Tensor, x: Tensor, bias: Tensor | None = None, **options: Any) -> Value:
    return _convolution(x, weights, bias, shape.value)


@kernels("tfl.FULLY_CONNECTED", limits=f"an int16 result may be one step off, rarely; {_WIDE_BIAS}")
def fully_connected(x: Tensor, weights: Tensor, bias: Tensor | None = None, **options: Any) -> Value:
    """Unlike the convolutions, it multiplies by the real number, in float64. Its kernel for sparse weights does not."""
    from tensorferry.passes.quantized.rounding import rounded_to_8_bits, rounded_to_16_bits

    sums = lowered(x.value, weights.value, _bias(bias, x), zero_points=_zero_points(x, weights, weights.axis is None))
    real, result = _real_multipliers(x, weights, 0), output()
    if (weights_op := source_op().operands[1].op) and weights_op.attrs.get("stored_sparse"):
        return encoded(sums, real, result)
    if x.element is i16:
        dropped_bits = np.maximum(np.frexp(_reach(weights, bias, 0) * 1.001)[1] - 31, 0)
        sums, real = _narrowed(sums, dropped_bits), real * 2.0**dropped_bits
    if result.element is i8:
        return rounded_to_8_bits(sums, real, result.zero_point)
    report_inexact("it rounds a float64 product to 16 bits, and int32 arithmetic cannot follow that at every tie")
    return saturated(rounded_to_16_bits(sums, real), result.element, result.zero_point)


def _transposed(x: Value, adjoint: bool) -> Value:
    return core.move_axis(x, -1, -2) if adjoint else x


@kernels("tfl.BATCH_MATMUL")
def batch_matmul(a: Tensor, b: Tensor, *, adj_x: bool, adj_y: bool) -> Value:
    result, right = output(), core.cast(b.value, to=a.element)
    zero_points = _zero_points(a, b, True)
    sums = core.matmul(_transposed(a.value, adj_x), _transposed(right, adj_y), zero_points=zero_points)
    if result.element in (i32, i64):
        return sums
    real = a.scale * b.scale / result.scale
    return _from_48_bits(sums, real, result, fits_32_bits=False) if a.element is i16 else encoded(sums, real, result)


@kernels("tfl.AVERAGE_POOL_2D")
def average_pool_2d(x: Tensor, **options: Any) -> Any:
    """It averages the stored integers with ties away from zero, so the sign of those matters."""
    if not x.shift:
        return lowered(x.value)
    unshifted = rescale(x.value, multipliers=(1 << 30,), shifts=(30,), zero_points=(UNSIGNED_SHIFT, 0), to=i16)
    return saturated(lowered(unshifted), i8, UNSIGNED_SHIFT)
