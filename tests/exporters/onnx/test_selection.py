"""Source ops whose results depend on the data in size or in choice: masks, suppression and tables."""

import numpy as np
import pytest
import tensorflow as tf

from tests.support.cases import (
    assert_same_results,
    boolean,
    case,
    const,
    each,
    float32,
    int32,
    int64,
    noise,
    operand,
    tf_graph,
    tf_model,
)  # fmt: skip
from tests.support.tflite import lite_model

FROM_DATA = {"tosa": "the size of its result depends on the data"}


def varying(*operands, **attrs):
    return case(*operands, refused_by=FROM_DATA, **attrs)


WHERE = {
    "matrix": varying(noise(3, 4, dtype="bool")),
    "none true": varying(boolean([False, False])),
    "numbers": varying(float32([[0, 0.5], [np.nan, -0.0]])),
    "open size": varying(noise(5, 2, 2, dtype="bool", open=[0])),
}


@each(WHERE)
def test_where(row, target):
    assert_same_results(tf_model("Where", row), target)


def test_lite_where(target):
    assert_same_results(lite_model("WHERE", WHERE["matrix"], results="int64"), target)


@each(
    {"rows": varying(noise(6, 3), noise(6, dtype="bool")), "entries": varying(noise(2, 3), noise(2, 3, dtype="bool"))}
)
def test_boolean_mask(row, target):
    assert_same_results(tf_graph(tf.boolean_mask, row), target)


def test_a_constant_mask_has_a_known_size(target):
    assert_same_results(tf_graph(tf.boolean_mask, case(noise(3, 2), const([True, False, True]))), target)


UNIQUE = {
    "int32": varying(int32([4, 1, 4, -2, 1, 4])),
    "floats": varying(float32([2.5, 0, 2.5, -1]), out_idx=tf.int64),
    "NaN and signed zeros": varying(float32([1, np.nan, 0, np.nan, 1, -0.0, np.inf])),
    "open size": varying(operand(int64([7, 7, 1 << 40]), open=[0])),
}


@each(UNIQUE)
def test_unique(row, target):
    assert_same_results(tf_model("UniqueWithCounts", row), target)


def test_unique_columns(target):
    assert_same_results(tf_model("UniqueV2", varying(int32([[3, 1, 3], [0, 2, 0]]), const([1]))), target)


@pytest.mark.parametrize("typed", [int32, float32])
@pytest.mark.parametrize("target", ["onnx", "tflite"])
def test_unique_of_nothing(typed, target):
    assert_same_results(tf_model("Unique", case(operand(typed([]), open=[0]))), target)


def test_lite_unique(target):
    assert_same_results(lite_model("UNIQUE", UNIQUE["int32"], results=["int32", "int32"]), target)


def test_dynamic_partition(target):
    row = varying(noise(2, 3, 2), int32([[0, 2, 0], [2, 2, 0]]), num_partitions=3)
    assert_same_results(tf_model("DynamicPartition", row), target)


def test_list_difference(target):
    assert_same_results(tf_model("ListDiff", varying(int32([5, 1, 2, 5, 3]), int32([2, 9]))), target)


def test_sparse_fill_empty_rows(target):
    row = varying(int64([[3, 1], [0, 2], [3, 0]]), float32([1, 2, 3]), const(int64([5, 3])), float32(-1))
    assert_same_results(tf_model("SparseFillEmptyRows", row), target)


def test_sparse_reshape():
    row = case(int64([[0, 1, 2], [1, 2, 3]]), int64([2, 3, 4]), int64([-1, 6]))
    assert_same_results(tf_model("SparseReshape", row), "onnx")


BOXES, SCORES = noise(24, 4, low=0, high=1), noise(24, low=-0.2, high=1)  # half of the corners are swapped
HALVES = float32([[0, 0, 1, 2], [0, 0, 1, 1], [5, 5, 5, 5]]), float32([0.9, 0.8, 0.8])  # the overlap is just 0.5
SUPPRESSION = {
    "thresholds are constants": (BOXES, SCORES, const(10), const(0.3), const(0.1)),
    "thresholds are inputs": (BOXES, SCORES, const(30), 0.2, 0.5),
    "overlap at the threshold": (*HALVES, const(3), const(0.5), const(0.0)),
    "score at the threshold": (*HALVES, const(3), const(0.6), const(0.8)),
    "no overlap is allowed": (BOXES, SCORES, const(4), const(0.0), const(-1.0)),
    "none is good enough": (BOXES, SCORES, const(3), const(0.5), const(2.0)),
}


@each({name: varying(*operands) for name, operands in SUPPRESSION.items()})
def test_suppression(row, target):
    assert_same_results(tf_model("NonMaxSuppressionV3", row), target)


@pytest.mark.parametrize("target", ["onnx", "tflite"])
def test_suppression_of_an_open_number_of_boxes(target):
    for count in (0, 9):
        row = case(noise(count, 4, open=[0]), noise(count, open=[0]), 5, iou_threshold=0.1)
        assert_same_results(tf_model("NonMaxSuppression", row), target)
        if count or target != "tflite":  # LiteRT prepares a loop that never runs, and refuses an ARG_MAX of nothing
            assert_same_results(tf_model("NonMaxSuppressionV5", case(*row.operands, 0.5, 0.0, 0.3)), target)


@each(
    {
        "sigma": varying(BOXES, SCORES, const(1000), const(0.3), const(0.2), const(0.25)),
        "sigma is a zero input": varying(BOXES, SCORES, const(8), const(0.3), const(0.1), 0.0),
        "no sigma": varying(BOXES, SCORES, const(10), const(0.3), const(0.1), const(0.0)),
    }
)
def test_suppression_with_scores(row, target):
    assert_same_results(tf_model("NonMaxSuppressionV5", row), target)


def test_suppression_with_a_count(target):
    assert_same_results(tf_model("NonMaxSuppressionV4", varying(*SUPPRESSION["thresholds are inputs"])), target)
