"""The forms of non-maximum suppression that give only as many boxes as there are."""

from __future__ import annotations

import numpy as np

from tensorferry import ops as core
from tensorferry.ir import Value
from tensorferry.ir.sizes import smaller
from tensorferry.ir.types import f32, i32
from tensorferry.lowering.table import lowers
from tensorferry.ops.selection import survivors
from tensorferry_importers.shared.selection import NOT_FOR_TOSA
from tensorferry_importers.shared.suppression import padded_suppression

_UNLESS_PADDED = "for TOSA only with pad_to_max_output_size"


@lowers("tf.NonMaxSuppressionV2", "tf.NonMaxSuppressionV3", limits=NOT_FOR_TOSA)
def suppression(boxes: Value, scores: Value, limit: Value, most_overlap: Value, floor: Value | None = None) -> Value:
    floor = floor or core.scalar(np.finfo(np.float32).min, f32)
    boxes, scores, most_overlap, floor = (
        core.cast(core.with_rank(operand, rank), to=f32)
        for operand, rank in ((boxes, 2), (scores, 1), (most_overlap, 0), (floor, 0))
    )
    return survivors(boxes, scores, core.entries(limit), most_overlap, floor)


@lowers("tf.NonMaxSuppression", limits=NOT_FOR_TOSA)
def first_suppression(boxes: Value, scores: Value, limit: Value, *, iou_threshold: float) -> Value:
    return suppression(boxes, scores, limit, core.scalar(iou_threshold, f32))


@lowers("tf.NonMaxSuppressionV4", limits=_UNLESS_PADDED)
def counted_suppression(*operands: Value) -> list[Value]:
    positions = suppression(*operands)
    return [positions, core.size_value(positions.shape[0], i32)]


@lowers("tf.NonMaxSuppressionV5", limits=_UNLESS_PADDED)
def scored_suppression(
    boxes: Value, scores: Value, limit: Value, most_overlap: Value, floor: Value, sigma: Value
) -> list[Value]:
    scores = core.with_rank(scores, 1)
    if sigma.constant is not None and not sigma.constant:
        positions, count = counted_suppression(boxes, scores, limit, most_overlap, floor)
        return [positions, core.gather(scores, positions, axis=0), count]
    most = core.size_value(smaller(core.entries(limit)[0], scores.shape[0]), i32)
    *padded, count = padded_suppression(boxes, scores, most, most_overlap, floor, sigma)
    return [*(core.narrow(each, 0, 0, core.entries(count)[0]) for each in padded), count]
