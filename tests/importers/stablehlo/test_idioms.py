"""A layer that JAX writes in small ops becomes the ONNX ops that it is from TensorFlow."""

import math

from jax import lax
from jax import numpy as jnp

from tests.support.cases import assert_same_results, case, each, noise
from tests.support.jax_models import jax, jax_model
from tests.support.targets import converted

nn = jax.nn
SCALE, OFFSET = (noise(4, seed=seed).array for seed in (1, 2))
KERNEL = noise(3, 3, 4, 4).array


def keras_norm(x):
    factor = lax.rsqrt(x.var(-1, keepdims=True) + 1e-3) * SCALE
    return x * factor + (-x.mean(-1, keepdims=True) * factor + OFFSET)


def flax_norm(x):
    mean = x.mean(-1)
    variance = jnp.maximum(0, lax.square(x).mean(-1) - lax.square(mean))
    return (x - mean[..., None]) * (lax.rsqrt(variance[..., None] + 1e-6) * SCALE) + OFFSET


def average_pool(x):
    def summed(x):
        return lax.reduce_window(x, 0.0, lax.add, (1, 3, 3, 1), (1, 2, 2, 1), "SAME")

    return summed(x) / summed(jnp.ones((1, *x.shape[1:3], 1)))


def block(x):
    y = lax.conv_general_dilated(x, KERNEL, (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC"))
    return nn.relu6((y - OFFSET) * SCALE)


def recurrent(x, reverse):
    def step(state, row):
        state = jnp.tanh(row @ KERNEL[0, 0] + state @ KERNEL[0, 1])
        return state, state

    return lax.scan(step, x[:, 0, 0], x[:, :, 1].swapaxes(0, 1), reverse=reverse)[1]


@each({"forward": (False, [0]), "backward, over an open length": (True, [0, 1]), "fixed sizes": (True, [])})
def test_a_scan_of_a_cell_is_one_op(row):
    model = jax_model(case(noise(2, 5, 6, 4, open=row[1]), function=lambda x: recurrent(x, row[0])))
    assert_same_results(model, "onnx", atol=1e-5)
    assert any(converted(model.data, "onnx", **model.options).walk("onnx.RNN"))


def test_softmax_is_found_in_attention():
    model = jax_model(case(noise(2, 5, 6, 4, open=[0]), function=lambda x: nn.dot_product_attention(x, x, x)))
    assert_same_results(model, "onnx", atol=1e-5)
    assert not any(converted(model.data, "onnx", **model.options).walk("onnx.Exp"))


LAYERS = {
    "softmax": (lambda x: nn.softmax(x, 1), "Softmax"),
    "log softmax": (nn.log_softmax, "LogSoftmax"),
    "GELU": (lambda x: nn.gelu(x, approximate=False), "Gelu"),
    "GELU by tanh": (nn.gelu, "Gelu"),
    "GELU by erf": (lambda x: x * (lax.erf(x / math.sqrt(2)) + 1) / 2, "Gelu"),
    "Keras's layer norm": (keras_norm, "LayerNormalization"),
    "Flax's layer norm": (flax_norm, "LayerNormalization"),
    "activations": (lambda x: nn.leaky_relu(nn.hard_swish(nn.sigmoid(x))), "Sigmoid HardSwish LeakyRelu"),
    "average pool": (average_pool, "AveragePool"),
    "convolution and batch norm": (block, "Conv Clip"),
    "not a softmax": (lambda x: jnp.exp(x - x.max(1, keepdims=True)) / jnp.exp(x).sum(2, keepdims=True), None),
    "not a mean": (lambda x: x.sum(1) / 4, "ReduceSum Div"),
}


@each(LAYERS)
def test_layers(row):
    function, wanted = row
    model = jax_model(case(noise(2, 5, 6, 4, open=[0]), function=function))
    assert_same_results(model, "onnx", atol=1e-5)
    kinds = [op.kind for op in converted(model.data, "onnx", **model.options).walk() if op.dialect == "onnx"]
    computing = [kind for kind in kinds if kind not in ("Constant", "Transpose")]
    assert computing == wanted.split() if wanted else "Softmax" not in computing
