"""Reductions over the rows that have the same segment number."""

from __future__ import annotations

from collections.abc import Callable

from tensorferry import ops as core
from tensorferry.errors import Invalid
from tensorferry.ir import Element, Size, Value
from tensorferry.ir.sizes import product
from tensorferry.lowering.table import lowers
from tensorferry.ops.indexing import Combine, as_indices
from tensorferry.ops.open_ranks import by_rows
from tensorferry.ops.shapes import merged

SIZE_FROM_DATA = "the number of segments is open unless the segment numbers are constants"


def _neutral(combine: Combine, element: Element) -> float:
    """An empty segment of a maximum is the lowest finite number, not minus infinity."""
    if combine in ("add", "mul"):
        return combine == "mul"
    if not element.is_integer and not element.is_float:
        raise Invalid(f"it cannot take the {combine} of {element.label}")
    return element.finite_bounds[combine == "min"]


def by_segment(x: Value, ids: Value, count: Size, combine: Combine, start: float | None = None) -> Value:
    """The segment numbers, which have the leading sizes of `x`, must all be in range."""
    rows = merged(x, 0, ids.rank)
    initial = core.full((count, *rows.shape[1:]), _neutral(combine, x.element) if start is None else start, like=x)
    return core.scatter(initial, merged(as_indices(ids), 0, ids.rank), rows, combine=combine)


def by_any_segment(x: Value, ids: Value, count: Size, combine: Combine) -> Value:
    """Rows whose number is out of range go to one more segment, which is then dropped."""
    ids = as_indices(ids)
    spare = core.size_value(count, ids.element)
    ids = core.select(core.less(ids, 0), spare, core.minimum(ids, spare))
    return core.narrow(by_segment(x, ids, count + 1, combine), 0, 0, count)


def segment_count(ids: Value) -> Size:
    """One more than the greatest number."""
    greatest = core.reduce_max(core.pad_axis(as_indices(ids), 0, 1, 0, fill=-1), axes=(0,))
    return core.entries(greatest)[0] + 1


def _unsorted(combine: Combine) -> Callable[[Value, Value, Value], Value]:
    return lambda x, ids, count: by_any_segment(x, ids, core.entries(count)[0], combine)


lowers("tf.UnsortedSegmentSum", "tfl.UNSORTED_SEGMENT_SUM")(_unsorted("add"))
lowers("tf.UnsortedSegmentProd", "tfl.UNSORTED_SEGMENT_PROD")(_unsorted("mul"))
lowers("tf.UnsortedSegmentMax", "tfl.UNSORTED_SEGMENT_MAX")(_unsorted("max"))
lowers("tf.UnsortedSegmentMin", "tfl.UNSORTED_SEGMENT_MIN")(_unsorted("min"))


@lowers("tf.SegmentSum", "tfl.SEGMENT_SUM", limits=SIZE_FROM_DATA)
def segment_sum(x: Value, ids: Value) -> Value:
    return by_rows(x, lambda rows: by_segment(rows, ids, segment_count(ids), "add"))


@lowers("tfl.EMBEDDING_LOOKUP_SPARSE", limits="the shape of its sparse tensor must be a constant for TOSA")
def embedding_lookup_sparse(
    ids: Value, indices: Value, shape: Value, weights: Value, table: Value, *, combiner: str
) -> Value:
    """The weighted rows of the table are combined along the last axis of the sparse tensor."""
    sizes, rows = core.entries(shape)[:-1], core.gather(table, ids, axis=0)
    bags = core.flat_indices(core.narrow(indices, 1, 0, len(sizes)), sizes)
    weights = core.unsqueeze(weights, axes=tuple(range(1, rows.rank)))
    sums = by_segment(core.mul(rows, weights), bags, product(sizes), "add")
    if combiner != "SUM":
        totals = by_segment(weights if combiner == "MEAN" else core.square(weights), bags, product(sizes), "add")
        is_empty = core.equal(by_segment(core.full(weights.shape, 1, like=weights), bags, product(sizes), "add"), 0)
        sums = core.select(is_empty, sums, core.div(sums, totals if combiner == "MEAN" else core.sqrt(totals)))
    return core.reshape(sums, (*sizes, *rows.shape[1:]))
