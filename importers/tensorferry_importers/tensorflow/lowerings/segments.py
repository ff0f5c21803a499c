"""Segment reductions and counts that only TensorFlow has."""

from __future__ import annotations

import math
from collections.abc import Callable

from tensorferry import ops as core
from tensorferry.ir import Element, Size, Value
from tensorferry.ir.types import i32
from tensorferry.lowering.table import lowers
from tensorferry.ops.indexing import Combine, as_indices
from tensorferry.ops.open_ranks import by_rows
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


@lowers("tf.DenseBincount")
def dense_bincount(numbers: Value, size: Value, weights: Value, *, binary_output: bool) -> Value:
    """Each row of a matrix has bins of its own."""
    (bins,), rows = core.entries(size), numbers.shape[:-1]
    ones = core.full(numbers.shape, 1, like=weights) if binary_output else _weights_of(numbers, weights)
    ids = as_indices(numbers)
    if rows:
        width = core.size_value(bins, ids.element)
        firsts = core.unsqueeze(core.mul(core.iota(rows, element=ids.element), width), axes=(1,))
        ids = core.select(core.less(ids, width), core.add(ids, firsts), core.scalar(-1, like=ids))
    counts = core.reshape(by_any_segment(ones, ids, bins * (rows[0] if rows else 1), "add"), (*rows, bins))
    return core.minimum(counts, 1) if binary_output else counts
