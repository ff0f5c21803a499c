"""The bits and bytes of integers."""

from __future__ import annotations

from functools import reduce

import numpy as np

from tensorferry.errors import Unsupported
from tensorferry.ir import Element, Value
from tensorferry.ir.sizes import agreed
from tensorferry.ir.types import i32, u8
from tensorferry.ops import elementwise as e
from tensorferry.ops.definition import const
from tensorferry.ops.reductions import reduce_sum
from tensorferry.ops.shapes import narrow, reshape, squeeze, unsqueeze


def _fields(x: Value, width: int) -> Value:
    """A new last axis with `x` shifted right by each multiple of `width`."""
    return e.shift_right(unsqueeze(x, axes=(x.rank,)), const(range(0, x.element.bits, width), x.element))


def population_count(x: Value) -> Value:
    bits = e.bitwise_and(_fields(x, 1), 1)
    return e.cast(reduce_sum(e.cast(bits, to=i32), axes=(x.rank,)), to=u8)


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
    if not (x.element.is_integer and to.is_integer):
        raise Unsupported(f"it reads the bits of {x.element!r} as {to!r}, and only integers can be read that way")
    if width >= to.bits:
        return e.cast(x if width == to.bits else _fields(x, to.bits), to=to)
    last = x.rank - 1
    fields = e.shift_left(e.bitwise_and(e.cast(x, to=to), (1 << width) - 1), const(range(0, to.bits, width), to))
    return squeeze(reduce(e.bitwise_or, (narrow(fields, last, at, 1) for at in range(to.bits // width))), axes=(last,))
