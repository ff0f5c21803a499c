import tensorflow as tf

from tests.support.cases import assert_same_results, case, const, each, float32, int32, int64, noise, tf_graph, tf_model
from tests.support.op_tables import each_op
from tests.support.tflite import lite_model

SIZED_BY_DATA = {"tosa": "depends on the data"}
OUTER, INNER = int64([0, 2, 2, 4]), int64([0, 0, 3, 4, 6])
ENTRIES = int64([[0, 1], [2, 0], [2, 3]]), noise(3), const(int64([3, 4]))
LOGITS = tf.one_hot([[0, 2], [0, 1], [2, 1], [0, 0], [1, 2]], 3, 2.5, -1.0).numpy()


def dense(shape, values, default, *partitions, kinds=None, **more):
    kinds = kinds or ["ROW_SPLITS"] * len(partitions)
    return case(const(int64(shape)), values, default, list(partitions), row_partition_types=kinds, **more)


ROWS = {
    "RaggedRange": {
        "empty and backward": case(int32([1, 5, 7]), int32([6, 2, 0]), int32([2, 1, -3]), refused_by=SIZED_BY_DATA),
        "floats": case(const(0.5), float32([2, 0]), const(0.5), refused_by=SIZED_BY_DATA),
    },
    "RaggedGather": {
        "two levels, by a matrix": case(
            [OUTER, INNER], noise(6, 2), int32([[2, 1], [0, 2]]), OUTPUT_RAGGED_RANK=3, refused_by=SIZED_BY_DATA
        )
    },
    "RaggedTensorToSparse": {"two levels": case([OUTER, INNER], noise(6))},
    "RaggedTensorToTensor": {
        "cut and filled": dense([5, 2, 2], noise(6, 2), float32([7, 8]), INNER),
        "open rows": dense([-1, 4], noise(6), float32(7), INNER),
        "least shape": dense(-1, noise(6), float32(7), OUTER, INNER, refused_by=SIZED_BY_DATA),
        "row numbers": dense(
            [3, 2], noise(3), float32(7), const(int64(3)), int64([0, 2, 2]), kinds=["FIRST_DIM_SIZE", "VALUE_ROWIDS"]
        ),
    },
    "SparseTensorDenseMatMul": {
        "an empty row": case(*ENTRIES, noise(4, 2)),
        "adjoints": case(*ENTRIES, noise(2, 3), adjoint_a=True, adjoint_b=True),
    },
    "CTCGreedyDecoder": {
        "merged": case(LOGITS, int32([5, 3]), merge_repeated=True, refused_by=SIZED_BY_DATA),
        "first class blank": case(LOGITS, int32([2, 5]), blank_index=0, refused_by=SIZED_BY_DATA),
    },
}


@each_op(ROWS)
def test_tensorflow(op, row, target):
    assert_same_results(tf_model(op, row), target)


BAGS = int32([1, 3, 0]), int32([[0, 0], [2, 0], [2, 1]]), const([3, 2]), float32([1, 2, 4]), const(noise(4, 2, 2))
LITE = {
    "EMBEDDING_LOOKUP_SPARSE": {way: case(*BAGS, combiner=way, results="float32") for way in ("SUM", "MEAN", "SQRTN")},
    "HASHTABLE_LOOKUP": {
        "a key is missing": case(int32([9, 4, -3]), const([-3, 0, 9]), noise(3, 2), results=["float32", "uint8"])
    },
}


@each_op(LITE)
def test_lite(op, row, target):
    assert_same_results(lite_model(op, row), target)


def fixed_bins(x):
    return tf.math.bincount(x, minlength=5, maxlength=5, axis=-1)


@each({"as Keras encodes categories": case(int32([[1, 1, 7], [0, 2, 1]]))})
def test_a_fixed_number_of_bins_is_a_fixed_size(row, target):
    assert_same_results(tf_graph(fixed_bins, row), target)
