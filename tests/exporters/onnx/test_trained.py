"""The ranges of quantization-aware training become pairs, and its layers integer kernels."""

from collections import Counter

import numpy as np
import pytest
import tensorflow as tf

import tensorferry
from tests.support.cases import assert_same_results, case, each, noise, tf_graph
from tests.support.ir_text import kinds
from tests.support.onnx_graphs import optimized
from tests.support.targets import converted, run_module

fake = tf.quantization.fake_quant_with_min_max_args
by_channel = tf.quantization.fake_quant_with_min_max_vars_per_channel
IMAGE, STEP = noise(2, 6, 6, 4, open=[0]), 8 / 255


def network(x, trained=True, reach=(0.5, 0.4, 0.3, 0.2)):
    kernel, matrix = noise(3, 3, 4, 4).array / 4, noise(36, 5).array / 8
    if trained:
        kernel = by_channel(kernel, -np.float32(reach), np.float32(reach), narrow_range=True)
        matrix = fake(matrix, -0.25, 0.25, narrow_range=True)
    x = fake(tf.nn.relu(tf.nn.conv2d(fake(x, -2, 2), kernel, 1, "SAME") + noise(4).array), -4, 4)
    return fake(tf.reshape(tf.nn.max_pool(x, 2, 2, "VALID"), [-1, 36]) @ matrix + noise(5).array, -4, 4)


@pytest.mark.parametrize(
    ("options", "fused"),
    [({}, [1, 1]), ({"trained": False}, [0, 0]), ({"reach": (0.5, 0.4, 0.3, 1e-9)}, [0, 1])],
    ids=["trained", "float weights", "a bias too large for its steps"],
)
def test_layers_are_fused_if_their_weights_are_integers(options, fused):
    model = tf_graph(lambda x: network(x, **options), case(IMAGE))
    module = converted(model.data, "onnx", quantized="simulated", **model.options)
    assert kinds(module).count("QuantizeLinear") == 3
    found = Counter(node.op_type for node in optimized(module).node)
    assert [found["QLinearConv"], found["QGemm"]] == fused
    assert np.abs(run_module(module, "onnx", model.calls)[0][0] - model.expected[0][0]).max() < 1.01 * STEP


RANGES = {
    "off centre": (lambda x: fake(x, -0.3, 1.7), True),
    "narrow": (lambda x: fake(x, -1, 1, narrow_range=True), True),
    "4 bits": (lambda x: fake(tf.nn.relu6(x), -1, 1.5, num_bits=4), True),
    "for each channel": (lambda x: by_channel(x, [-1, -0.5, 0, -2], [1, 2, 1, 0]), True),
    "ties to even": (lambda x: tf.quantization.quantize_and_dequantize_v2(x, -1, 1, range_given=True), True),
    "12 bits": (lambda x: fake(x, -1, 1, num_bits=12), False),
}


@each(RANGES)
def test_a_range_gives_the_same_steps(row):
    model = tf_graph(row[0], case(IMAGE))
    assert ("QuantizeLinear" in kinds(converted(model.data, "onnx", quantized="simulated", **model.options))) == row[1]
    assert_same_results(model, "onnx", quantized="simulated")


def test_exact_keeps_the_float_arithmetic():
    model = tf_graph(network, case(IMAGE))
    assert "QuantizeLinear" not in kinds(converted(model.data, "onnx", quantized="exact", **model.options))


def test_the_check_allows_for_the_rounding(tmp_path):
    model = tf_graph(network, case(IMAGE))
    assert tensorferry.convert(model.data, tmp_path / "m.onnx", **model.options).check.status == "passed"
