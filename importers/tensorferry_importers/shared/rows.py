"""Ragged rows: all their values are in one tensor, and `splits` says where each row starts."""

from __future__ import annotations

from tensorferry import ops as core
from tensorferry.ir import Size, Value
from tensorferry_importers.shared.segments import by_any_segment


def splits_of(lengths: Value) -> Value:
    """Where each row starts, and where the last ends."""
    return core.cumsum(core.pad_axis(lengths, 0, 1, 0), axis=0)


def lengths_of(splits: Value) -> Value:
    rows = splits.shape[0] - 1
    return core.sub(core.narrow(splits, 0, 1, rows), core.narrow(splits, 0, 0, rows))


def places(splits: Value, count: Size | None = None) -> tuple[Value, Value]:
    """The row and the column of each of the `count` values."""
    if count is None:
        (count,) = core.entries(core.narrow(splits, 0, splits.shape[0] - 1, 1))
    rows_begun = by_any_segment(core.full(splits.shape, 1, like=splits), splits, count, "add")
    rows = core.sub(core.cumsum(rows_begun, axis=0), 1)
    return rows, core.sub(core.iota([count], element=splits.element), core.gather(splits, rows, axis=0))


def longest(lengths: Value) -> Value:
    return core.reduce_max(core.pad_axis(lengths, 0, 1, 0), axes=(0,))
