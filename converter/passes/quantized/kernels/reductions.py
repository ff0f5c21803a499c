"""Sums, means, products and norms of quantized tensors."""

from __future__ import annotations

import math

import numpy as np

from tensorferry import ops as core
from tensorferry.errors import Unsupported
from tensorferry.ir import Value
from tensorferry.ir.types import i8, u8
from tensorferry.ops.fixed_point import mul_shift
from tensorferry.passes.lower.shared.reductions import reduced_axes
from tensorferry.passes.quantized import fixed_math
from tensorferry.passes.quantized.multipliers import Multiplier, encoded, multiplier, saturated, scaled
from tensorferry.passes.quantized.table import kernels
from tensorferry.passes.quantized.tensors import Tensor, output

_MOST_FACTORS = 1024


def _count(x: Tensor, axes: tuple[int, ...]) -> int:
    return math.prod(int(x.value.shape[axis]) for axis in axes)


@kernels("tfl.SUM")
def sum_(x: Tensor, axes: Tensor, *, keep_dims: bool) -> Value:
    sums = core.reduce_sum(x.centred(), axes=reduced_axes(x.value, axes.value), keep=keep_dims)
    return encoded(sums, x.scale / output().scale, output())


@kernels("tfl.MEAN", limits="the sizes that it reduces must be fixed")
def mean(x: Tensor, axes: Tensor, *, keep_dims: bool) -> Value:
    """The division by the count is part of the multiplier."""
    result, reduced = output(), reduced_axes(x.value, axes.value)
    count, (digits, shifts) = max(_count(x, reduced), 1), multiplier(x.scale / result.scale)
    more = np.minimum(min(count.bit_length() - 1, 32), 62 - shifts)
    sums = core.reduce_sum(x.centred(), axes=reduced, keep=keep_dims)
    return scaled(sums, Multiplier((digits << more) // count, shifts + more), result.element, result.zero_point)


def _scaled_product(x: Value, y: Value, by: Multiplier) -> Value:
    """(x * y * digits) >> shift, rounded once. `y` has 16 bits and the digits 15, so their product fits."""
    return mul_shift(x, core.mul(y, int(by.digits[0])), shift=int(by.shifts[0]))


@kernels("tfl.REDUCE_PROD", limits=f"it multiplies at most {_MOST_FACTORS} quantized values")
def reduce_prod(x: Tensor, axes: Tensor, *, keep_dims: bool) -> Value:
    """It rounds after each factor, so they are taken one by one."""
    result, reduced, shape = output(), reduced_axes(x.value, axes.value), x.value.shape
    count = _count(x, reduced)
    if not 0 < count <= _MOST_FACTORS:
        raise Unsupported(f"it multiplies {count} quantized values, and the limit is {_MOST_FACTORS}")
    kept = tuple(axis for axis in range(len(shape)) if axis not in reduced)
    sizes = [1 if axis in reduced else size for axis, size in enumerate(shape) if keep_dims or axis in kept]
    rows = core.reshape(core.transpose(x.centred(), order=reduced + kept), [count, -1])
    by = multiplier(x.scale / result.scale ** (1 / count)).in_15_bits()
    product, *factors = core.split(rows, axis=0, sizes=(1,) * count)
    for factor in (*factors, core.scalar(1, like=rows)):
        product = _scaled_product(product, factor, by)
    return saturated(core.reshape(product, sizes), result.element, result.zero_point)


@kernels("tfl.L2_NORMALIZATION")
def l2_normalization(x: Tensor) -> Value:
    """The result has a scale of 1/128 and lies in the middle of its type, whatever the file says."""
    x.expect(i8, u8)
    centred = x.centred()
    digits, exponent = fixed_math.inverse_sqrt(
        core.reduce_sum(core.square(centred), axes=(centred.rank - 1,), keep=True)
    )
    if x.type.element is u8:
        return saturated(fixed_math.multiplied(core.mul(centred, 128), digits, exponent), i8)
    return saturated(fixed_math.multiplied(centred, digits, core.add(exponent, 7)), i8)
