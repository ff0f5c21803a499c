import numpy as np
import pytest
import tensorflow as tf

from tests.support.cases import assert_same_results, case, float32, int32, noise, tf_graph
from tests.support.ir_text import kinds
from tests.support.targets import converted

W = noise(3, 3, 4, 4).array
SCALE, SHIFT = float32([2, -0.5, 0, 3]), float32([1, 2, -3, 0.5])


def conv(x, padding="SAME"):
    return tf.nn.conv2d(x, W, 1, padding)


def batch_norm(x):
    return tf.compat.v1.nn.fused_batch_norm(x, SCALE, SHIFT, -SHIFT, SCALE**2 + 1, is_training=False)[0]


IMAGE = noise(2, 4, 4, 4)
PADS = [[0, 0], [1, 2], [0, 1], [0, 0]]
SPECIAL = float32([np.nan, np.inf, -0.0, 1])

# What is built, on which input, and the core ops that must be left.
GRAPHS = {
    "batch norm": (lambda x: batch_norm(tf.nn.bias_add(conv(x), SHIFT)), IMAGE, ["conv"]),
    "written out": (lambda x: (conv(x) - SHIFT) * SCALE + SHIFT.reshape(1, 1, 1, 4), IMAGE, ["conv"]),
    "depthwise": (
        lambda x: batch_norm(tf.nn.depthwise_conv2d(x, W[:, :, :2, :2], [1] * 4, "SAME")),
        noise(1, 4, 4, 2),
        ["conv"],
    ),
    "dense": (lambda x: (x @ W[0, 0]) * SCALE + SHIFT, noise(3, 4), ["dense"]),
    "1-D": (lambda x: tf.nn.conv1d(x, W[0], 1, "SAME") * SCALE + SHIFT, noise(1, 5, 4), ["reshape", "conv", "reshape"]),
    "along another axis": (lambda x: conv(x) * SCALE[:, None], IMAGE, ["conv", "mul"]),
    "to a higher rank": (lambda x: conv(x) + SHIFT.reshape(1, 1, 1, 1, 4), IMAGE, ["conv", "add"]),
    "a second reader": (lambda x: [y := conv(x), y * SCALE], IMAGE, ["conv", "mul"]),
    "an infinite scale": (lambda x: (x @ W[0, 0]) * float32([1, np.inf, 1, 1]), noise(3, 4), ["dense", "mul"]),
    "pad": (lambda x: conv(tf.pad(x, PADS), "VALID"), IMAGE, ["conv"]),
    "pad with ones": (lambda x: conv(tf.pad(x, PADS, constant_values=1), "VALID"), IMAGE, ["pad", "conv"]),
    "times one": (lambda x: tf.exp(1.0 * x / 1.0 - 0.0), SPECIAL, ["exp"]),
    "times zero": (lambda x: x * 0.0, SPECIAL, ["mul"]),
    "plus float zero": (lambda x: tf.math.reciprocal(x + 0.0), SPECIAL, ["add", "reciprocal"]),
    "plus integer zero": (lambda x: -((x + 0 + 7) - 7), int32([1, -2]), ["neg"]),
    "ones that broadcast": (lambda x: x * np.ones((2, 4), np.float32), SPECIAL, ["mul"]),
    "computed twice": (lambda x: tf.exp(x + 2) * tf.exp(x + 2), SPECIAL, ["add", "exp", "mul"]),
}
ROWS = {name: case(operand) for name, (_, operand, _) in GRAPHS.items()}


@pytest.mark.parametrize("name", GRAPHS)
def test_results_do_not_change(name, target):
    assert_same_results(tf_graph(GRAPHS[name][0], ROWS[name]), target, atol=1e-4)


@pytest.mark.parametrize("name", GRAPHS)
def test_what_is_left(name):
    model = tf_graph(GRAPHS[name][0], ROWS[name])
    assert kinds(converted(model.data, "core", **model.options)) == GRAPHS[name][2]
