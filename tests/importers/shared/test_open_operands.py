"""Axes, strides, blocks and diagonals that are inputs. One converted model must be right for each of their values."""

import numpy as np
import pytest
import tensorflow as tf

from tests.support.cases import assert_same_results, case, each, int32, int64, noise, tf_graph

raw = tf.raw_ops
X = noise(2, 4, 6, open=[0])
TARGETS = pytest.mark.parametrize("target", ["core", "onnx"])


def by_one_axis(x, axis):
    moved = tf.expand_dims(x, axis), tf.concat([x, x + 1], axis), *tf.split(x, 2, axis), tf.gather(x, [1, 0], axis=axis)
    return *moved, tf.argmin(x, axis), tf.cumsum(x, axis, exclusive=True), tf.math.cumprod(x, axis, reverse=True)


def by_axes(x, axes):
    return (
        tf.reduce_sum(x, axes),
        tf.reduce_mean(x, axes, keepdims=True),
        tf.reduce_any(x > 1, axes),
        tf.reverse(x, axes),
    )


def by_steps(x, at):
    return x[:, :: at[2]], x[..., at[0] : at[1] : at[2]], x[1, at[0] :: at[2], : at[1] : at[2]]


def by_blocks(x, block):
    batched = tf.space_to_batch(x, block, [[0, 2], [0, 0]])
    return batched, tf.batch_to_space(batched, block, [[1, 0], [0, 2]])


def by_diagonals(x, k):
    band = raw.MatrixDiagPartV3(input=x, k=k, padding_value=9.0)
    filled = raw.MatrixDiagV3(diagonal=band, k=k, num_rows=-1, num_cols=-1, padding_value=7.0) if k.shape == () else x
    return band, filled, raw.MatrixSetDiagV3(input=x, diagonal=-band, k=k) if k.shape == () else x


def packed_diagonals(x, k):
    return raw.MatrixDiagV3(diagonal=x[:, :3], k=k[:2], num_rows=k[2], num_cols=k[3], padding_value=7.0)


ROWS = {
    "one axis": (by_one_axis, [0, -1, 1]),
    "axes": (by_axes, [[0, 2], [-1, 1]]),
    "steps": (by_steps, [[1, 5, 2], [-2, 0, -1], [9, -9, -4], [3, 2, 1], [-9, 9, 3]]),
    "blocks": (by_blocks, [[2, 3], [3, 1]]),
    "one diagonal": (by_diagonals, [0, 3, -2]),
    "a band, or one diagonal": (by_diagonals, [[-1, 2], [1, 1], [-3, -2]]),
    "a matrix of diagonals": (packed_diagonals, [[-1, 1, -1, -1], [0, 2, 6, 8], [1, 1, -1, 9], [-3, -1, 7, -1]]),
}


def assert_right_for_all(function, operand_lists, target):
    models = [tf_graph(function, case(*operands)) for operands in operand_lists]
    calls, expected = [each.calls[0] for each in models], [each.expected[0] for each in models]
    assert_same_results(models[0]._replace(calls=calls, expected=expected), target)


@TARGETS
@each(ROWS)
def test_operands_that_are_inputs(row, target):
    function, values = row
    assert_right_for_all(function, [(X, int32(value)) for value in values], target)


@TARGETS
def test_squeeze_drops_an_open_size_only_when_it_is_one(target):
    batches = [[noise(size, 1, 3, open=[0])] for size in (4, 1)]
    assert_right_for_all(lambda x: tf.tanh(tf.squeeze(x)), batches, target)


@TARGETS
def test_a_reader_that_needs_a_rank_gives_a_squeeze_its_sizes(target):
    assert_right_for_all(
        lambda x: raw.MatMul(a=tf.squeeze(x), b=np.ones((3, 2), "f4")), [[noise(4, 1, 3, open=[0])]], target
    )


@TARGETS
def test_a_rank_that_an_input_sets(target):
    def function(x, sizes):
        x = tf.reshape(x, sizes)
        return tf.squeeze(x), tf.squeeze(x, [-1]), tf.math.segment_mean(x, [0, 2])

    shapes = [case(int64(sizes)).operands[0]._replace(open=(0,)) for sizes in ([2, 3, 1], [2, 1, 1, 3, 1])]
    assert_right_for_all(function, [(noise(6), sizes) for sizes in shapes], target)


def of_sets(a, b):
    others = tf.sparse.from_dense(b)
    results = [
        tf.sets.union(a, b),
        tf.sets.intersection(a, others),
        tf.sets.difference(tf.sparse.from_dense(a), others),
    ]
    results.append(tf.sets.difference(a, b, aminusb=False))
    counts = tf.math.bincount(tf.sparse.from_dense(tf.abs(a[0])), minlength=4, axis=-1)
    return *((each.indices, each.values, each.dense_shape) for each in results), tf.sets.size(others), counts


@TARGETS
def test_sets(target):
    def members(count, low):
        return noise(2, 3, count, dtype="int32", low=low, high=low + 4, open=[2])

    assert_right_for_all(of_sets, [(members(5, -2), members(3, low)) for low in (-1, 10)], target)


def mapped(values, outer, inner):
    rows, nested = (
        tf.RaggedTensor.from_nested_row_splits(values, each, validate=False) for each in ([inner], [outer, inner])
    )
    doubled, spec = tf.map_fn(lambda row: row * 2, nested), tf.RaggedTensorSpec([None, 2], ragged_rank=0)
    longer = tf.map_fn(lambda row: tf.concat([row, row[:1]], 0), rows, fn_output_signature=spec)
    sums = tf.map_fn(tf.reduce_sum, rows, fn_output_signature=tf.float32)
    return doubled.flat_values, *doubled.nested_row_splits, longer.values, longer.row_splits, sums


@TARGETS
def test_ragged_tensors_in_loops(target):
    assert_right_for_all(mapped, [(noise(6, 2, open=[0]), int64([0, 2, 2, 4]), int64([0, 0, 3, 4, 6]))], target)
