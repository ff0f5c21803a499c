"""The custom op that ends LiteRT's SSD detectors."""

from __future__ import annotations

from tensorferry import ops as core
from tensorferry.errors import Invalid
from tensorferry.ir import Value
from tensorferry.ir.types import f32, i32
from tensorferry.lowering.table import lowers
from tensorferry.ops.suppression import GONE, boxes_at, hard_picks, kept_where
from tensorferry_importers.shared._suppression import best_of_classes, zeroed_unless
from tensorferry_importers.shared.reductions import true_count


def _decoded(encodings: Value, anchors: Value, scales: list[float]) -> Value:
    """Corners, from a centre and a logarithmic size that are relative to each anchor's."""
    relative = core.div(core.narrow(encodings, 2, 0, 4), core.const(scales, f32))
    offset, growth = core.split(relative, axis=2, sizes=(2, 2))
    anchor_centre, anchor_size = core.split(core.reshape(anchors, (1, -1, 4)), axis=2, sizes=(2, 2))
    centre = core.add(core.mul(offset, anchor_size), anchor_centre)
    half = core.mul(core.mul(core.exp(growth), 0.5), anchor_size)
    return core.concat(core.sub(centre, half), core.add(centre, half), axis=2)


@lowers(
    "tfl.TFLite_Detection_PostProcess",
    limits="places past the last detection hold zeros, where LiteRT leaves what was in memory",
)
def detection_post_process(
    encodings: Value,
    scores: Value,
    anchors: Value,
    *,
    num_classes: int,
    max_detections: int,
    max_classes_per_detection: int,
    nms_score_threshold: float,
    nms_iou_threshold: float,
    y_scale: float,
    x_scale: float,
    h_scale: float,
    w_scale: float,
    detections_per_class: int = 100,
    use_regular_nms: bool = False,
) -> list[Value]:
    """The boxes, classes, scores and count of the detections in one image."""
    num_classes, count, per_box = int(num_classes), int(max_detections), int(max_classes_per_detection)
    background = scores.shape[2] - num_classes
    if background not in (0, 1) or min(num_classes, per_box) < 1:
        raise Invalid(f"its options do not fit the scores {scores.type!r}")
    if not scores.element.is_float:
        raise Invalid(f"its scores are {scores.type!r}, and neither floats nor quantized")
    if not 0 <= count * per_box <= i32.bounds[1]:
        raise Invalid(f"it asks for {count * per_box} detections")
    boxes = _decoded(encodings, anchors, [y_scale, x_scale, h_scale, w_scale])
    scores = core.narrow(core.squeeze(scores, axes=(0,)), 1, background, num_classes)

    def picked(scores: Value, count: int) -> list[Value]:
        candidates = kept_where(core.greater_equal(scores, nms_score_threshold), scores)
        return hard_picks(boxes, candidates, [count], core.scalar(nms_iou_threshold, f32))

    if use_regular_nms:  # each class on its own
        positions, best = picked(core.move_axis(scores, 1, 0), min(int(detections_per_class), count))
        found, labels, best = best_of_classes(boxes_at(boxes, positions), core.unsqueeze(best, axes=(0,)), count)
        is_valid = core.greater(best, GONE)
        results = [
            core.pad_axis(zeroed_unless(is_valid, x), 1, 0, count * (per_box - 1)) for x in (found, labels, best)
        ]
    else:  # each box by its best class
        positions, best = picked(core.unsqueeze(core.reduce_max(scores, axes=(1,)), axes=(0,)), count)
        is_valid, shown = core.greater(best, GONE), min(per_box, num_classes)
        best, labels = core.top_k(core.gather(scores, positions, axis=0), [shown])
        found = core.tile(core.unsqueeze(boxes_at(boxes, positions), axes=(2,)), (1, 1, shown, 1))
        rows = [core.pad_axis(zeroed_unless(is_valid, x), 2, 0, per_box - shown) for x in (found, labels, best)]
        results = [core.reshape(core.cast(x, to=f32), (1, count * per_box, *x.shape[3:])) for x in rows]
    return [*results, core.cast(true_count(is_valid), to=f32)]
