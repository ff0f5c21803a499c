"""A model from quantization-aware training becomes integer ops, which stay within a step of TensorFlow's floats."""

import numpy as np
import pytest
import tensorflow as tf

import tensorferry
from tensorferry.toolkit import Toolkit
from tests.support.cases import case, float32, noise, tf_graph
from tests.support.ir_text import kinds
from tests.support.targets import converted, run_module

W, BIAS, SCALE = (
    noise(3, 3, 4, 4, low=-0.4, high=0.4).array,
    noise(4, low=-0.3, high=0.3).array,
    float32([1, -0.5, 2, 1]),
)
STEP = 8 / 255  # of every range that ends a model here


def ranged(x, low=-4.0, high=4.0, **options):
    return tf.quantization.fake_quant_with_min_max_vars(x, low, high, **options)


def centred(weights):
    return ranged(weights, -0.4, 0.4, narrow_range=True)


def off_centre(weights):
    return ranged(weights + 0.2, -0.2, 0.6, narrow_range=True)


def per_channel(weights):
    reach = float32([0.1, 0.2, 0.3, 0.4])
    return tf.quantization.fake_quant_with_min_max_vars_per_channel(weights, -reach, reach, narrow_range=True)


def conv(x, weights=centred):
    return tf.nn.conv2d(x, weights(W), 1, "SAME") + BIAS


def residual(x):
    x = ranged(x)
    return ranged(x + ranged(tf.nn.relu6(conv(x, per_channel) * SCALE), 0.0, 6.0))


def classifier(x):
    pooled = tf.nn.max_pool2d(ranged(conv(ranged(x))), 4, 4, "VALID")
    return tf.nn.softmax(ranged(tf.reshape(pooled, [-1, 4]) @ centred(W[0, 0])))


def joined(x):
    return ranged(tf.concat([conv(ranged(x)), conv(ranged(x), per_channel)], 3))


# Each model, and its ops between the first QUANTIZE and the last DEQUANTIZE.
MODELS = {
    "a batch norm and a sum": (residual, ["CONV_2D", "ADD"]),
    "ops without a range of their own": (
        classifier,
        ["CONV_2D", "MAX_POOL_2D", "RESHAPE", "FULLY_CONNECTED", "SOFTMAX"],
    ),
    "one range for what is joined": (joined, ["CONV_2D", "CONV_2D", "CONCATENATION"]),
    "one dimension": (
        lambda x: ranged(tf.nn.conv1d(ranged(x)[:, 0], centred(W[0]), 1, "SAME")),
        ["SLICE", "CONV_2D", "RESHAPE"],
    ),
    "four bits": (lambda x: ranged(conv(ranged(x, -1.0, 1.0, num_bits=4))), ["MAXIMUM", "MINIMUM", "CONV_2D"]),
    "weights with a zero point": (
        lambda x: ranged(conv(ranged(conv(ranged(x), off_centre), -8.0, 8.0), lambda w: off_centre(w) / 16)),
        ["CONV_2D", "CONV_2D"],
    ),
}
ROWS = {name: case(noise(2, 4, 4, 4)) for name in MODELS}


@pytest.mark.parametrize("name", MODELS)
def test_every_op_is_an_integer_one(name):
    model = tf_graph(MODELS[name][0], ROWS[name])
    module = converted(model.data, "tflite", **model.options)
    assert kinds(module) == ["QUANTIZE", *MODELS[name][1], "DEQUANTIZE"]
    assert "stay in floats" not in module.notes[-1]


@pytest.mark.parametrize("target", ["tflite", "tosa"])
@pytest.mark.parametrize("name", MODELS)
def test_results_are_within_a_step(name, target):
    model = tf_graph(MODELS[name][0], ROWS[name])
    module = converted(model.data, target, **model.options)
    assert {op.operands[0].element.bits for op in module.walk("tosa.conv2d", "tfl.CONV_2D")} == {8}
    ((got,),), ((wanted,),) = run_module(module, target, model.calls), model.expected
    np.testing.assert_allclose(got, wanted, rtol=0, atol=1.01 * STEP)
    assert np.abs(got - wanted).mean() < STEP / 5


def test_the_trained_range_is_the_scale_of_an_integer_output():
    model = tf_graph(residual, ROWS["a batch norm and a sum"])
    module = converted(model.data, "tflite", integer_io=True, **model.options)
    assert kinds(module) == ["CONV_2D", "ADD"]
    assert module.main.body.results[0].type.steps == (pytest.approx(STEP), -1)


def test_a_layer_that_was_not_trained_that_way_stays_in_floats():
    model = tf_graph(lambda x: ranged(conv(ranged(conv(ranged(x))), lambda w: w / 4)), case(noise(1, 4, 4, 4)))
    module = converted(model.data, "tflite", **model.options)
    assert [op.operands[1].element.label for op in module.walk("tfl.CONV_2D")] == ["int8", "float32"]
    assert "stay in floats" in module.notes[-1]
    np.testing.assert_allclose(run_module(module, "tflite", model.calls), model.expected, rtol=0, atol=1.01 * STEP)


@pytest.mark.parametrize(("output", "integer_io"), [("m.tflite", False), ("m.tosa", True)])
def test_the_check_sees_the_integers_as_the_trained_floats(output, integer_io, tmp_path):
    model = tf_graph(MODELS["weights with a zero point"][0], ROWS["weights with a zero point"])
    options = {"integer_io": integer_io, "report": tmp_path / "report.html", **model.options}
    result = tensorferry.convert(model.data, tmp_path / output, **options)
    assert result.check.status == "passed" and len(result.check.ops) > 1
    assert [(port.element, port.scale) for port in result.outputs] == [
        ("uint8", pytest.approx(STEP)) if integer_io else ("float32", None)
    ]


@pytest.mark.parametrize("target", ["tflite", "tosa"])
def test_it_can_stay_in_floats(target):
    model = tf_graph(residual, ROWS["a batch norm and a sum"])
    module = converted(model.data, target, toolkit=Toolkit(frozenset({"use-trained-ranges"})), **model.options)
    assert {op.operands[0].element.label for op in module.walk("tosa.conv2d", "tfl.CONV_2D")} == {"float32"}
    assert not any(result.type.quantization for op in module.walk() for result in op.results)
