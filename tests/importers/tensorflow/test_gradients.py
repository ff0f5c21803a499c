"""Gradients as TensorFlow's tape builds them."""

import tensorflow as tf

from tests.support.cases import assert_same_results, case, each, noise, tf_graph

nn = tf.nn
STATISTICS = [noise(3, low=0.5, seed=seed).array for seed in range(4)]


def activations(x):
    functions = nn.relu, nn.relu6, nn.leaky_relu, nn.elu, nn.selu, nn.softplus, nn.softsign, nn.sigmoid, nn.tanh
    of_positives = tf.sqrt, tf.math.rsqrt, tf.math.reciprocal
    return tf.add_n([function(4 * x) for function in functions] + [function(x + 3) for function in of_positives])


def normalized(x):
    bias = tf.reduce_mean(x, [0, 1, 2])
    scale, _, mean, variance = STATISTICS
    return tf.compat.v1.nn.fused_batch_norm(
        nn.bias_add(x, bias), bias + scale, bias, mean, variance, is_training=False
    )[0]


FUNCTIONS = {
    "activations": activations,
    "normalization": normalized,
    "pools": lambda x: nn.avg_pool2d(nn.avg_pool2d(x, [3, 2], 2, "SAME"), 2, 1, "VALID"),
    "slices": lambda x: tf.concat([x[:, 1, ::-2], x[:, 2:, 0]], 1),
    "broadcasts": lambda x: (
        x * tf.reduce_max(x, [1, 2], keepdims=True) / STATISTICS[0] + x[:1] * x[: tf.shape(x)[0] // 2]
    ),
}


def gradient(x, *, function):
    return tf.gradients(tf.square(function(x)), x)


@each({name: case(noise(2, 5, 4, 3, open=[0]), function=function) for name, function in FUNCTIONS.items()})
def test_gradients(row, target):
    assert_same_results(tf_graph(gradient, row), target, rtol=1e-4, atol=1e-4)
