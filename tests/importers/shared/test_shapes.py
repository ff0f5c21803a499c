import numpy as np
import pytest
import tensorflow as tf

from tests.support.cases import (
    assert_same_results,
    boolean,
    case,
    const,
    each,
    int32,
    int64,
    noise,
    tf_graph,
    uint8,
)  # fmt: skip
from tests.support.tables import DATA_SIZED, NOT_EMPTY, called, each_op

OPEN = noise(2, 3, 4, open=[0, 2])

SHAPES = {
    "Shape Size": {"open": case(OPEN), "int64": case(noise(2, 3), out_type="int64")},
    "SHAPE": {"open": case(OPEN, out_type="int32", results="int32")},
    "Rank RANK ZerosLike ZEROS_LIKE OnesLike": {"open": case(OPEN)},
    "ShapeN": {"two": case([OPEN, noise(5)])},
    "Reshape RESHAPE": {
        "open": case(OPEN, const([-1, 3, 2])),
        "to a scalar": case(noise(1, 1), const(int32([]))),
        "sizes are an input": case(noise(2, 6), int32([4, -1]), refused_by=DATA_SIZED),
    },
    "Reshape": {"empty": case(noise(0, 3), const([3, 0]), refused_by=NOT_EMPTY)},
    "RESHAPE": {"by option": case(noise(2, 3), new_shape=[3, -1]), "old scalar": case(noise(1), new_shape=[0])},
    "Squeeze SQUEEZE": {"all": case(noise(1, 3, 1))},
    "Squeeze": {"open": case(noise(1, 3, 1, open=[0, 1]), axis=[0, -1])},
    "SQUEEZE": {"some": case(noise(1, 3, 1), squeeze_dims=[-1])},
    "ExpandDims EXPAND_DIMS": {"last": case(OPEN, const(-1)), "inner": case(noise(2, 3), const([1]))},
    "Transpose TRANSPOSE ConjugateTranspose": {
        "open": case(OPEN, const([2, 0, 1])),
        "negative axes": case(noise(2, 3), const([-1, 0])),
    },
    "InvertPermutation": {"plain": case(int32([3, 0, 1, 2]))},
    "ConcatV2": {
        "open": case([OPEN, noise(2, 3, 1, open=[0])], const(-1)),
        "one is empty": case([noise(2, 3), const(noise(0, 3))], const(0)),
        "bool": case([boolean([1, 0]), boolean([1])], const(0)),
    },
    "Concat": {"axis first": case(const(1), [noise(2, 3), noise(2, 1)])},
    "CONCATENATION": {"last axis": case([noise(2, 3), noise(2, 1)], axis=-1)},
    "Pack": {"open": case([OPEN, OPEN], axis=-2), "one scalar": case([noise()])},
    "PACK": {"last axis": case([noise(2, 3), noise(2, 3)], axis=-1, values_count=2)},
    "Unpack UNPACK": {"open": case(OPEN, num=3, axis=-2), "one": case(noise(1), num=1)},
    "Split": {"open axis": case(const(-1), OPEN, num_split=2), "fixed": case(const(1), OPEN, num_split=3)},
    "SPLIT": {"halves": case(const(-1), noise(2, 4), num_splits=2, results=["float32"] * 2)},
    "SplitV": {
        "the rest": case(noise(2, 7), const([2, -1, 1]), const(1), num_split=3),
        "the rest of an open axis": case(OPEN, const([-1, 1]), const(-1), num_split=2),
        "sizes are an input": case(noise(7), int32([2, -1]), const(0), num_split=2, refused_by=DATA_SIZED),
    },
    "SPLIT_V": {"the rest": case(noise(5), const([-1, 2]), const(0), num_splits=2, results=["float32"] * 2)},
    "Tile TILE": {
        "open": case(OPEN, const([2, 1, 3])),
        "counts are an input": case(uint8([[1, 200]]), int64([2, 3]), refused_by=DATA_SIZED),
    },
    "BroadcastTo": {"new and old axes": case(noise(3, 1, open=[0]), const([2, 3, 4]))},
    "BROADCAST_TO": {"new and old axes": case(noise(3, 1), const([2, 3, 4]), version=2)},
    "BroadcastArgs BROADCAST_ARGS": {"ranks differ": case(int32([2, 1, 0, 4]), int32([3, 1, 1]))},
    "Fill FILL": {
        "value is an input": case(const([2, 3]), 1.5),
        "sizes are an input": case(int32([2, 3]), const(7), refused_by=DATA_SIZED),
    },
    "Empty": {"zeros": case(const([2, 3]), dtype="float32", init=True)},
    "Range RANGE": {
        "down": case(const(7), const(-3), const(-3)),
        "fractions": case(const(0.5), const(2.0), const(0.4)),
        "limit is an input": case(const(2), 9, const(3), refused_by=DATA_SIZED),
        "all are inputs": case(7, -3, -3, refused_by=DATA_SIZED),
        "floats are inputs": case(0.5, 2.0, 0.4, refused_by=DATA_SIZED),
    },
    "LinSpace": {"several": case(0.1, -7.0, const(6)), "one": case(3.0, 5.0, const(1))},
    "ReverseV2 REVERSE_V2": {"open": case(OPEN, const([1, -1]))},
    "Reverse": {"flags": case(noise(2, 3), const(boolean([0, 1])))},
    "Roll": {
        "an axis twice": case(noise(3, 5), const([7, -1, 1]), const([1, 0, -1])),
        "shift is an input": case(OPEN, -5, const(2)),
    },
    "UnravelIndex": {"list": case(int32([22, 41, 0]), const([7, 6])), "scalar": case(17, const([2, 3, 4]))},
    "DataFormatVecPermute": {"whole": case(int32([1, 2, 3, 4])), "spatial": case(int32([5, 6]), dst_format="NCWH")},
    "DataFormatDimMap": {"all axes": case(np.arange(-4, 4, dtype="int32"))},
    "SpaceToDepth SPACE_TO_DEPTH": {"open": case(noise(2, 4, 6, 3, open=[0, 1]), block_size=2)},
    "DepthToSpace DEPTH_TO_SPACE": {"open": case(noise(2, 2, 1, 18, open=[0, 1]), block_size=3)},
    "SpaceToBatchND SPACE_TO_BATCH_ND": {
        "padded": case(noise(2, 3, 5, 2, open=[0, 1]), const([2, 3]), const([[1, 0], [0, 1]])),
        "one axis": case(noise(1, 4, 2), const([2]), const([[0, 0]])),
    },
    "BatchToSpaceND BATCH_TO_SPACE_ND": {
        "cropped": case(noise(12, 2, 2, 2, open=[0, 1]), const([2, 3]), const([[1, 0], [1, 2]])),
        "one axis": case(noise(4, 3, 2), const([2]), const([[0, 1]])),
    },
    "SpaceToBatch BatchToSpace": {"square": case(noise(4, 3, 2, 1), const([[1, 0], [0, 2]]), block_size=2)},
}


