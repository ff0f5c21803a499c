"""The forms of non-maximum suppression whose results are padded to a fixed size."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from tensorferry import ops as core
from tensorferry.ir import Op, Size, Value
from tensorferry.ir.sizes import smaller
from tensorferry.lowering.table import lowers
from tensorferry.ops.suppression import GONE, boxes_at, hard_picks, kept_where, pick_boxes, without_overlaps
from tensorferry_importers.shared._suppression import best_of_classes, zeroed_unless
from tensorferry_importers.shared.reductions import true_count

Pick = Callable[[Value, Value, Size], Sequence[Value]]  # as `pick_boxes`
_SOFT_LIMIT = "with soft_nms_sigma, scores that are not negative"


def _is_padded(op: Op) -> bool:
    return bool(op.attrs.get("pad_to_max_output_size"))


def _softened(scores: Value, overlaps: Value, sigma: Value, threshold: Value) -> Value:
    """Lower each score by a Gaussian of its overlap. A `sigma` of 0 leaves them as they are."""
    rate = core.select(core.greater(sigma, 0), core.div(-0.5, sigma), core.scalar(0, like=sigma))
    lowered = core.mul(scores, core.exp(core.mul(core.mul(rate, overlaps), overlaps)))
    return kept_where(core.greater(lowered, threshold), lowered)


def _selection(
    boxes: Value, scores: Value, count: Value, threshold: Value, pick: Pick, with_scores: bool
) -> list[Value]:
    (size,), is_candidate = core.entries(count), core.greater(scores, threshold)
    candidates = core.unsqueeze(kept_where(is_candidate, scores), axes=(0,))
    picks = pick(core.unsqueeze(core.with_rank(boxes, 2), axes=(0,)), candidates, size)
    positions, best = (core.squeeze(each, axes=(0,)) for each in picks)
    is_valid = core.logical_and(core.greater(best, GONE), core.less(core.iota([size]), true_count(is_candidate)))
    results = [zeroed_unless(is_valid, positions), zeroed_unless(is_valid, best), true_count(is_valid)]
    return results if with_scores else results[::2]


@lowers(
    "tf.NonMaxSuppressionV4",
    "tf.NonMaxSuppressionV5",
    where=[_is_padded],
    ignores=["pad_to_max_output_size"],
    limits=_SOFT_LIMIT,
)
def padded_suppression(
    boxes: Value, scores: Value, count: Value, most_overlap: Value, threshold: Value, sigma: Value | None = None
) -> list[Value]:
    most_overlap, threshold = core.cast(most_overlap, to=boxes.element), core.cast(threshold, to=scores.element)

    def pick(boxes: Value, scores: Value, size: Size) -> Sequence[Value]:
        if sigma is None or sigma.constant == 0:
            return hard_picks(boxes, scores, [size], most_overlap)
        most = core.select(core.greater(sigma, 0), core.scalar(1, like=sigma), most_overlap)  # soft or hard, not both

        def suppress(scores: Value, overlaps: Value, is_picked: Value) -> Value:
            return without_overlaps(most, _softened(scores, overlaps, sigma, threshold), overlaps, is_picked)

        return pick_boxes(boxes, scores, size, suppress)

    return _selection(boxes, core.with_rank(scores, 1), count, threshold, pick, sigma is not None)


@lowers(
    "tfl.NON_MAX_SUPPRESSION_V4",
    "tfl.NON_MAX_SUPPRESSION_V5",
    limits=f"{_SOFT_LIMIT}; equal scores are taken in the order of their boxes, where LiteRT's order is unspecified",
)
def lite_suppression(
    boxes: Value, scores: Value, count: Value, most_overlap: Value, threshold: Value, sigma: Value | None = None
) -> list[Value]:
    """Unlike TensorFlow, LiteRT also drops a box whose overlap equals the limit.

    It removes a picked box only because that overlaps itself. An empty box does not, so it is picked again.
    """

    def suppress(scores: Value, overlaps: Value, is_picked: Value) -> Value:
        scores = _softened(scores, overlaps, sigma, threshold) if sigma else scores
        return kept_where(core.less(overlaps, most_overlap), scores)

    return _selection(boxes, scores, count, threshold, partial(pick_boxes, suppress=suppress), sigma is not None)


@lowers(
    "tf.CombinedNonMaxSuppression",
    limits="equal scores are taken in the order of their boxes, where TensorFlow's order is unspecified",
)
def combined_suppression(
    boxes: Value,
    scores: Value,
    per_class: Value,
    count: Value,
    most_overlap: Value,
    threshold: Value,
    *,
    pad_per_class: bool,
    clip_boxes: bool,
) -> list[Value]:
    """`boxes` is [batch, boxes, classes or 1, 4], and `scores` is [batch, boxes, classes]."""
    batch, total, classes = core.with_rank(scores, 3).shape
    (most,), (size,) = core.entries(per_class), core.entries(count)
    boxes = core.move_axis(core.with_rank(boxes, 4), 2, 1)
    if batch != 1 or boxes.shape[1] != 1:
        boxes = core.broadcast_to(boxes, (batch, classes, total, 4))
    boxes = core.reshape(boxes, (batch * boxes.shape[1], total, 4))
    scores = core.reshape(core.move_axis(scores, 2, 1), (batch * classes, total))
    picks = smaller(most, total)
    candidates = kept_where(core.greater(scores, threshold), scores)
    positions, best = hard_picks(boxes, candidates, [picks], most_overlap)
    size = smaller(size, most * classes) if pad_per_class else size
    boxes, labels, best = best_of_classes(boxes_at(boxes, positions), core.reshape(best, (batch, classes, picks)), size)
    boxes, is_valid = core.clamp(boxes, low=0, high=1) if clip_boxes else boxes, core.greater(best, GONE)
    return [*(zeroed_unless(is_valid, each) for each in (boxes, best, labels)), true_count(is_valid)]
