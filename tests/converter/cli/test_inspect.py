import json
import shutil

import tensorflow as tf

import tensorferry
from tensorferry.api.summary import Port
from tests.support.command import MODELS, command
from tests.support.graphs import graph_of, v1


def test_a_saved_model_is_described_without_its_weights(tmp_path):
    saved = shutil.copytree(MODELS / "digits", tmp_path / "saved")
    shutil.rmtree(saved / "variables")
    found = tensorferry.inspect(saved)
    assert [each.name for each in found.signatures] == ["serve", "serving_default"]
    assert (found.inputs, found.outputs) == (
        [Port("image", "float32", (None, 8, 8, 1))],
        [Port("output_0", "float32", (None, 10))],
    )
    assert (found.ops["Conv2D"], found.ops["Sigmoid"]) == (2, 3)
    assert found.weights["float32"] >= 4 * (3 * 3 * 16 * 24 + 96 * 10)
    assert not any(each.blockers for each in found.targets.values())


def test_what_a_tosa_device_needs():
    found = json.loads(command("inspect", MODELS / "digits_int8.tflite", "--json").stdout)
    assert found["targets"]["tosa"]["needs"] == {"profiles": ["pro_int"], "extensions": ["doubleround"], "level": "8k"}
    assert "needs profile pro_int" in command("inspect", MODELS / "digits_int8.tflite").stdout


def test_what_blocks_each_target():
    found = tensorferry.inspect(graph_of(lambda: tf.where(v1.placeholder(tf.bool, [4], "x"))))
    blocking = {target: [blocker.op for blocker in each.blockers] for target, each in found.targets.items()}
    assert blocking == {"tosa": ["Where"], "onnx": [], "graphdef": [], "tflite": []}
