"""From the picks of a non-maximum suppression to padded results."""

from __future__ import annotations

from tensorferry import ops as core
from tensorferry.ir import Size, Value
from tensorferry.ir.sizes import smaller
from tensorferry.ir.types import i32
from tensorferry.ops.suppression import GONE


def best_of_classes(boxes: Value, scores: Value, count: Size) -> tuple[Value, Value, Value]:
    """Merge picks that are [batch, classes, picks]: the boxes, classes and scores of the best `count` of each batch."""
    batch, classes, picks = scores.shape
    taken = smaller(count, classes * picks)
    best, places = core.top_k(core.reshape(scores, (batch, classes * picks)), [taken])
    boxes = core.gather(core.reshape(boxes, (batch, classes * picks, 4)), places, axis=1, batch_dims=1)
    labels = core.cast(core.div(places, core.size_value(picks, i32)), to=scores.element)
    rest = count - taken
    return core.pad_axis(boxes, 1, 0, rest), core.pad_axis(labels, 1, 0, rest), core.pad_axis(best, 1, 0, rest, GONE)


def zeroed_unless(is_valid: Value, x: Value) -> Value:
    """`is_valid` has the leading axes of `x`."""
    is_valid = core.unsqueeze(is_valid, axes=tuple(range(is_valid.rank, x.rank)))
    return core.select(is_valid, x, core.scalar(0, like=x))
