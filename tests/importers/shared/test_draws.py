"""A converted model draws from the distributions that TensorFlow draws from. All draws are seeded."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from tensorferry.errors import CannotConvert
from tests.support.cases import case, const, each, float32, int32, tf_graph
from tests.support.targets import converted, run_module
from tests.support.tflite import lite_model

COUNT, R = 4000, tf.random
LOGITS = float32([[0, 1, -np.inf, 2.5]])
DRAWS = {
    "uniform": lambda n: R.uniform([n], -1, 3, seed=1),
    "half floats": lambda n: R.uniform([n], dtype=tf.float16, seed=1),
    "normal": lambda n: R.normal([n], 2, 0.5, tf.float64, seed=1),
    "truncated": lambda n: R.truncated_normal([n], seed=1),
    "integers": lambda n: R.uniform([n], -3, n // 1000, tf.int32, seed=1),
    "classes": lambda n: R.categorical(LOGITS, COUNT, tf.int32, seed=1),
    "an open number of classes": lambda n: R.categorical(LOGITS, n, seed=1),
    "shuffle": lambda n: R.shuffle(tf.range(n), seed=1) - tf.range(n),
    "two draws differ": lambda n: R.normal([n], seed=1) - R.normal([n], seed=2),
    "a coin is no dropout": lambda n: tf.where(R.uniform([n], seed=1) >= 0.3, tf.range(n), -1),
}


def assert_alike(got, wanted):
    """By the test of Kolmogorov and Smirnov."""
    assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
    got, wanted = np.sort(got, None), np.sort(wanted, None)
    shares = [np.searchsorted(each, wanted, "right") / each.size for each in (got, wanted)]
    assert abs(shares[0] - shares[1]).max() < 0.05


def drawn(model, calls=1):
    return run_module(converted(model.data, "onnx", **(model.options or {})), "onnx", model.calls * calls)


@each(DRAWS)
def test_the_distribution_is_kept_and_each_call_draws_anew(row):
    model = tf_graph(row, case(COUNT))
    (first,), (second,) = drawn(model, calls=2)
    assert_alike(first, model.expected[0][0])
    assert not np.array_equal(first, second)


LITE = {
    "RANDOM_UNIFORM": case(int32([COUNT]), seed=1, results="float32"),
    "RANDOM_STANDARD_NORMAL": case(int32([2, COUNT]), seed=1, results="float32"),
    "MULTINOMIAL": case(LOGITS, const(COUNT), seed=1, results="int64"),
}


@pytest.mark.parametrize("op", LITE)
def test_draws_of_litert(op):
    model = lite_model(op, LITE[op])
    assert_alike(drawn(model)[0][0], model.expected[0][0])


def test_equal_draws_without_seeds_are_not_merged():
    assert drawn(tf_graph(lambda n: R.normal([n]) - R.normal([n]), case(COUNT)))[0][0].std() > 1


@pytest.mark.parametrize("kind", ["keras", "tensorflow"])
def test_a_generator_leaves_no_state(kind, tmp_path):
    seeds, module = keras.random.SeedGenerator(1), tf.Module()
    module.state = seeds.state.value if kind == "keras" else R.Generator.from_seed(1)
    draw = (lambda shape: keras.random.normal(shape, seed=seeds)) if kind == "keras" else module.state.normal
    tf.saved_model.save(module, tmp_path, tf.function(lambda x: x + draw(tf.shape(x)), [tf.TensorSpec([None])]))
    written = converted(tmp_path, "onnx")
    assert len(written.main.inputs) == 1
    (first,), (second,) = run_module(written, "onnx", [[np.zeros(COUNT, "f4")]] * 2)
    assert 0.8 < first.std() < 1.2 < (first - second).std()


def test_numbers_that_follow_from_a_given_seed_are_refused():
    with pytest.raises(CannotConvert, match="given seed"):
        drawn(tf_graph(lambda seed: R.stateless_normal([3], seed), case(int32([1, 2]))))


def test_tosa_says_that_it_cannot_draw():
    model = tf_graph(lambda x: x + R.normal([2]), case(float32([1, 2])))
    with pytest.raises(CannotConvert, match="draws random numbers"):
        converted(model.data, "tosa", **model.options)


@pytest.mark.parametrize("name", ["uniform", "half floats", "truncated", "classes", "two draws differ"])
def test_litert_has_ops_for_floats_and_classes(name):
    model = tf_graph(DRAWS[name], case(COUNT))
    (first,), (second,) = run_module(converted(model.data, "tflite", **model.options), "tflite", model.calls * 2)
    assert_alike(first, model.expected[0][0])
    assert not np.array_equal(first, second)
