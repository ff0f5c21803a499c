"""Each spelling is recognised only if it is the real thing, and gives TensorFlow's values in every opset."""

from functools import partial

import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.support.cases import assert_same_results, case, each, noise, operand, tf_graph
from tests.support.ir_text import kinds
from tests.support.targets import converted

# [batch, length, heads, size]. The scores are large, so that a mask that is only added would show.
QUERY, KEY = noise(2, 3, 4, 6, low=-6, high=6, open=[0, 1]), noise(2, 7, 4, 6, low=-6, high=6, seed=1, open=[1])
MASK = np.random.default_rng(0).random((2, 1, 3, 7)) < [[[[0.6], [0], [1]]]]  # a row is masked all through
SCALE = noise(6).array


def scores(q, k):
    return tf.einsum("btnh,bsnh->bnts", q, k) / 2


def attended(weights, k):
    return tf.einsum("bnts,bsnh->btnh", weights, k + 1)


def plain(q, k, mask, axis=-1):
    return attended(tf.nn.softmax(scores(q, k), axis), k)


def filled(q, k, mask, fill=-1e9, after=lambda weights, mask: weights):
    return attended(after(tf.nn.softmax(tf.where(mask, scores(q, k), fill)), mask), k)


def padded(q, k, mask):
    """As transformers writes it, with the heads folded into the batch."""
    q, k, v = (tf.reshape(tf.transpose(x, [0, 2, 1, 3]), [8, -1, 6]) for x in (q, k, k + 1))
    bias = (1 - tf.cast(mask[:, :, :1], tf.float32)) * -10000
    apart = tf.reshape(tf.matmul(q, k, transpose_b=True), [2, 4, 3, 7]) + bias
    return tf.nn.softmax(tf.reshape(apart, [8, 3, 7]) + 1e-9) @ v


def causal(q, k, mask):
    later = tf.range(tf.shape(q)[1])[:, None] < tf.range(tf.shape(q)[1])
    return attended(tf.nn.softmax(tf.where(later, -np.inf, scores(q, q))), q)


def grouped(q, k, mask, spread=lambda x: tf.repeat(x, 2, axis=2)):
    weights = tf.nn.softmax(tf.where(mask, scores(q, spread(k[:, :, :2])), -1e9))
    return tf.einsum("bnts,bsnh->btnh", weights, spread(k[:, :, 2:]))


def grouped_in_place(q, k, mask):
    apart = tf.einsum("btgrh,bsgh->bgrts", tf.reshape(q, [2, 3, 2, 2, 6]), k[:, :, :2])
    return tf.einsum("bgrts,bsgh->btgrh", tf.nn.softmax(tf.where(mask[:, None], apart, -1e9)), k[:, :, 2:])


def as_jax_has_it(q, k, mask, order=(1, 2, 4, 3, 0)):
    """The heads of a group come first while it masks, and the last product is transposed."""
    rows = tf.reshape(tf.transpose(tf.reshape(q, [2, 3, 2, 2, 6]), [0, 2, 1, 3, 4]), [2, 2, 6, 6])
    apart = tf.reshape(rows @ tf.transpose(k[:, :, :2], [0, 2, 3, 1]), [2, 2, 3, 2, 7]) / 2
    weights = tf.nn.softmax(tf.where(mask[None], tf.transpose(apart, [3, 0, 1, 2, 4]), -1e9))
    return tf.transpose(k[:, :, 2:], [0, 2, 3, 1]) @ tf.reshape(tf.transpose(weights, order), [2, 2, 7, 6])


def one_head(q, k, mask):
    return tf.nn.softmax(tf.matmul(q[:, :, 0], k[:, :, 0], transpose_b=True)) @ k[:, :, 1]


def with_weights(q, k, mask):
    weights = tf.nn.softmax(scores(q, k))
    return attended(weights, k), weights


def attention(function, is_it=True, fixed=False):
    q, k = (operand(x.array) for x in (QUERY, KEY)) if fixed else (operand(QUERY.array, open=[1]), KEY)
    return function, case(q, k, operand(MASK)), "Attention", is_it


