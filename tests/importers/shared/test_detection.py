import numpy as np

from tests.support.cases import assert_same_results, case, const, each, float32, noise, tf_model
from tests.support.op_tables import each_op
from tests.support.tflite import lite_model

CORNERS = noise(12, 2, low=0, high=0.5).array
BOXES = np.concatenate([CORNERS, CORNERS + noise(12, 2, low=0.3, high=0.7, seed=1).array], 1)
BOXES[3] = BOXES[3, [2, 3, 0, 1]]  # any two opposite corners will do
SCORES = noise(12, low=0, high=1).array
HALVES = float32([[0, 0, 1, 1], [0, 0, 1, 0.5], [2, 2, 2, 3]]), float32([0.9, 0.8, 0.1])  # the last box is empty


def hard(**attrs):
    return {
        "more than fit": case(BOXES, SCORES, const(3), const(0.4), const(0.0), **attrs),
        "fewer than fit": case(BOXES, SCORES, const(15), 0.3, 0.25, **attrs),
        "none": case(BOXES, SCORES, const(2), const(0.5), const(1.0), **attrs),
        "overlap at the limit, and an empty box": case(*HALVES, const(4), const(0.5), const(0.0), **attrs),
    }


def soft(**attrs):
    return {
        "soft": case(BOXES, SCORES, const(10), const(0.5), const(0.2), const(0.25), **attrs),
        "sigma is zero": case(BOXES, SCORES, const(10), const(0.4), const(0.1), 0.0, **attrs),
    }


def combined(boxes, **attrs):
    return case(boxes, noise(2, 12, 3, low=0, high=1), const(2), const(7), const(0.3), const(0.3), **attrs)


TENSORFLOW = {
    "NonMaxSuppressionV4": hard(pad_to_max_output_size=True)
    | {"ties": case(BOXES, SCORES.round(), const(6), const(0.4), const(-np.inf), pad_to_max_output_size=True)},
    "NonMaxSuppressionV5": soft(pad_to_max_output_size=True),
    "CombinedNonMaxSuppression": {
        "shared boxes": combined(np.stack([BOXES, BOXES[::-1]])[:, :, np.newaxis]),
        "boxes per class": combined(
            np.stack([np.roll(BOXES, n, 0) for n in range(6)]).reshape(2, 12, 3, 4),
            pad_per_class=True,
            clip_boxes=False,
        ),
    },
}


@each_op(TENSORFLOW)
def test_tensorflow_suppression(op, row, target):
    assert_same_results(tf_model(op, row), target)


@each_op(
    {
        "NON_MAX_SUPPRESSION_V4": hard(results=["int32", "int32"]),
        "NON_MAX_SUPPRESSION_V5": soft(results=["int32", "float32", "int32"]),
    }
)
def test_lite_suppression(op, row, target):
    assert_same_results(lite_model(op, row), target)


def detection(scores, coordinates=4, **options):
    anchors = const(noise(20, 4, low=0.2, high=0.8))
    defaults = {
        "num_classes": 3, "max_detections": 4, "max_classes_per_detection": 1, "nms_score_threshold": 0.0,
        "nms_iou_threshold": 0.3, "y_scale": 10.0, "x_scale": 8.0, "h_scale": 5.0, "w_scale": 4.0,
    }  # fmt: skip
    return case(noise(1, 20, coordinates), scores, anchors, results=["float32"] * 4, **defaults | options)


CLASSES = noise(1, 20, 4, low=0, high=1).array
TIED = (CLASSES * 3).round() / 4


@each(
    {
        "fast": detection(CLASSES),
        "fast, ties": detection(TIED),
        "fast, two classes for a box": detection(CLASSES, max_classes_per_detection=2),
        "fast, key points and no background": detection(CLASSES, 6, num_classes=4),
        "regular": detection(CLASSES, use_regular_nms=True, detections_per_class=2, max_detections=5),
        "regular, ties": detection(TIED, use_regular_nms=True, max_detections=9),
        "regular, too few": detection(TIED, use_regular_nms=True, max_detections=30, nms_score_threshold=0.75),
    }
)
def test_detection_post_process(row, target):
    assert_same_results(lite_model("TFLite_Detection_PostProcess", row), target)
