"""A SavedModel keeps all its signatures that can be written."""

import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter

import tensorferry
from tests.support.cases import noise

WEIGHTS, X = noise(100, 100).array, noise(1, 100).array


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    root = tf.Module()
    root.weights, root.total = tf.Variable(WEIGHTS), tf.Variable(0.0)
    functions = {
        "serving_default": lambda x: {"y": x @ root.weights * 2},
        "classify": lambda x: {"best": tf.argmax(x @ root.weights * 2, 1)},
        "describe": lambda x: {"text": tf.strings.as_string(x)},
        "count": lambda x: {"total": root.total.assign_add(tf.reduce_sum(x))},
    }
    spec = tf.TensorSpec([None, 100], name="x")
    signatures = {key: tf.function(function).get_concrete_function(spec) for key, function in functions.items()}
    signatures["serve"] = signatures["serving_default"]
    tf.saved_model.save(root, path := tmp_path_factory.mktemp("signatures") / "model", signatures)
    return path


def test_signatures_share_their_weights(saved):
    result = tensorferry.convert(saved, to="tflite", verify=False)
    interpreter = Interpreter(model_content=result.data)
    assert interpreter.get_signature_list().keys() == {"serving_default", "serve", "classify"}
    np.testing.assert_allclose(
        interpreter.get_signature_runner("serving_default")(x=X)["y"], X @ WEIGHTS * 2, atol=1e-4
    )
    assert interpreter.get_signature_runner("classify")(x=X)["best"] == (X @ WEIGHTS).argmax()
    assert schema.Model.GetRootAs(result.data).SubgraphsLength() == 2  # two of the three are one computation
    assert len(result.data) < 1.1 * WEIGHTS.nbytes
    left_out = [note.split("'")[1] for note in result.notes if "is left out" in note]
    assert sorted(left_out) == ["count", "describe"]


def test_a_chosen_signature_is_written_alone_and_keeps_its_state(saved):
    interpreter = Interpreter(
        model_content=tensorferry.convert(saved, to="tflite", verify=False, signature="count").data
    )
    assert interpreter.get_signature_list() == {"count": {"inputs": ["x"], "outputs": ["total"]}}
    count = interpreter.get_signature_runner()
    assert [count(x=np.ones((1, 100), np.float32))["total"] for _ in range(2)] == [100, 200]
