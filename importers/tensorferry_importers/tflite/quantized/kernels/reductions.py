"""Sums, means, products and norms of quantized tensors."""

from __future__ import annotations

import numpy as np

from tensorferry import ops as core
from tensorferry.errors import Unsupported
from tensorferry.ir import Size, Value
from tensorferry.ir.sizes import product
from tensorferry.ir.types import i8, i32, i64, u8
from tensorferry.ops.fixed_point import leading_zeros, mul_shift
from tensorferry_importers.shared.reductions import reduced_axes
from tensorferry_importers.tflite.quantized import fixed_math
from tensorferry_importers.tflite.quantized.multipliers import Multiplier, encoded, multiplier, saturated, scaled
from tensorferry_importers.tflite.quantized.table import kernels
from tensorferry_importers.tflite.quantized.tensors import Encoded, output

_MOST_FACTORS = 1024


def _count(x: Encoded, axes: tuple[int, ...]) -> Size:
    return product([x.value.shape[axis] for axis in axes])


def _reach(x: Encoded, axes: tuple[int, ...]) -> int | None:
    return count << x.element.bits if isinstance(count := _count(x, axes), int) else None


@kernels("tfl.SUM")
def sum_(x: Encoded, axes: Encoded, *, keep_dims: bool) -> Value:
    reduced = reduced_axes(x.value, axes.value)
    sums = core.reduce_sum(x.centred(), axes=reduced, keep=keep_dims)
    return encoded(sums, x.scale / output().scale, output(), reach=_reach(x, reduced))


@kernels("tfl.MEAN")
def mean(x: Encoded, axes: Encoded, *, keep_dims: bool) -> Value:
    """The division by the count is part of the multiplier."""
    result, reduced = output(), reduced_axes(x.value, axes.value)
    sums = core.reduce_sum(x.centred(), axes=reduced, keep=keep_dims)
    count = core.maximum(core.size_value(_count(x, reduced), i32), 1)
    own_digits, own_shift = multiplier(x.scale / result.scale).only()
    more = core.minimum(core.sub(31, leading_zeros(count)), 62 - own_shift)
    digits = core.div(core.shift_left(core.scalar(own_digits, i64), core.cast(more, to=i64)), core.cast(count, to=i64))
    shift = core.add(more, own_shift)
    if digits.constant is None:
        steps = fixed_math.multiplied(sums, core.cast(digits, to=i32), core.sub(31, shift))
        return saturated(steps, result.element, result.zero_point)
    by = Multiplier(np.ravel(digits.constant), np.ravel(core.constant(shift)))
    return scaled(sums, by, result.element, result.zero_point, reach=_reach(x, reduced))


@kernels("tfl.REDUCE_PROD", limits=f"it multiplies at most {_MOST_FACTORS} quantized values")
def reduce_prod(x: Encoded, axes: Encoded, *, keep_dims: bool) -> Value:
    """It rounds after each factor, so they are taken one by one."""
    result, reduced, shape = output(), reduced_axes(x.value, axes.value), x.value.shape
    count = int(_count(x, reduced))
    if not 0 < count <= _MOST_FACTORS:
        raise Unsupported(f"it multiplies {count} quantized values, and the limit is {_MOST_FACTORS}")
    kept = tuple(axis for axis in range(len(shape)) if axis not in reduced)
    sizes = [1 if axis in reduced else size for axis, size in enumerate(shape) if keep_dims or axis in kept]
    rows = core.reshape(core.transpose(x.centred(), order=reduced + kept), [count, -1])
    digits, shift = multiplier(x.scale / result.scale ** (1 / count)).in_15_bits().only()
    total, *factors = core.split(rows, axis=0, sizes=(1,) * count)
    for factor in (*factors, core.scalar(1, like=rows)):
        total = mul_shift(total, core.mul(factor, digits), shift=shift)  # 16 bits times 15 fit
    return saturated(core.reshape(total, sizes), result.element, result.zero_point)


@kernels("tfl.L2_NORMALIZATION")
def l2_normalization(x: Encoded) -> Value:
    """The result has a scale of 1/128 and lies in the middle of its type, whatever the file says."""
    x.expect(i8, u8)
    centred = x.centred()
    digits, exponent = fixed_math.inverse_sqrt(fixed_math.row_sums(core.square(centred)))
    if x.type.element is u8:
        return saturated(fixed_math.multiplied(core.mul(centred, 128), digits, exponent), i8)
    return saturated(fixed_math.multiplied(centred, digits, core.add(exponent, 7)), i8)