@each_op(SHAPES)
def test_shapes(model, target):
    assert_same_results(model(), target)


def flattened(x):
    return tf.reshape(x, [tf.shape(x)[0], tf.reduce_prod(tf.shape(x)[1:])])


def heads(x):
    batch, length, _ = tf.unstack(tf.shape(x))
    return tf.reshape(x, tf.stack([batch, length * 2, tf.shape(x)[2] // 2]))


def padded_to_multiple(x):
    return tf.pad(x, [[0, 0], [0, 0], [0, -tf.shape(x)[2] % 3]])


def sizes_after_reshape(x, sizes):
    y = tf.reshape(x, sizes)
    return tf.shape(y), tf.zeros_like(y)


COMPUTED_SIZES = {
    "flatten": case(OPEN, function=flattened),
    "heads": case(OPEN, function=heads),
    "padding": case(OPEN, function=padded_to_multiple),
    "positions": case(OPEN, function=lambda x: x + tf.cast(tf.range(tf.shape(x)[-1]), tf.float32)),
    "tile to the batch": case(OPEN, function=lambda x: tf.tile([[1.0, 2.0]], [tf.shape(x)[0], 1])),
    "through floats": case(OPEN, function=lambda x: tf.ones(tf.cast(tf.cast(tf.shape(x), tf.float32) * 1.5, tf.int32))),
    "all but the last": case(OPEN, function=lambda x: x[..., : tf.shape(x)[2] - 5]),
    "a -1 that comes as data": case(noise(2, 6), int32([-1, 4]), function=sizes_after_reshape, refused_by=DATA_SIZED),
    "nothing in between": case(noise(2, 3), function=lambda x: tf.reduce_max(x[:, 3:], 1) + tf.reduce_sum(x[:0])),
}


@each(COMPUTED_SIZES)
def test_computed_sizes(row, target):
    assert_same_results(tf_graph(called, row), target)


def through_channels_last(x, *, op):
    return tf.transpose(op(tf.transpose(x, [0, 2, 3, 1]), 2), [0, 3, 1, 2])


@pytest.mark.parametrize("target", ["core", "tosa", "onnx"])
@each({op.__name__: case(noise(1, 8, 2, 4), op=op) for op in (tf.nn.space_to_depth, tf.nn.depth_to_space)})
def test_blocks_in_channels_first(row, target):
    """TensorFlow has no CPU kernel for this layout, so the expected values come from the other one."""
    with tf.Graph().as_default() as graph:
        row.attrs["op"](tf.compat.v1.placeholder(tf.float32, [1, 8, 2, 4], "x0"), 2, data_format="NCHW", name="y0")
    model = tf_graph(through_channels_last, row)
    assert_same_results(model._replace(data=graph.as_graph_def().SerializeToString()), target)
