"""No fault that ruins an output passes, in any target, with the source's inner names or without.

The fault is put into a copy of a .tflite source, which is then converted. LiteRT alone tells whether it is ruinous.
"""

from functools import cache

import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from ai_edge_litert.tools import flatbuffer_utils

import tensorferry

TARGETS = "tosa", "onnx", "graphdef", "tflite"


def attention(x, weights):
    """Two layers behind a causal mask of -1e9."""
    for _ in range(2):
        q, k, v = (x @ weights(16, 16) for _ in range(3))
        x += tf.nn.softmax(tf.matmul(q, k, transpose_b=True) + np.triu(np.full((16, 16), -1e9, "f"), 1)) @ v
    return x


def detector(x, weights):
    """Boxes of up to 640 pixels and scores near 0.003, in one tensor."""
    x = tf.reshape(x, [1, 8, 8, 4])
    for _ in range(3):
        x += tf.nn.relu(tf.nn.conv2d(x, weights(3, 3, 4, 4) / 2, 1, "SAME"))
    boxes, scores = (tf.nn.conv2d(x, weights(1, 1, 4, 4) / 2, 1, "SAME") for _ in range(2))
    return tf.concat([tf.sigmoid(boxes) * 640, tf.sigmoid(scores - 6)], -1)


def residual(x, weights):
    for _ in range(5):
        x += tf.nn.relu(x @ weights(16, 16)) @ weights(16, 16)
    return x


MODELS = {"attention": (attention, False), "detector": (detector, False), "int8": (residual, True)}


@cache
def source(name):
    (network, is_quantized), rng = MODELS[name], np.random.default_rng(0)
    function = tf.function(lambda x: network(x, lambda *shape: np.float32(rng.normal(size=shape) / 4)))
    concrete = function.get_concrete_function(tf.TensorSpec([16, 16], name="x"))
    converter = tf.lite.TFLiteConverter.from_concrete_functions([concrete], tf.Module())
    if is_quantized:
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
        converter.representative_dataset = lambda: ([np.float32(rng.uniform(-1, 1, (16, 16)))] for _ in range(20))
    return converter.convert()


def rewire(model, rng):
    """An op reads an earlier tensor of the same shape and type."""
    graph, earlier, choices = model.subgraphs[0], {}, []
    kinds = [(tuple(each.shape), each.type) for each in graph.tensors]
    for op in graph.operators:
        op.inputs = list(op.inputs)
        for at, index in enumerate(op.inputs):
            if index in earlier.get(kinds[index], ()):
                choices += [(op, at, other) for other in earlier[kinds[index]] if other != index]
        earlier.setdefault(kinds[op.outputs[0]], []).append(op.outputs[0])
    op, at, other = choices[rng.integers(len(choices))]
    op.inputs[at] = other


def shuffle(model, rng):
    tensors = [x for x in model.subgraphs[0].tensors if len(x.shape) > 1 and model.buffers[x.buffer].data is not None]
    tensor = tensors[rng.integers(len(tensors))]
    buffer = model.buffers[tensor.buffer]
    buffer.data = rng.permutation(np.array(buffer.data).reshape(np.prod(tensor.shape), -1)).reshape(-1)


def changed(data, fault=None, rng=None, *, keeps_names=True):
    model = flatbuffer_utils.convert_bytearray_to_object(bytearray(data))
    graph = model.subgraphs[0]
    if fault:
        fault(model, rng)
    for index, tensor in enumerate(graph.tensors):
        if not (keeps_names or index in (*graph.inputs, *graph.outputs)):
            tensor.name = f"other{index}"
    return bytes(flatbuffer_utils.convert_object_to_bytearray(model))


def outputs(data):
    """As rows of channels."""
    lite, rows = Interpreter(model_content=data, experimental_op_resolver_type=OpResolverType.BUILTIN_REF), []
    lite.allocate_tensors()
    for x in np.float32(np.random.default_rng(1).uniform(-1, 1, (4, 16, 16))):
        lite.set_tensor(lite.get_input_details()[0]["index"], x)
        lite.invoke()
        rows.append(lite.get_tensor(lite.get_output_details()[0]["index"]))
    return np.reshape(rows, (-1, rows[0].shape[-1]))


def ruined(name, fault, rng):
    """In some channel the error is a twentieth of the spread, or half of it in a quantized model."""
    expected = outputs(source(name))
    while True:
        wrong = changed(source(name), fault, rng)
        errors = np.sqrt(np.mean((outputs(wrong) - expected) ** 2, 0))
        if (errors / expected.std(0)).max() > (0.5 if MODELS[name][1] else 0.05):
            return wrong


def status(name, data, target, keeps_names):
    converted = tensorferry.convert(changed(data, keeps_names=keeps_names), to=target, verify=False).data
    return tensorferry.verify(source(name), converted).check.status


def assert_told_apart(name, target, seeds):
    for keeps_names in True, False:
        may_be_unsure = {"not run"} if MODELS[name][1] and not keeps_names else set()
        assert status(name, source(name), target, keeps_names) in {"passed"} | may_be_unsure
        for seed in seeds:
            for fault in rewire, shuffle:
                wrong = ruined(name, fault, np.random.default_rng(seed))
                assert status(name, wrong, target, keeps_names) in {"failed"} | may_be_unsure, (seed, fault)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("name", MODELS)
def test_a_fault_that_ruins_an_output_never_passes(name, target):
    assert_told_apart(name, target, [TARGETS.index(target)])


@pytest.mark.slow
@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("name", MODELS)
def test_nor_do_many_more(name, target):
    assert_told_apart(name, target, range(4, 14))
