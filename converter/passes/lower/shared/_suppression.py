"""Non-maximum suppression with results of a fixed size, as one loop that picks a box each round."""

from __future__ import annotations

import math
from collections.abc import Callable

from tensorferry import ops as core
from tensorferry.ir import Size, Value
from tensorferry.ir.sizes import smaller
from tensorferry.ir.types import i32

GONE = -math.inf  # the score of a box that cannot be picked

# It gets the scores, each box's overlap with the one just picked, and where that one is. It gives the next scores.
Suppress = Callable[[Value, Value, Value], Value]


def kept_where(condition: Value, scores: Value) -> Value:
    return core.select(condition, scores, core.scalar(GONE, like=scores))


def hard_suppression(threshold: Value | float) -> Suppress:
    def suppress(scores: Value, overlaps: Value, is_picked: Value) -> Value:
        return kept_where(core.logical_not(core.logical_or(is_picked, core.greater(overlaps, threshold))), scores)

    return suppress


def pick_boxes(boxes: Value, scores: Value, count: Size, suppress: Suppress) -> tuple[Value, Value]:
    """The positions and the scores of the picks, as [problems, count], best first and the earlier of equal ones first.

    `scores` is [problems, boxes], and `boxes` is [problems or 1, boxes, 4] with any two opposite corners. Once the
    boxes run out, the position is 0 and the score is `GONE`.
    """
    problems, total = scores.shape
    first, second = core.split(boxes, axis=2, sizes=(2, 2))
    low, high = core.minimum(first, second), core.maximum(first, second)
    corners, areas = core.concat(low, high, axis=2), _area(low, high)
    limit, positions = core.size_value(count, i32), core.iota([total])

    def keep_going(done: Value, scores: Value, *_: Value) -> Value:
        return core.logical_and(core.less(done, limit), core.greater(core.reduce_max(scores, axes=(0, 1)), GONE))

    def pick(done: Value, scores: Value, picks: Value, picked_scores: Value) -> list[Value]:
        best = core.unsqueeze(core.argmax(scores, axis=1, element=i32), axes=(1,))
        is_now = core.equal(core.iota([count]), done)
        picks = core.select(is_now, best, picks)
        picked_scores = core.select(is_now, core.reduce_max(scores, axes=(1,), keep=True), picked_scores)
        overlaps = _overlaps(*core.split(boxes_at(corners, best), axis=2, sizes=(2, 2)), low, high, areas)
        return [core.add(done, 1), suppress(scores, overlaps, core.equal(positions, best)), picks, picked_scores]

    results = [core.full((problems, count), 0, i32), core.full((problems, count), GONE, like=scores)]
    if total != 0 and count != 0:
        results = core.while_loop([core.scalar(0, i32), scores, *results], keep_going, pick)[2:]
    return results[0], results[1]


def boxes_at(boxes: Value, positions: Value) -> Value:
    """[problems, count, 4] from boxes that are [problems or 1, boxes, 4]."""
    if boxes.shape[0] == 1:
        return core.gather(core.squeeze(boxes, axes=(0,)), positions, axis=0)
    return core.gather(boxes, positions, axis=1, batch_dims=1)


def _area(low: Value, high: Value) -> Value:
    height, width = core.split(core.relu(core.sub(high, low)), axis=2, sizes=(1, 1))
    return core.squeeze(core.mul(height, width), axes=(2,))


def _overlaps(picked_low: Value, picked_high: Value, low: Value, high: Value, areas: Value) -> Value:
    """Intersection over union. It is 0 for a box without area."""
    shared = _area(core.maximum(low, picked_low), core.minimum(high, picked_high))
    union = core.sub(core.add(_area(picked_low, picked_high), areas), shared)
    return core.select(core.greater(shared, 0), core.div(shared, union), core.scalar(0, like=shared))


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


def valid_count(is_valid: Value) -> Value:
    return core.reduce_sum(core.cast(is_valid, to=i32), axes=(is_valid.rank - 1,))
