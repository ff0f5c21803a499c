"""Convolutions, matrix products and the average pool. Each stays one such op, which is what accelerators run fast."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from tensorferry import ops as core
from tensorferry.errors import Invalid, Unsupported
from tensorferry.ir import Array, Value
from tensorferry.ir.types import i4, i8, i16, i32, i48, u8
from tensorferry.ops.fixed_point import rescale, rounding_shift
from tensorferry.ops.products import transposed
from tensorferry.rewrite.translator import chosen_npu, source_op
from tensorferry_importers.tflite.quantized import fixed_math
from tensorferry_importers.tflite.quantized.multipliers import (
    Multiplier,
    encoded,
    multiplier,
    reach_of_sums,
    scaled,
)
from tensorferry_importers.tflite.quantized.table import kernels, lowered
from tensorferry_importers.tflite.quantized.tensors import UNSIGNED_SHIFT, Encoded, Encoding, moved, output
from tensorferry_importers.tflite.quantized.walk import activated_steps, report_inexact

_WIDE_BIAS = "an int64 bias must be a constant that fits in 48 bits"


def _wide_bias(bias: Encoded) -> Value:
    array, (low, high) = core.constant(bias.value, "the bias of an int16 layer"), i48.bounds
    if array.size and not low <= array.min() <= array.max() <= high:
        raise Unsupported("its bias does not fit in 48 bits")
    return core.const(array, i48)


def _may_wrap(weights: Value, bias: Value, zero_point: int) -> bool:
    """Old converters saturate the bias of a channel whose weights are all but zero, and its sums may then wrap."""
    offsets, array = bias.constant, weights.constant
    if offsets is None or (reach_of_sums(weights, bias) or 0) <= i32.bounds[1]:
        return False
    if array is None:
        return True
    rows = (
        array.reshape(-1, offsets.size).T if source_op().kind.startswith("DEPTH") else array.reshape(offsets.size, -1)
    )
    sizes = np.abs(rows.astype(np.int16) - zero_point).sum(1, np.int64)
    return bool((np.abs(offsets.reshape(-1), dtype=np.int64) + 255 * sizes > i32.bounds[1]).any())


def _sums(operands: Sequence[Value], bias: Encoded | None, x: Encoded, zero_points: tuple[int, int]) -> Value:
    """The op's ordinary lowering on integers. Its weights are the second operand."""
    multiply: Callable[..., Value] = partial(lowered, *operands, zero_points=zero_points)
    if bias is None or x.element is i16:
        return multiply(bias and _wide_bias(bias))
    bias.expect(i32)
    if _may_wrap(operands[1], bias.value, zero_points[1]):
        return fixed_math.wrapping(core.add, multiply(None), core.reshape(bias.value, (-1,)))
    return multiply(bias.value)


def _zero_points(x: Encoded, weights: Encoded, has_weights_offset: bool) -> tuple[int, int]:
    x.expect(i8, u8, i16)
    if x.element is i16 and x.zero_point:
        raise Unsupported("its int16 input has a zero point")
    return x.zero_point, weights.zero_point if has_weights_offset else 0


def _real_multipliers(x: Encoded, weights: Encoded, channel_axis: int) -> Array:
    if weights.axis not in (None, channel_axis):
        raise Invalid(f"its weights are quantized along axis {weights.axis}, which is not that of its outputs")
    return x.scale * weights.scales / output().scale


def _reach(weights: Encoded, bias: Encoded | None, channel_axis: int) -> Array:
    """A bound on the size of each channel's sums, for int16 inputs."""
    array = weights.value.constant
    array = np.full(weights.value.static_shape, 128) if array is None else np.abs(array, dtype=np.int16)
    totals: Array = array.sum(tuple(axis for axis in range(array.ndim) if axis != channel_axis), np.int64) << 15
    return totals + np.abs(core.constant(bias.value).reshape(-1), dtype=np.int64) if bias else totals


def _narrowed(sums: Value) -> Value:
    return rescale(sums, multipliers=(1 << 14,), shifts=(14,), to=i32)


