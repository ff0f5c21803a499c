"""Non-maximum suppression with results of a fixed size, as one loop that picks a box each round."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

from tensorferry import ops as core
from tensorferry.errors import Invalid
from tensorferry.ir import Size, TensorType, Value
from tensorferry.ir.sizes import agreed
from tensorferry.ir.types import i32
from tensorferry.ops.definition import Sizes, core_op
from tensorferry.ops.shapes import checked_shape

GONE = -math.inf  # the score of a box that cannot be picked

# Takes the scores, each box's overlap with the box just picked, and a mask of that box. Returns the new scores.
Suppress = Callable[[Value, Value, Value], Value]


def kept_where(condition: Value, scores: Value) -> Value:
    return core.select(condition, scores, core.scalar(GONE, like=scores))


def without_overlaps(most: Value, scores: Value, overlaps: Value, is_picked: Value) -> Value:
    return kept_where(core.logical_not(core.logical_or(is_picked, core.greater(overlaps, most))), scores)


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
        picked_scores = core.select(is_now, core.gather(scores, best, axis=1, batch_dims=1), picked_scores)
        overlaps = _overlaps(boxes_at(corners, best), low, high, areas)
        return [core.add(done, 1), suppress(scores, overlaps, core.equal(positions, best)), picks, picked_scores]

    results = [core.full((problems, count), 0, i32), core.full((problems, count), GONE, like=scores)]
    if total != 0 and count != 0:
        results = core.while_loop([core.scalar(0, i32), scores, *results], keep_going, pick)[2:]
    return results[0], results[1]


@core_op
def hard_picks(boxes: Value, scores: Value, count: Sizes, most_overlap: Value) -> list[TensorType]:
    """`pick_boxes` in its plain form, which some targets have as one op."""
    if (boxes.rank, scores.rank) != (3, 2):
        raise Invalid("its boxes and its scores do not fit together")
    agreed((boxes.shape[1], scores.shape[1]))
    agreed((boxes.shape[2], 4))
    shape = checked_shape((scores.shape[0], *core.entries(count)))
    return [TensorType(i32, shape), TensorType(scores.element, shape)]


@hard_picks.decomposition
def _hard_picks_by_loop(boxes: Value, scores: Value, count: Sizes, most_overlap: Value) -> list[Value]:
    return list(pick_boxes(boxes, scores, core.entries(count)[0], partial(without_overlaps, most_overlap)))


def boxes_at(boxes: Value, positions: Value) -> Value:
    """[problems, count, 4] from boxes that are [problems or 1, boxes, 4]."""
    if boxes.shape[0] == 1:
        return core.gather(core.squeeze(boxes, axes=(0,)), positions, axis=0)
    return core.gather(boxes, positions, axis=1, batch_dims=1)


def _area(low: Value, high: Value) -> Value:
    height, width = core.split(core.relu(core.sub(high, low)), axis=2, sizes=(1, 1))
    return core.squeeze(core.mul(height, width), axes=(2,))


def _overlaps(picked: Value, low: Value, high: Value, areas: Value) -> Value:
    """Intersection over union. It is 0 for a box without area."""
    picked_low, picked_high = core.split(picked, axis=2, sizes=(2, 2))
    shared = _area(core.maximum(low, picked_low), core.minimum(high, picked_high))
    union = core.sub(core.add(_area(picked_low, picked_high), areas), shared)
    return core.select(core.greater(shared, 0), core.div(shared, union), core.scalar(0, like=shared))