def rms_norm(x, axis=-1):
    return x * tf.math.rsqrt(tf.reduce_mean(tf.square(x), axis, keepdims=True) + 1e-3)


def rotated(x, twice=lambda angles: tf.concat([angles, angles], -1), sign=-1):
    angles = twice(tf.cast(tf.range(tf.shape(x)[1]), tf.float32)[:, None, None] * SCALE[:3])
    first, second = tf.split(x, 2, axis=-1)
    return rms_norm(x) * 0 + (
        x * tf.cos(angles) + tf.concat([-second if sign < 0 else second, first], -1) * tf.sin(angles)
    )


def rotated_by_halves(x):
    first, second, cos, sin = x[..., :3], x[..., 3:], *noise(2, 3, 1, 3).array
    return rms_norm(tf.concat([first * cos - second * sin, second * cos + first * sin], -1))


def on_query(function, op, is_it=True):
    return function, case(QUERY), op, is_it


FORMS = {
    "plain": attention(plain),
    "masked": attention(filled),
    "masked by the least float": attention(partial(filled, fill=np.finfo("f4").min)),
    "zeroed after the softmax": attention(partial(filled, after=lambda x, mask: tf.where(mask, x, 0)), fixed=True),
    "multiplied after the softmax": attention(
        partial(filled, after=lambda x, mask: x * tf.cast(mask, x.dtype)), fixed=True
    ),
    "padded": attention(padded, fixed=True),
    "causal": attention(causal),
    "grouped": attention(grouped),
    "grouped in place": attention(grouped_in_place, fixed=True),
    "keys that take turns": attention(partial(grouped, spread=lambda x: tf.tile(x, [1, 1, 2, 1]))),
    "as JAX has it": attention(as_jax_has_it, fixed=True),
    "rows that change places": attention(partial(as_jax_has_it, order=(1, 2, 4, 0, 3)), False, fixed=True),
    "groups that change places": attention(partial(as_jax_has_it, order=(2, 1, 4, 3, 0)), False, fixed=True),
    "one head": attention(one_head),
    "a fill that scores can reach": attention(partial(filled, fill=-5.0), False),
    "zeroed by another mask": attention(partial(filled, after=lambda x, mask: tf.where(mask[::-1], x, 0)), False),
    "a softmax over the queries": attention(partial(plain, axis=2), False),
    "weights that are an output": attention(with_weights, False),
    "RMS norm": on_query(lambda x: rms_norm(x) * SCALE, "RMSNormalization"),
    "RMS norm of Keras": on_query(partial(keras.ops.rms_normalization, scale=SCALE), "RMSNormalization"),
    "RMS norm by division": on_query(lambda x: x / tf.sqrt(1e-3 + tf.reduce_mean(x**2, 3, True)), "RMSNormalization"),
    "a norm over another axis": on_query(partial(rms_norm, axis=2), "RMSNormalization", False),
    "rotary": on_query(rotated, "RotaryEmbedding"),
    "rotary by halves": (rotated_by_halves, case(QUERY.array), "RotaryEmbedding", True),
    "halves at other angles": on_query(
        partial(rotated, twice=lambda x: tf.concat([x, 2 * x], -1)), "RotaryEmbedding", False
    ),
    "halves that are only swapped": on_query(partial(rotated, sign=1), "RotaryEmbedding", False),
}


@each(FORMS)
def test_a_part_is_recognised_only_when_it_is_one(row):
    function, operands, op, is_it = row
    model = tf_graph(function, operands)
    assert (op in kinds(converted(model.data, "onnx", opset=23, **model.options))) == is_it
    for opset in 17, 23:
        assert_same_results(model, "onnx", opset=opset, rtol=1e-4, atol=1e-3 if function is padded else 1e-4)


@pytest.mark.parametrize("opset", [21, 23])
def test_keys_are_not_copied_and_scores_are_not_selected(opset):
    model = tf_graph(*FORMS["grouped"][:2])
    module = converted(model.data, "onnx", opset=opset, **model.options)
    assert "Tile" not in kinds(module)
    assert all(op.operands[1].constant is not None for op in module.walk("onnx.Where"))
