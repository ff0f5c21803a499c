"""Putting entries in order."""

from __future__ import annotations

from collections.abc import Sequence

from tensorferry.ir import Value
from tensorferry.ir.types import boolean, i32
from tensorferry.ops import elementwise as e
from tensorferry.ops.definition import composite
from tensorferry.ops.indexing import gather
from tensorferry.ops.reductions import top_k


def has_sign(x: Value) -> Value:
    """Whether a float is negative, -0.0 included. No target can see the sign of a NaN."""
    return e.logical_or(e.less(x, 0), e.less(e.reciprocal(x), 0))


@composite
def total_less(x: Value, y: Value) -> Value:
    """`x < y` on floats, where -0.0 is below 0.0, and NaN above infinity."""
    below_nan = e.logical_and(e.equal(x, x), e.not_equal(y, y))
    by_sign = e.logical_and(e.equal(x, y), e.logical_and(has_sign(x), e.logical_not(has_sign(y))))
    return e.logical_or(e.less(x, y), e.logical_or(below_nan, by_sign))


def rearranged(x: Value, positions: Value) -> Value:
    """The entries of the last axis that `positions` names, for each row by itself."""
    return gather(x, positions, axis=x.rank - 1, batch_dims=x.rank - 1)


def sorting_order(keys: Sequence[tuple[Value, bool]]) -> Value:
    """The int32 positions of a stable sort along the last axis. Later keys break the ties of earlier ones.

    Each key is a tensor without NaNs, and a flag that is true for ascending order.
    """
    order = None
    for key, ascends in reversed(keys):
        key = e.cast(key, to=i32) if key.element is boolean else key
        key = key if order is None else rearranged(key, order)
        if ascends:
            key = e.neg(key) if key.element.is_float else e.bitwise_not(key)
        _, positions = top_k(key, [key.shape[-1]])
        order = positions if order is None else rearranged(order, positions)
    assert order is not None
    return order
