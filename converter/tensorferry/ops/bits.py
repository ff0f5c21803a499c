"""The bits and bytes of integers."""

from __future__ import annotations

import math
from functools import reduce

import numpy as np

from tensorferry.errors import Unsupported
from tensorferry.ir import Element, Value
from tensorferry.ir.sizes import agreed
from tensorferry.ir.types import f32, i32, u8
from tensorferry.ops import elementwise as e
from tensorferry.ops.definition import const
from tensorferry.ops.indexing import gather
from tensorferry.ops.ordering import has_sign
from tensorferry.ops.reductions import reduce_sum
from tensorferry.ops.shapes import narrow, reshape, squeeze, unsqueeze

_MANTISSA = (1 << 23) - 1  # of a float32


def _fields(x: Value, width: int) -> Value:
    """A new last axis with `x` shifted right by each multiple of `width`."""
    return e.shift_right(unsqueeze(x, axes=(x.rank,)), const(range(0, x.element.bits, width), x.element))


def population_count(x: Value) -> Value:
    bits = e.bitwise_and(_fields(x, 1), 1)
    return e.cast(reduce_sum(e.cast(bits, to=i32), axes=(x.rank,)), to=u8)


def _power_of(exponent: Value) -> Value:
    """What the exponent field of a float32 stands for."""
    return gather(const([2.0**-126, *(2.0**at for at in range(-126, 128)), math.inf], f32), exponent, axis=0)


def _float_of(bits: Value) -> Value:
    """No target can reinterpret bits, but each step here is exact."""
    exponent, mantissa = e.bitwise_and(e.shift_right(bits, 23), 255), e.bitwise_and(bits, _MANTISSA)
    digits = e.add(mantissa, e.shift_left(e.minimum(exponent, 1), 23))
    size = e.mul(e.mul(e.cast(digits, to=f32), 2.0**-23), _power_of(exponent))
    size = e.select(e.greater(e.bitwise_and(bits, i32.bounds[1]), 255 << 23), const(math.nan, f32), size)
    return e.mul(size, e.select(e.less(bits, 0), const(-1, f32), const(1, f32)))


def _bits_of(x: Value) -> Value:
    """The exponent is found bit by bit. Every NaN becomes the usual one."""
    size, exponent = e.abs_(x), const(0, i32)
    for bit in reversed(range(8)):
        greater = e.add(exponent, 1 << bit)
        exponent = e.select(e.greater_equal(size, _power_of(greater)), greater, exponent)
    # Two steps keep each factor a normal number, and a product with a power of two is exact where a quotient is not.
    half = e.shift_right(e.maximum(exponent, 1), 1)
    factors = (_power_of(e.sub(191, half)), _power_of(e.sub(e.add(half, 190), e.maximum(exponent, 1))))
    digits = e.select(e.less(size, math.inf), e.mul(reduce(e.mul, factors, size), 2.0**23), const(0, f32))
    bits = e.bitwise_or(e.shift_left(exponent, 23), e.bitwise_and(e.cast(digits, to=i32), _MANTISSA))
    bits = e.select(e.equal(x, x), bits, const(0x7FC00000, i32))
    return e.select(has_sign(x), e.bitwise_or(bits, i32.bounds[0]), bits)


def reinterpreted(x: Value, to: Element) -> Value:
    """The same little-endian bytes as another type. The narrower type has one more axis, at the end."""
    if x.element is to:
        return x
    width = x.element.bits
    if width < to.bits:
        agreed((x.shape[-1], to.bits // width))
    if x.constant is not None:
        shape = x.shape[:-1] if width < to.bits else x.shape if width == to.bits else (*x.shape, width // to.bits)
        return reshape(const(np.ascontiguousarray(x.constant).view(to.dtype), to), shape)
    if x.element is f32:
        return reinterpreted(_bits_of(x), to)
    if to is f32:
        return _float_of(reinterpreted(x, i32))
    if not (x.element.is_integer and to.is_integer):
        raise Unsupported(f"it reads the bits of {x.element!r} as {to!r}, which works only for integers and float32")
    if width >= to.bits:
        return e.cast(x if width == to.bits else _fields(x, to.bits), to=to)
    last = x.rank - 1
    fields = e.shift_left(e.bitwise_and(e.cast(x, to=to), (1 << width) - 1), const(range(0, to.bits, width), to))
    return squeeze(reduce(e.bitwise_or, (narrow(fields, last, at, 1) for at in range(to.bits // width))), axes=(last,))
