"""Segment reductions and counts that only TensorFlow has."""

from __future__ import annotations

import math
from collections.abc import Callable

from tensorferry import ops as core
from tensorferry.ir import Element, Shape, Size, Value
from tensorferry.ir.sizes import product
from tensorferry.ir.types import i32
from tensorferry.lowering.table import lowers
from tensorferry.ops.indexing import Combine, as_indices
from tensorferry.ops.open_ranks import by_rows
from tensorferry_importers.shared.rows import places
from tensorferry_importers.shared.segments import SIZE_FROM_DATA, by_any_segment, by_segment, segment_count


def _members(ids: Value, count: Size, element: Element, rank: int) -> Value:
    """How many rows each segment has, on the first of `rank` axes."""
    members = by_segment(core.full(ids.shape, 1, like=element), ids, count, "add")
    return core.unsqueeze(members, axes=tuple(range(1, rank)))


@lowers("tf.SegmentProd", limits=SIZE_FROM_DATA)
def segment_product(x: Value, ids: Value) -> Value:
    return by_rows(x, lambda rows: by_segment(rows, ids, segment_count(ids), "mul"))


def _extreme(combine: Combine, start: float) -> Callable[[Value, Value], Value]:
    def lowering(x: Value, ids: Value) -> Value:
        """Here an empty segment is 0."""
        count = segment_count(ids)
        extremes = by_segment(x, ids, count, combine, start if x.element.is_float else None)
        return core.select(core.equal(_members(ids, count, i32, x.rank), 0), core.scalar(0, like=x), extremes)

    return lambda x, ids: by_rows(x, lambda rows: lowering(rows, ids))


lowers("tf.SegmentMax", limits=SIZE_FROM_DATA)(_extreme("max", -math.inf))
lowers("tf.SegmentMin", limits=SIZE_FROM_DATA)(_extreme("min", math.inf))


def _averaged(x: Value, ids: Value, count: Size, root: bool = False) -> Value:
    members = core.maximum(_members(ids, count, x.element, x.rank), 1)
    return core.div(by_segment(x, ids, count, "add"), core.sqrt(members) if root else members)


@lowers("tf.SegmentMean", limits=SIZE_FROM_DATA)
def segment_mean(x: Value, ids: Value) -> Value:
    return by_rows(x, lambda rows: _averaged(rows, ids, segment_count(ids)))


def _sparse(kind: str) -> Callable[..., Value]:
    def lowering(table: Value, indices: Value, ids: Value, segments: Value | None = None) -> Value:
        rows = core.gather(table, indices, axis=0)
        count = segment_count(ids) if segments is None else core.entries(segments)[0]
        return by_segment(rows, ids, count, "add") if kind == "Sum" else _averaged(rows, ids, count, kind == "SqrtN")

    return lowering


for _kind in ("Sum", "Mean", "SqrtN"):
    lowers(f"tf.SparseSegment{_kind}", ignores=["sparse_gradient"], limits=SIZE_FROM_DATA)(_sparse(_kind))
    lowers(f"tf.SparseSegment{_kind}WithNumSegments", ignores=["sparse_gradient"])(_sparse(_kind))


def _weights_of(numbers: Value, weights: Value) -> Value:
    """No weights mean that each number counts once."""
    if weights.type.is_static and 0 in weights.shape:
        return core.full(numbers.shape, 1, like=weights)
    return core.reshape(weights, numbers.shape)


@lowers("tf.Bincount")
def bincount(numbers: Value, size: Value, weights: Value) -> Value:
    return by_any_segment(_weights_of(numbers, weights), numbers, core.entries(size)[0], "add")


def _counted(numbers: Value, size: Value, weights: Value, only_whether: bool, rows: Value, shape: Shape) -> Value:
    """Count the numbers of each row separately. `rows` has the row of each number, and `shape` is that of the rows."""
    (bins,), ids = core.entries(size), as_indices(numbers)
    ones = core.full(numbers.shape, 1, like=weights) if only_whether else _weights_of(numbers, weights)
    if shape:
        width = core.size_value(bins, ids.element)
        firsts = core.mul(core.cast(rows, to=ids.element), width)
        ids = core.select(core.less(ids, width), core.add(ids, firsts), core.scalar(-1, like=ids))
    counts = core.reshape(by_any_segment(ones, ids, bins * product(shape), "add"), (*shape, bins))
    return core.minimum(counts, 1) if only_whether else counts


@lowers("tf.DenseBincount")
def dense_bincount(numbers: Value, size: Value, weights: Value, *, binary_output: bool) -> Value:
    rows = core.unsqueeze(core.iota(numbers.shape[:1] or [1]), axes=(1,))
    return _counted(numbers, size, weights, binary_output, rows, numbers.shape[:-1])


@lowers("tf.RaggedBincount")
def ragged_bincount(splits: Value, numbers: Value, size: Value, weights: Value, *, binary_output: bool) -> Value:
    splits, numbers = core.with_rank(splits, 1), core.with_rank(numbers, 1)
    rows, _ = places(splits, numbers.shape[0])
    return _counted(numbers, size, weights, binary_output, rows, (splits.shape[0] - 1,))


@lowers("tf.SparseBincount")
def sparse_bincount(
    indices: Value, numbers: Value, shape: Value, size: Value, weights: Value, *, binary_output: bool
) -> Value:
    rows = core.squeeze(core.narrow(core.with_rank(indices, 2), 1, 0, 1), axes=(1,))
    return _counted(core.with_rank(numbers, 1), size, weights, binary_output, rows, core.entries(shape)[:-1][:1])
