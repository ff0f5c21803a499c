import re

import keras
import numpy as np
import onnx
import pytest
import tensorflow as tf

import tensorferry
from tests.support.cases import case, const, each
from tests.support.graphs import graph_of, v1, values
from tests.support.tflite import lite_model

R = tf.random


def graph(function):
    return graph_of(lambda: tf.identity(function(v1.placeholder(tf.float32, [None, 8], "x")), "y"))


def sampled(x):
    z = x + tf.exp(0.5 * x) * R.normal(tf.shape(x), seed=1)
    return tf.cast(R.categorical(z @ values(8, 5), 2), tf.float32) + R.shuffle(z)[:, :2] * R.uniform([2])


@pytest.fixture(scope="module")
def converted():
    return tensorferry.convert(graph(sampled), to="onnx")


def test_a_model_that_draws_passes(converted):
    assert converted.check.status == "passed" and "4 random draws" in " ".join(converted.check.notes)


def changed(data, kind, change):
    model = onnx.load_from_string(data)
    change(next(node for node in reversed(model.graph.node) if node.op_type == kind))
    return model.SerializeToString()


def widen(node):
    node.attribute.append(onnx.helper.make_attribute("scale", 1.5))


FAULTS = {
    "a wider draw": ("RandomNormalLike", widen, "RandomStandardNormal .* another distribution"),
    "an op after it": ("Mul", lambda node: setattr(node, "op_type", "Add"), "Mul 'mul_2' is the first op"),
    "an op before it": ("Exp", lambda node: setattr(node, "op_type", "Sigmoid"), "other operands"),
}


@each(FAULTS)
def test_faults_are_found(row, converted):
    check = tensorferry.verify(graph(sampled), changed(converted.data, *row[:2])).check
    assert check.status == "failed" and re.search(row[2], check.reason)


def test_draws_in_a_loop_cannot_be_checked():
    def noisy(x):
        return tf.while_loop(lambda x: True, lambda x: [x + R.normal([8], seed=1)], [x], maximum_iterations=2)[0]

    check = tensorferry.convert(graph(noisy), to="onnx").check
    assert check.status == "not run" and "in a loop" in check.reason


def test_a_generator_inside_a_function(tmp_path):
    class Sampling(keras.layers.Layer):
        def __init__(self):
            super().__init__()
            self.seeds = keras.random.SeedGenerator(1)

        def call(self, x):
            return x + keras.random.normal(keras.ops.shape(x), seed=self.seeds)

    keras.Sequential([keras.Input([4]), Sampling(), keras.layers.Dense(2)]).export(tmp_path, verbose=False)
    assert tensorferry.convert(tmp_path, to="onnx").check.status == "passed"


def test_a_draw_of_litert_that_is_the_output():
    model = lite_model("MULTINOMIAL", case(np.zeros((2, 5), "f4"), const(3), results="int64"))
    assert tensorferry.convert(model.data, to="onnx").check.status == "passed"
