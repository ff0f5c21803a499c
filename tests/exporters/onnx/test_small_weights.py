"""Weights keep the size that the source gave them, and trained ranges become pairs."""

import io
from itertools import product

import numpy as np
import pytest
import tensorflow as tf

from tensorferry_exporters.onnx.writer import write_onnx
from tests.support.cases import assert_same_results, case, noise, tf_graph
from tests.support.draws import Draw, one_op
from tests.support.onnx_graphs import optimized
from tests.support.targets import converted, run_module

RNG = np.random.default_rng(0)
STEPS = RNG.uniform(0.001, 0.01, (4, 1, 64)).astype(np.float32)


def counts(low, high):
    return RNG.integers(low, high + 1, (512, 64)).astype(np.float32)


def file_size(module):
    write_onnx(module, file := io.BytesIO(), None)
    return file.tell()


# The weights of a layer, and the most bits that each may take in the file.
WEIGHTS = {
    "int8": (counts(-127, 127) * STEPS[0], 9),
    "uint8 with a zero point": ((counts(0, 255) - 77) * STEPS[0, 0, 0], 9.5),
    "int4": (counts(-8, 7) * STEPS[0], 5),
    "int4 in groups": (((counts(0, 15).reshape(4, 128, 64) - RNG.integers(0, 16, STEPS.shape)) * STEPS), 5.5),
    "float16": (noise(512, 64).array.astype(np.float16), 17),
    "floats": (noise(512, 64).array, 33),
    "one weight off the grid": (counts(-127, 127) * STEPS[0] + np.pad([[1e-4]], ((300, 211), (5, 58))), 33),
}


@pytest.mark.parametrize(
    ("name", "layer"), [*product(WEIGHTS, ["dense"]), *product(["int8", "int4", "float16"], ["conv"])]
)
def test_weights_stay_small(name, layer):
    row = WEIGHTS[name]
    weights = row[0].astype(np.float32).reshape(512, 64)
    if layer == "dense":
        model = tf_graph(lambda x: x @ weights, case(noise(2, 512)))
    else:
        model = tf_graph(
            lambda x: tf.nn.conv2d(x, weights.reshape(2, 2, 128, 64), 1, "VALID"), case(noise(1, 3, 3, 128))
        )
    module = converted(model.data, "onnx", quantized="simulated", **model.options)
    assert 8 * file_size(module) <= row[1] * weights.size
    assert [node.op_type for node in optimized(module).node if node.op_type != "Transpose"] in (["Gemm"], ["Conv"])
    assert_same_results(model, "onnx", quantized="simulated", atol=1e-4)


@pytest.mark.parametrize(("activations", "weights", "bits"), [("int8", "int4", 5), ("int16", "int8", 9)])
def test_the_weights_of_a_quantized_layer_stay_small(activations, weights, bits):
    draw = Draw(0)
    operands = draw.tensor((2, 511), activations), draw.weights((63, 511), weights), None
    model = one_op("FULLY_CONNECTED", *operands, results=draw.result(activations, 0.5, 1))
    module = converted(model.data, "onnx", quantized="simulated")
    assert 8 * file_size(module) <= bits * 63 * 511
    assert np.abs(run_module(module, "onnx", model.calls)[0][0] - model.expected[0][0].astype(int)).max() <= 1
    assert ("QGemm" in [node.op_type for node in optimized(module).node]) == (activations == "int8")


def test_bytes_that_are_multiplied_as_int32_stay_bytes():
    weights = counts(-128, 127).astype(np.int8)
    model = tf_graph(lambda x: tf.matmul(x, weights, output_type=tf.int32), case(counts(-128, 127).T.astype(np.int8)))
    assert 8 * file_size(converted(model.data, "onnx", **model.options)) <= 9 * weights.size
    assert_same_results(model, "onnx")
