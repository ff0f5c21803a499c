"""Keras's recurrent layers, from a SavedModel and from a .tflite file that has them as Flex ops."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from tensorferry import pipeline
from tests.support.cases import Model, assert_same_results, noise
from tests.support.targets import converted

X = noise(2, 5, 3).array
CALLS = [[X], [X[::-1].copy()], [X]]  # the last one shows whether state is left over


@pytest.fixture(scope="module")
def layers(tmp_path_factory):
    """Its path, and what it gives."""
    keras.utils.set_random_seed(0)
    both_ways = keras.layers.Bidirectional(keras.layers.LSTM(4, return_sequences=True))
    model = keras.Sequential([keras.Input((None, 3)), both_ways, keras.layers.LSTM(4), keras.layers.Dense(300)])
    model.export(path := tmp_path_factory.mktemp("layers") / "model", verbose=False)
    return path, [[np.asarray(model(x))] for (x,) in CALLS]


def kinds_in(module):
    return {op.name for op in module.walk()}


@pytest.mark.parametrize(
    ("shape", "kind"),
    [
        ((2, 5, 3), "UNIDIRECTIONAL_SEQUENCE_LSTM"),
        ((2, None, 3), "UNIDIRECTIONAL_SEQUENCE_LSTM"),
        ((None, 5, 3), "WHILE"),
    ],
)
def test_an_lstm_is_one_op_if_its_batch_is_fixed(layers, shape, kind):
    ((name, _),) = pipeline.read(layers[0]).main.inputs
    model = Model(layers[0], CALLS, layers[1], options={"inputs": {name: shape}})
    found = kinds_in(converted(model.data, "tflite", **model.options))
    assert found & {"tfl.UNIDIRECTIONAL_SEQUENCE_LSTM", "tfl.WHILE"} == {f"tfl.{kind}"}
    assert_same_results(model, "tflite", atol=1e-5)


@pytest.mark.parametrize("is_quantized", [False, True])
def test_flex_ops_become_builtin_ops(layers, is_quantized):
    converter = tf.lite.TFLiteConverter.from_saved_model(str(layers[0]))
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS, tf.lite.OpsSet.SELECT_TF_OPS]
    converter._experimental_lower_tensor_list_ops = False
    converter.optimizations = [tf.lite.Optimize.DEFAULT] * is_quantized
    data = converter.convert()
    assert b"FlexTensorListReserve" in data
    module = converted(data, "tflite")
    assert all(name.startswith(("tfl.", "func.")) for name in kinds_in(module))
    assert any(op.operands[1].type.quantization for op in module.walk("tfl.FULLY_CONNECTED")) == is_quantized
    model, tolerance = Model(data, CALLS, layers[1]), 2e-3 if is_quantized else 1e-5
    assert_same_results(model, "tflite", atol=tolerance)
    fixed = {"inputs": {module.main.inputs[0][0]: X.shape}}
    assert "tfl.UNIDIRECTIONAL_SEQUENCE_LSTM" in kinds_in(converted(data, "tflite", **fixed))
    assert_same_results(model, "tflite", atol=tolerance, **fixed)
