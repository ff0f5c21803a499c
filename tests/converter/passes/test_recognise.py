import keras
import pytest
import tensorflow as tf

from tests.support.cases import assert_same_results, case, noise, tf_graph
from tests.support.ir_text import kinds
from tests.support.targets import converted

SCALE, OFFSET = noise(6).array, noise(6, seed=1).array


def layer_norm(x, axis=-1, offset=OFFSET, scale=SCALE):
    return tf.nn.batch_normalization(*(x, *tf.nn.moments(x, [axis], keepdims=True)), offset, scale, 1e-3)


def keras_layer_norm(x):
    mean, variance = keras.ops.moments(x, [-1], keepdims=True)
    factor = keras.ops.rsqrt(variance + 1e-3) * SCALE.reshape(1, 1, 6)
    return x * factor + (-mean * factor + OFFSET.reshape(1, 1, 6))


# Each function, the ONNX op that it is about, and whether it is that.
FUNCTIONS = {
    "hard swish": (lambda x: x * tf.nn.relu6(x + 3) / 6, "HardSwish", True),
    "hard swish by its gate": (lambda x: tf.nn.relu6(3 + x) * 0.16666667 * x, "HardSwish", True),
    "hard swish of Keras": (keras.activations.hard_swish, "HardSwish", True),
    "another gate": (lambda x: x * tf.nn.relu6(x + 2) / 6, "HardSwish", False),
    "gelu": (tf.nn.gelu, "Gelu", True),
    "gelu by erf": (lambda x: 0.5 * x * (1 + tf.math.erf(x / 1.4142135)), "Gelu", True),
    "gelu by tanh": (lambda x: tf.nn.gelu(x, approximate=True), "Gelu", True),
    "gelu with a rough constant": (lambda x: 0.5 * x * (1 + tf.math.erf(x / 1.41)), "Gelu", False),
    "leaky relu": (lambda x: tf.maximum(0.2 * x, x), "LeakyRelu", True),
    "a slope above one": (lambda x: tf.maximum(2 * x, x), "LeakyRelu", False),
    "layer norm": (layer_norm, "LayerNormalization", True),
    "layer norm of Keras": (keras_layer_norm, "LayerNormalization", True),
    "layer norm with no scale": (lambda x: layer_norm(x, offset=0.0, scale=None), "LayerNormalization", True),
    "a norm over another axis": (lambda x: layer_norm(x, 1), "LayerNormalization", False),
}


@pytest.mark.parametrize(("function", "op", "is_it"), FUNCTIONS.values(), ids=FUNCTIONS)
def test_a_function_is_recognised_only_when_it_is_one(function, op, is_it):
    model = tf_graph(function, case(noise(2, 3, 6, low=-5, high=5, open=[0])))
    found = kinds(converted(model.data, "onnx", **model.options))
    assert found == [op] if is_it else op not in found
    assert_same_results(model, "onnx", atol=1e-5)


def test_a_constant_still_adds_axes_to_a_tensor_of_unknown_rank():
    def gate(x):
        return tf.shape(tf.nn.relu6(tf.squeeze(x) + tf.fill([1, 1, 1], 3.0)) / 6)

    assert_same_results(tf_graph(gate, case(noise(1, 3, open=[0]))), "onnx")
