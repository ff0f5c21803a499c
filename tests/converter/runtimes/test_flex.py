"""A .tflite with Flex ops, which no LiteRT package can run by itself."""

import numpy as np
import pytest
import tensorflow as tf

import tensorferry
from tests.support.graphs import values

WEIGHTS = values(4, 4)


def recurrent(x, activation=tf.tanh):
    """A loop over tensor lists, as Keras writes for an LSTM, and a Flex op after it."""
    rows, states = tf.TensorArray(tf.float32, 6).unstack(x), tf.TensorArray(tf.float32, 6)
    state = tf.zeros_like(x[0])
    for at in tf.range(6):
        state = activation(state @ WEIGHTS + rows.read(at))
        states = states.write(at, state)
    return tf.math.erf(states.stack())


def with_flex_ops(function):
    concrete = tf.function(function).get_concrete_function(tf.TensorSpec([6, None, 4], name="x"))
    converter = tf.lite.TFLiteConverter.from_concrete_functions([concrete], tf.Module())
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS, tf.lite.OpsSet.SELECT_TF_OPS]
    converter._experimental_lower_tensor_list_ops = False
    return converter.convert()


@pytest.fixture(scope="module")
def model():
    data = with_flex_ops(recurrent)
    assert b"FlexTensorListSetItem" in data and b"FlexErf" in data
    return data


def test_it_gives_what_tensorflow_gave(model):
    x = values(6, 3, 4)
    (result,) = tensorferry.run(model, x).outputs.values()
    np.testing.assert_allclose(result, tf.function(recurrent)(x), atol=1e-6)


def test_its_conversion_is_checked(model):
    assert tensorferry.convert(model, to="onnx").check.status == "passed"
    wrong = tensorferry.convert(with_flex_ops(lambda x: recurrent(x, tf.sin)), to="onnx", verify=False).data
    assert tensorferry.verify(model, wrong).check.status == "failed"