def _from_48_bits(sums: Value, real: float | Array, result: Encoding, *, fits_32_bits: bool) -> Value:
    """LiteRT rounds a 64-bit sum once, with a shorter multiplier."""
    by = multiplier(real).in_15_bits()
    if fits_32_bits and not chosen_npu():  # the result is the same, and IREE gets a negative bias wrong in 48 bits
        sums, by = _narrowed(sums), Multiplier(by.digits << 16, by.shifts + 16)
    return scaled(sums, by, result.element, result.zero_point, double_round=False)


def _convolution(x: Encoded, weights: Encoded, bias: Encoded | None, *leading: Value, channel_axis: int = 0) -> Value:
    weights.expect(i4, i8, u8)
    operands = (*leading, weights.value, x.value) if leading else (x.value, weights.value)
    sums = _sums(operands, bias, x, _zero_points(x, weights, weights.type.element is u8))
    real = _real_multipliers(x, weights, channel_axis)
    if x.element is not i16:
        return encoded(sums, real, output(), reach=reach_of_sums(weights.value, bias.value if bias else None))
    if bias.element is i32 if bias else source_op().attrs.get("quantized_bias_type") is i32:
        return encoded(_narrowed(sums), real, output())
    return _from_48_bits(sums, real, output(), fits_32_bits=_reach(weights, bias, channel_axis).max() < 1 << 31)


@kernels("tfl.CONV_2D", limits=_WIDE_BIAS)
def conv_2d(x: Encoded, weights: Encoded, bias: Encoded | None = None, **options: object) -> Value:
    return _convolution(x, weights, bias)


@kernels("tfl.DEPTHWISE_CONV_2D", limits=_WIDE_BIAS)
def depthwise_conv_2d(x: Encoded, weights: Encoded, bias: Encoded | None = None, **options: object) -> Value:
    return _convolution(x, weights, bias, channel_axis=3)


@kernels("tfl.TRANSPOSE_CONV", limits=_WIDE_BIAS)
def transpose_conv(
    shape: Encoded, weights: Encoded, x: Encoded, bias: Encoded | None = None, **options: object
) -> Value:
    return _convolution(x, weights, bias, shape.value)


