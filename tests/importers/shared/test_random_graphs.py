"""Random small TensorFlow graphs give the same results after conversion. A failure names its seed."""

import random

import numpy as np
import pytest
import tensorflow as tf

from tests.support.cases import assert_same_results, case, noise, tf_graph


class Grower:
    """Each step makes a tensor from an earlier one, `x`, whose real shape is known here even where the graph's is open.

    All steps are continuous, or decide by positions alone, so that rounding cannot send the two versions apart.
    """

    def __init__(self, seed):
        self.random = random.Random(seed)

    def axis(self, shape):
        return self.random.randrange(-len(shape), len(shape))

    def weights(self, *shape):
        return noise(*shape, low=-1, high=1, seed=self.random.randrange(99)).array

    def unary(self, x, shape):
        functions = [tf.abs, tf.negative, tf.tanh, tf.sigmoid, tf.sin, tf.atan, tf.math.erfc, tf.nn.relu, tf.nn.softmax]
        return self.random.choice(functions)(x), shape

    def binary(self, x, shape):
        op = self.random.choice([tf.add, tf.subtract, tf.multiply, tf.maximum, tf.minimum])
        sizes = [self.random.choice([1, size]) for size in shape[self.random.randrange(len(shape)) :]]
        other = self.random.choice(
            [self.weights(*sizes), tf.cos(x), tf.reduce_max(x, self.axis(shape), True), 0.0, 1.0]
        )
        return op(*self.random.sample([x, tf.convert_to_tensor(other)], 2)), shape

    def reduce(self, x, shape):
        op = self.random.choice([tf.reduce_sum, tf.reduce_mean, tf.reduce_max, tf.reduce_min])
        axis, keep = self.axis(shape), len(shape) == 1 or self.random.random() < 0.5
        return op(x, axis, keep), np.zeros(shape).sum(axis, keepdims=keep).shape

    def cumsum(self, x, shape):
        return tf.cumsum(x, self.axis(shape), *(self.random.random() < 0.5 for _ in range(2))), shape

    def transpose(self, x, shape):
        order = self.random.sample(range(len(shape)), len(shape))
        return tf.transpose(x, order), [shape[axis] for axis in order]

    def reshape(self, x, shape):
        kept = self.random.randrange(len(shape))
        rest = self.random.choice([-1, tf.reduce_prod(tf.shape(x)[kept:])])
        return tf.reshape(x, [*tf.unstack(tf.shape(x))[:kept], rest]), (*shape[:kept], int(np.prod(shape[kept:])))

    def subscript(self, x, shape):
        def item(size):
            start = self.random.randrange(-size, size)
            stop = self.random.choice([None, 99])
            return self.random.choice([start, slice(start, stop), slice(start, None, -2), slice(None), slice(None)])

        items = [item(size) for size in shape]
        items.insert(self.random.randint(0, len(items)), None)
        return x[tuple(items)], np.zeros(shape)[tuple(items)].shape

    def pad(self, x, shape):
        mode = self.random.choice(["CONSTANT", "SYMMETRIC"])
        amounts = [[self.random.randint(0, 1) for _ in range(2)] for _ in shape]
        return tf.pad(x, amounts, mode), np.pad(np.zeros(shape), amounts).shape

    def join(self, x, shape):
        axis = self.axis(shape)
        op, mirror = self.random.choice([(tf.concat, np.concatenate), (tf.stack, np.stack)])
        return op([x, tf.reverse(x, [axis]) * 0.5], axis), mirror([np.zeros(shape)] * 2, axis).shape

    def tile(self, x, shape):
        multiples = [self.random.choice([1, 1, 2]) for _ in shape]
        return tf.tile(x, multiples), [size * count for size, count in zip(shape, multiples)]

    def roll(self, x, shape):
        return tf.roll(x, self.random.randint(-4, 4), self.axis(shape)), shape

    def gather(self, x, shape):
        axis = self.axis(shape)
        indices = self.random.choices(range(shape[axis]), k=3)
        return tf.gather(x, indices, axis=axis), np.zeros(shape).take(indices, axis).shape

    def mask(self, x, shape):
        positions = tf.range(tf.shape(x)[-1])
        return tf.where(positions % 2 < 1, x, tf.zeros_like(x)), shape

    def dense(self, x, shape):
        weights = self.weights(shape[-1], 3)
        product = self.random.choice(
            [lambda: tf.tensordot(x, weights, 1), lambda: tf.einsum("...i,ij->...j", x, weights)]
        )
        return tf.tanh(product() + self.weights(3)), (*shape[:-1], 3)

    def gram(self, x, shape):
        if len(shape) < 2:
            return x[None], (1, *shape)
        return tf.tanh(tf.matmul(x, x, transpose_b=True) * 0.1), (*shape[:-1], shape[-2])

    def image(self, x, shape):
        if len(shape) != 4:
            return tf.expand_dims(x, -1), (*shape, 1)
        stride = self.random.randint(1, 2)
        sizes = (shape[0], *(-(-size // stride) for size in shape[1:3]))
        x = tf.ensure_shape(x, [None, None, None, shape[3]])
        if self.random.random() < 0.5:
            return self.random.choice([tf.nn.max_pool2d, tf.nn.avg_pool2d])(x, 2, stride, "SAME"), (*sizes, shape[3])
        return tf.nn.conv2d(x, self.weights(2, 3, shape[3], 2) * 0.3, stride, "SAME") * self.weights(2), (*sizes, 2)

    STEPS = (
        unary, binary, binary, reduce, cumsum, transpose, reshape, subscript, pad, join, tile, roll, gather, mask,
        dense, gram, image, image,
    )  # fmt: skip

    def grown(self, x, *, shape):
        """The last tensor, and one from the middle, which a rewrite must then keep."""
        made = [(x, shape)]
        while len(made) < 12:
            y, sizes = self.random.choice(self.STEPS)(self, *self.random.choice(made[-2:]))
            if len(sizes) <= 5 and np.prod(sizes) <= 600:
                made.append((y, tuple(sizes)))
        return made[-1][0], self.random.choice(made)[0]


def random_model(seed):
    grower = Grower(seed)
    shape = [grower.random.randint(1, 5) for _ in range(grower.random.randint(1, 4))]
    open_axes = [axis for axis in range(len(shape)) if seed % 2 and grower.random.random() < 0.6]
    return tf_graph(grower.grown, case(noise(*shape, open=open_axes), shape=shape))


@pytest.mark.parametrize("seed", [*range(24), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(24, 600))])
def test_random_graph(seed, target):
    assert_same_results(random_model(seed), target, rtol=1e-4, atol=2e-5)
