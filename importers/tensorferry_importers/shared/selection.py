"""Ops that pick entries by their values."""

from __future__ import annotations

from tensorferry import ops as core
from tensorferry.errors import Invalid
from tensorferry.ir import Element, Value
from tensorferry.ir.types import boolean
from tensorferry.lowering.table import lowers
from tensorferry.ops.reductions import running
from tensorferry.ops.selection import nonzero, unique
from tensorferry.ops.shapes import merged

NOT_FOR_TOSA = "not for TOSA, since the size of its result depends on the data"


def true_positions(mask: Value) -> Value:
    return core.squeeze(nonzero(mask), axes=(1,))


@lowers("tf.Where", "tfl.WHERE", limits=NOT_FOR_TOSA)
def where(x: Value) -> Value:
    if not x.rank:
        raise Invalid("it needs an operand of rank 1 or more")
    return nonzero(core.cast(x, to=boolean))


@lowers("tf.Unique", "tf.UniqueV2", "tf.UniqueWithCounts", "tf.UniqueWithCountsV2", limits=NOT_FOR_TOSA)
def unique_(x: Value, axis: Value | None = None, *, out_idx: Element) -> list[Value]:
    axes = () if axis is None else core.integers(axis, "its axis")
    if len(axes) > 1:
        raise Invalid(f"it takes one axis, not {len(axes)}")
    along = core.axis_of(axes[0], x.rank) if axes else 0
    rows, which, counts = unique(core.move_axis(x if axes else core.with_rank(x, 1), along, 0))
    return [core.move_axis(rows, 0, along), core.cast(which, to=out_idx), core.cast(counts, to=out_idx)]


@lowers("tfl.UNIQUE", limits=NOT_FOR_TOSA)
def lite_unique(x: Value, *, idx_out_type: Element) -> list[Value]:
    rows, which, _ = unique(core.with_rank(x, 1))
    return [rows, core.cast(which, to=idx_out_type)]


@lowers("tf.DynamicPartition", limits=NOT_FOR_TOSA)
def dynamic_partition(x: Value, partitions: Value, *, num_partitions: int) -> list[Value]:
    rows, numbers = merged(x, 0, partitions.rank), merged(partitions, 0, partitions.rank)
    return [core.gather(rows, true_positions(core.equal(numbers, part)), axis=0) for part in range(num_partitions)]


@lowers("tf.ListDiff", limits=NOT_FOR_TOSA)
def list_difference(x: Value, removed: Value, *, out_idx: Element) -> list[Value]:
    x, removed = core.with_rank(x, 1), core.with_rank(removed, 1)
    found = core.reduce_any(core.equal(core.unsqueeze(x, axes=(1,)), removed), axes=(1,))
    positions = true_positions(core.logical_not(found))
    return [core.gather(x, positions, axis=0), core.cast(positions, to=out_idx)]


@lowers("tf.SparseFillEmptyRows", limits=NOT_FOR_TOSA)
def fill_empty_rows(indices: Value, values: Value, shape: Value, default: Value) -> list[Value]:
    """The entries come out sorted by row, and in their old order within a row."""
    indices, sizes = core.with_rank(indices, 2), core.entries(shape)
    rows = core.squeeze(core.narrow(indices, 1, 0, 1), axes=(1,))
    empty = core.scatter(core.full(sizes[:1], True, boolean), rows, core.full(rows.shape, False, boolean))
    added = nonzero(empty)
    all_indices = core.concat(indices, core.pad_axis(added, 1, 0, len(sizes) - 1), axis=0)
    all_values = core.concat(values, core.broadcast_to(default, added.shape[:1]), axis=0)
    count = all_indices.shape[:1]
    _, order = core.top_k(core.neg(core.concat(rows, core.squeeze(added, axes=(1,)), axis=0)), count)
    places = core.iota(count, element=rows.element)
    moved_to = core.narrow(core.scatter(places, order, places, unique=True), 0, 0, rows.shape[0])
    return [core.gather(all_indices, order, axis=0), core.gather(all_values, order, axis=0), empty, moved_to]


@lowers("tf.SparseReshape")
def sparse_reshape(indices: Value, old: Value, new: Value) -> list[Value]:
    inferred = core.less(new, 0)
    given = core.reduce_product(core.select(inferred, core.scalar(1, like=new), new), axes=(0,))
    new = core.select(inferred, core.div(core.reduce_product(old, axes=(0,)), core.maximum(given, 1)), new)
    flat = core.unsqueeze(core.flat_indices(core.with_rank(indices, 2), old), axes=(1,))
    strides = running(new, 0, lambda sizes: core.scan(sizes, 0, core.mul, 1), 1, exclusive=True, backward=True)
    return [core.floor_mod(core.div(flat, strides), new), new]