def _partial_sums(x: Value, weights: Encoded) -> Iterator[Value]:
    """Products over so few of the int16 inputs that each fits in an int32, with room for rounding."""
    inputs = int(weights.value.shape[1])
    array, rows = weights.value.constant, core.reshape(x, (-1, inputs))
    zero_point = weights.zero_point if weights.axis is None else 0
    sizes = np.full((1, inputs), 255) if array is None else np.abs(array.astype(np.int16) - zero_point)
    for count in range(1, inputs + 1):
        starts = np.arange(0, inputs, length := -(-inputs // (16 * count)) * 16)
        if np.add.reduceat(sizes, starts, axis=1, dtype=np.int32).max() < 65000:
            break
    for start in starts.tolist():
        factors = (core.narrow(each, 1, start, min(length, inputs - start)) for each in (rows, weights.value))
        yield _narrowed(core.dense(next(factors), next(factors), zero_points=(0, zero_point)))


def _in_32_bits(sums: Value, x: Encoded, weights: Encoded, bias: Encoded | None, real: Array) -> tuple[Value, Array]:
    """The 48-bit sums of a fully connected layer as int32, and the multipliers that then apply.

    TOSA cannot saturate a long sum. So it is taken in parts, whose high and low bits are summed separately. The high
    sum is clamped to the range outside which the result saturates anyway, and then the two fit in one int32.
    """
    dropped = np.maximum(np.frexp(_reach(weights, bias, 0) * 1.001)[1] - 31, 0)
    if not dropped.any():
        return _narrowed(sums), real
    offsets = core.constant(bias.value).reshape(-1).astype(np.int64) if bias else np.zeros(1, np.int64)
    counts, first, last = (core.const(each, i32) for each in (dropped, offsets >> dropped, offsets % (1 << dropped)))
    for part in _partial_sums(x.value, weights):
        own = rounding_shift(part, counts)
        first, last = core.add(first, own), core.add(last, core.sub(part, core.shift_left(own, counts)))
    restored = np.where((dropped < 16) & (real > 2.0**-14), dropped, 0)
    if (restored < dropped).any():
        report_inexact("its sums pass 32 bits where its result does not saturate, so their last bits are dropped")
        last = rounding_shift(last, core.const(dropped - restored, i32))
    bound = np.where(restored > 0, 1 << 30 >> restored, i32.bounds[1])
    first = core.minimum(core.maximum(first, core.const(-bound, i32)), core.const(bound, i32))
    total = core.add(core.shift_left(first, core.const(restored, i32)), last)
    return core.reshape(total, sums.shape), real * 2.0 ** (dropped - restored)


def _shuffled(x: Encoded, weights: Encoded, bias: Encoded | None) -> list[Value]:
    """TOCO stores these weights as int8, in blocks of 4 by 16. The op's second result is only a workspace."""
    x.expect(u8)
    outputs, inputs = weights.value.shape
    blocks = core.reshape(core.bitwise_xor(weights.value, UNSIGNED_SHIFT), (outputs // 4, inputs // 16, 4, 16))
    rows = core.reshape(core.transpose(blocks, order=(0, 2, 1, 3)), (outputs, inputs))
    sums = core.dense(core.reshape(x.value, (-1, inputs)), rows, bias.value if bias else None, zero_points=(0, 0))
    steps = scaled(sums, multiplier(_real_multipliers(x, weights, 0)), i16)
    return [activated_steps(source_op(), steps, output()), x.value]


@kernels("tfl.FULLY_CONNECTED", limits=f"for rare scales, an int16 result may be one step off; {_WIDE_BIAS}")
def fully_connected(
    x: Encoded, weights: Encoded, bias: Encoded | None = None, **options: object
) -> Value | list[Value]:
    """LiteRT scales the sums in float64. For sparse or int16 weights it uses fixed point, as in a convolution."""
    from tensorferry_importers.tflite.quantized.rounding import rounded

    if options["weights_format"] != "DEFAULT":
        return _shuffled(x, weights, bias)
    sums = _sums((x.value, weights.value), bias, x, _zero_points(x, weights, weights.axis is None))
    real, result = _real_multipliers(x, weights, 0), output()
    if (weights_op := source_op().operands[1].op) and weights_op.attrs.get("stored_sparse"):
        return encoded(sums, real, result)
    if weights.element is i16:
        return _from_48_bits(sums, real, result, fits_32_bits=False)
    if x.element is i16:
        return rounded(*_in_32_bits(sums, x, weights, bias, real), result)
    return rounded(sums, real, result, reach_of_sums(weights.value, bias.value if bias else None))


@kernels("tfl.BATCH_MATMUL")
def batch_matmul(a: Encoded, b: Encoded, *, adj_x: bool, adj_y: bool) -> Value:
    """For an int32 result, LiteRT ignores scales and zero points."""
    result, right = output(), core.cast(b.value, to=a.element)
    factors = transposed(a.value) if adj_x else a.value, transposed(right) if adj_y else right
    if result.element is i32:
        a.expect(i8)
        return core.matmul(*factors, zero_points=(0, 0))
    sums = core.matmul(*factors, zero_points=_zero_points(a, b, True))
    real = a.scale * b.scale / result.scale
    return _from_48_bits(sums, real, result, fits_32_bits=False) if a.element is i16 else encoded(sums, real, result)


@kernels("tfl.AVERAGE_POOL_2D")
def average_pool_2d(x: Encoded, **options: object) -> Any:
    """It averages the stored integers with ties away from zero, so the sign of those matters."""
    if not x.shift:
        return lowered(x.value)
    return moved(lowered(moved(x.value, UNSIGNED_SHIFT, 0, i16)), 0, UNSIGNED_SHIFT, i8)
