import keras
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
    int8,
    int32,
    int64,
    noise,
    tf_graph,
    uint8,
)
from tests.support.tables import DATA_SIZED, each_op

INF, NAN = np.inf, np.nan
TIES = float32([[1, 5, 5, 1, 5], [2, 2, 2, 2, 2], [2, -4, 5, -4, 5]])
NONE = const(int32([]))

REDUCTIONS = {
    "Sum SUM Mean MEAN Prod REDUCE_PROD Max REDUCE_MAX Min REDUCE_MIN": {
        "negative axis, open size": case(noise(2, 3, 4, open=[0, 2]), const([0, -1]), keep_dims=True),
        "integers": case(noise(3, 4, dtype="int32", low=-9, high=9), const(1)),
    },
    "Sum Mean Max": {"no axes": case(noise(2, 3), NONE), "NaN": case(float32([[1, NAN], [INF, 2]]), const(1))},
    "Sum Prod Max Min": {"bytes": case(uint8([[200, 100, 3]]), const(1))},
    "Mean MEAN": {"the sum passes 32 bits": case(int32([[2**31 - 1, 2**31 - 2], [-8, 1], [8, -1]]), const(1))},
    "SUM MEAN": {"an axis twice": case(noise(2, 3), const([1, -1]))},
    "Any REDUCE_ANY All REDUCE_ALL": {"rows": case(boolean([[0, 0], [0, 1], [1, 1]]), const([1]))},
    "EuclideanNorm": {"floats": case(noise(3, 4), const([-1]), keep_dims=True)},
    "ArgMax ArgMin": {
        "ties": case(TIES, const(-1)),
        "int32 from integers": case(int32(TIES), const(0), output_type="int32"),
        "bool": case(boolean([[0, 1, 1], [1, 0, 0]]), const(1)),
        "NaN": case(float32([[1, NAN, 3], [2, 1, NAN], [NAN] * 3]), const(1)),
    },
    "ARG_MAX ARG_MIN": {
        "ties": case(TIES, const([1]), output_type="int64", results="int64"),
        "NaN": case(float32([[1, NAN, 3], [2, 1, NAN]]), const([1]), output_type="int32", results="int32"),
        "int8": case(int8(TIES), const(-2), output_type="int32", results="int32"),
    },
    "Cumsum CUMSUM Cumprod CumulativeLogsumexp": {
        "plain": case(noise(2, 7), const(-1)),
        "exclusive and reversed": case(noise(5, 2, open=[0]), const(0), exclusive=True, reverse=True),
    },
    "Cumsum": {"integers, open axis": case(noise(6, dtype="int32", open=[0]), const(0), exclusive=True)},
    "CumulativeLogsumexp": {"extremes": case(float32([-INF, -INF, -900, 500, 500]), const(0))},
    "TopKV2 TOPK_V2": {"ties": case(TIES, const(3)), "all of them": case(noise(6, dtype="int32"), const(6))},
    "NthElement": {"from below": case(TIES, const(1)), "from above": case(noise(2, 5), const(1), reverse=True)},
    "InTopKV2": {
        "ties": case(TIES, int32([4, 3, 0]), const(2)),
        "no such class, or not finite": case(float32([[1, 2], [1, 2], [NAN, 2]]), int32([2, -1, 1]), 2),
    },
    "InTopK": {"plain": case(noise(4, 5), int32([0, 1, 2, 3]), k=2)},
    "LowerBound UpperBound": {"ties": case(float32([[0, 3, 3, 9], [1, 2, 3, 4]]), float32([[3, -1, 10], [4, 1, 2.5]]))},
    "Bucketize BUCKETIZE": {
        "on the boundaries": case(float32([[-5, 0, 0.5], [10, INF, NAN]]), boundaries=[0, 0.5, 10]),
        "integers": case(int32([-1, 0, 1, 11]), boundaries=[0, 0.5, 10]),
    },
}


@each_op(REDUCTIONS)
def test_reductions(model, target):
    assert_same_results(model(), target)


ROWS, SORTED = noise(5, 2), int32([0, 0, 2, 2, 3])
SEGMENTS = {
    "SEGMENT_SUM": {"no gaps": case(ROWS, const([0, 0, 1, 2, 2]))},
    "SegmentSum SegmentProd SegmentMax SegmentMin SegmentMean": {
        "one is empty": case(ROWS, const(SORTED)),
        "numbers are an input": case(ROWS, SORTED, refused_by=DATA_SIZED),
    },
    "UnsortedSegmentSum UNSORTED_SEGMENT_SUM UnsortedSegmentProd UNSORTED_SEGMENT_PROD "
    "UnsortedSegmentMax UNSORTED_SEGMENT_MAX UnsortedSegmentMin UNSORTED_SEGMENT_MIN": {
        "dropped and empty": case(ROWS, int32([2, -1, 0, 2, 0]), const(4)),
        "integers by a matrix": case(noise(2, 2, 3, dtype="int32"), int32([[1, 0], [1, 3]]), const(4)),
    },
    "SparseSegmentSum SparseSegmentMean SparseSegmentSqrtN": {
        "one is empty": case(ROWS, int64([4, 0, 1, 1, 3]), const(SORTED))
    },
    "SparseSegmentSumWithNumSegments SparseSegmentMeanWithNumSegments SparseSegmentSqrtNWithNumSegments": {
        "the last is empty": case(ROWS, int32([4, 0, 1, 1, 3]), SORTED, const(5))
    },
    "Bincount DenseBincount": {
        "some are too large": case(int32([1, 1, 7, 0, 4]), const(4), NONE),
        "weights": case(int32([1, 1, 3]), const(4), noise(3)),
    },
    "DenseBincount": {"rows": case(int32([[1, 1, 3], [0, 2, 2]]), const(3), NONE, binary_output=True)},
}


@each_op(SEGMENTS)
def test_segments(model, target):
    assert_same_results(model(), target)


@each({"zeros of both signs": case(float32([[-0.0, 0, -1], [0, -0.0, 1], [-INF, INF, 2]]))})
def test_keras_argmax(row, target):
    model = tf_graph(lambda x: [keras.ops.argmax(x, 1), keras.ops.argmin(x, 1), keras.ops.signbit(x)], row)
    assert_same_results(model, target)


@pytest.mark.parametrize("target", ["core", "tosa", "onnx"])
def test_top_k_passes_over_nan(target):
    """TensorFlow has no order for NaN: the top one of [1, 3, 2, 0, NaN] can be the 1."""
    model = tf_graph(tf.math.top_k, case(float32([[1, 3, 2, 0, NAN], [NAN, 1, NAN, 2, -5]]), k=3))
    assert_same_results(
        model._replace(expected=[[float32([[3, 2, 1], [2, 1, -5]]), int32([[1, 2, 0], [3, 1, 4]])]]), target
    )
