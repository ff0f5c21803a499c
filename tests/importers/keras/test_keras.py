"""Keras files, from Keras 3 and Keras 2."""

import io
import json
import random
import shutil
import zipfile

import h5py
import keras
import numpy as np
import onnx
import onnxruntime
import pytest
import tf_keras

import tensorferry
from tensorferry.errors import BadInput
from tensorferry.formats import Formats
from tensorferry.runtimes.keras.safety import code_in
from tensorferry.zoo.discovery import find_models
from tests.support.command import command
from tests.support.graphs import values

FORMS = {"3.keras": keras, "3.h5": keras, "2.keras": tf_keras, "2.h5": tf_keras}
PLUGIN = """
import keras

class Doubled(keras.layers.Layer):
    def call(self, x):
        return 2 * x
"""


def small(library=keras, *more):
    return library.Sequential([library.Input((4,), name="x"), library.layers.Dense(3, name="dense"), *more])


def saved(model, path):
    model.save(path)
    return path


def outputs_of(result, feeds):
    assert result.check.status == "passed", result.check.reason
    return onnxruntime.InferenceSession(result.data).run(None, feeds)


@pytest.mark.parametrize("form", FORMS)
def test_a_model_keeps_its_names_their_order_and_its_values(form, tmp_path):
    layers, x, y = FORMS[form].layers, values(2, 5, 5, 2), values(2, 3)
    image, extra = layers.Input((5, 5, 2), name="image"), layers.Input((3,), name="extra")
    features = layers.BatchNormalization(moving_mean_initializer="ones")(layers.Conv2D(3, 3, activation="relu")(image))
    pooled = layers.Dropout(0.5)(layers.GlobalAveragePooling2D()(features))
    ends = [layers.Add(name="sum")([pooled, extra]), layers.Dense(2, "softmax", name="classes")(pooled)]
    model = FORMS[form].Model([image, extra], ends)
    result = tensorferry.convert(saved(model, tmp_path / form), to="onnx")
    assert [each.name for each in (*result.inputs, *result.outputs)] == ["image", "extra", "sum", "classes"]
    assert "against Keras" in "".join(result.lines())
    for got, wanted in zip(outputs_of(result, {"image": x, "extra": y}), model([x, y]), strict=True):
        np.testing.assert_allclose(got, wanted, atol=1e-5)


def test_a_wrong_op_inside_is_named(tmp_path):
    layers = keras.layers.Activation("tanh", name="middle"), keras.layers.Dense(2, "softmax", name="last")
    path = saved(small(keras, *layers), tmp_path / "model.keras")
    converted = onnx.load_from_string(tensorferry.convert(path, to="onnx", verify=False).data)
    next(node for node in converted.graph.node if node.op_type == "Tanh").op_type = "Sigmoid"
    check = tensorferry.verify(path, converted.SerializeToString()).check
    assert (check.status, check.fault.op, check.fault.fused) == ("failed", "Tanh", [])


def test_tensorflow_ops_in_a_model_of_keras_2(tmp_path):
    x = tf_keras.Input((4,), name="x")
    result = tensorferry.convert(saved(tf_keras.Model(x, x[:, 1:] * 2 + 1), tmp_path / "m.h5"), to="onnx")
    np.testing.assert_allclose(*outputs_of(result, {"x": values(1, 4)}), values(1, 4)[:, 1:] * 2 + 1, 1e-6)


def test_tables_and_mappings(tmp_path):
    word = keras.Input((1,), dtype="string", name="word")
    model = keras.Model({"word": word}, {"id": keras.layers.StringLookup(vocabulary=["cat", "dog"])(word)})
    result = tensorferry.convert(saved(model, tmp_path / "m.keras"), to="onnx")
    assert result.outputs[0].name == "id"
    assert outputs_of(result, {"word": np.array([["dog"], ["eel"]], object)})[0].tolist() == [[2], [0]]


def test_state_is_carried(tmp_path):
    model = keras.Sequential([keras.Input((2, 3), 1), keras.layers.GRU(2, stateful=True)])
    path, x = saved(model, tmp_path / "m.keras"), values(1, 2, 3)
    assert tensorferry.convert(path, tmp_path / "m.mlir").check.status == "passed"
    (got,) = tensorferry.run(tmp_path / "m.mlir", [x, x]).outputs.values()
    np.testing.assert_allclose(got, [model(x), model(x)], atol=1e-5)


def test_it_can_be_cut_and_given_other_sizes(tmp_path):
    path = saved(small(keras, keras.layers.Softmax()), tmp_path / "m.keras")
    with pytest.raises(BadInput, match=r"(?s)'dense' is a layer.*BiasAdd"):
        tensorferry.inspect(path, outputs=["dense"])
    for flags in (
        {"outputs": ["BiasAdd"]},
        {"inputs": {"Softmax": [2]}},
        {"inputs": {"x": [5, 4]}},
        {"fix": {"x": [[1] * 4]}},
    ):
        assert tensorferry.convert(path, to="tosa", **flags).check.status == "passed"


def test_the_content_decides(tmp_path):
    path = saved(small(), tmp_path / "m.keras")
    shutil.unpack_archive(path, tmp_path / "unpacked/model", "zip")
    again = shutil.make_archive(tmp_path / "again", "zip", tmp_path / "unpacked/model")
    others = [path.read_bytes(), shutil.copy(path, tmp_path / "m.h5"), tmp_path / "unpacked", again]
    assert len({tensorferry.convert(each, to="onnx", verify=False).data for each in (path, *others)}) == 1


def test_weights_alone_are_no_model(tmp_path):
    (folder := tmp_path / "models").mkdir()
    small().save_weights(folder / "m.weights.h5")
    assert "only a model's weights" in command("inspect", folder / "m.weights.h5", code=2).stderr
    small().save(folder / "m.h5")
    assert [each.name for each in tensorferry.inspect(folder).outputs] == ["dense"]
    assert list(find_models([folder], tmp_path / "zoo", Formats())) == ["m.h5"]


@pytest.mark.parametrize("form", ["3.keras", "2.h5"])
def test_code_runs_only_with_trust(form, tmp_path):
    marker, library = tmp_path / "ran", FORMS[form]
    code = eval(f"lambda x: (open({str(marker)!r}, 'w').close(), x * 2)[1]")
    path = saved(small(library, library.layers.Lambda(code, output_shape=(3,))), tmp_path / form)
    marker.unlink(missing_ok=True)
    assert "--trust" in command("inspect", path, code=2).stderr
    assert not marker.exists()
    assert "Mul" in command("inspect", path, "--trust").stdout


@pytest.mark.parametrize(
    "layer",
    [
        {"class_name": "TFOpLambda", "config": {"function": "io.write_file"}},
        {"class_name": "TFOpLambda", "config": {"function": "compat.v1.write_file"}},
        {"class_name": "TensorFlowOpLayer", "config": {"node_def": {"op": "ReadFile"}}},
        {"class_name": "TFSMLayer", "config": {"filepath": "other"}},
        {"class_name": "StringLookup", "config": {"vocabulary": "words.txt"}},
        {"class_name": "Layer", "module": "somewhere", "config": {}},
        {"class_name": "function", "module": "builtins", "config": "print"},
    ],
)
def test_what_else_needs_trust(layer):
    assert code_in({"config": {"layers": [layer]}}, is_keras_2=True)


def test_weights_in_another_file_need_trust(tmp_path):
    with h5py.File(path := saved(small(tf_keras), tmp_path / "m.h5"), "a") as file:
        file["model_weights/other"] = h5py.ExternalLink(str(tmp_path / "other.h5"), "/")
    with pytest.raises(BadInput, match="stored in other files"):
        tensorferry.inspect(path)


def test_a_plugin_defines_layers_for_one_call(tmp_path):
    (plugin := tmp_path / "layers.py").write_text(PLUGIN)
    exec(PLUGIN.replace("2 * x", "x"), space := {"__name__": "__main__"})
    path = saved(keras.Sequential([keras.Input((1,), name="x"), space["Doubled"]()]), tmp_path / "m.keras")
    result = tensorferry.convert(path, to="onnx", plugins=[plugin])
    assert [outputs_of(result, {"x": np.float32([[x]])})[0].item() for x in (3, -3)] == [6, -6]
    with pytest.raises(BadInput, match=r"(?s)Doubled.*--plugin"):
        tensorferry.inspect(path)


def with_another_entry(data, rng):
    """The archive, sound, with one entry of its description replaced."""
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(buffer := io.BytesIO(), "w") as new:
        holders = [config := json.loads(old.read("config.json"))]
        for holder in holders:
            entries = holder.values() if isinstance(holder, dict) else holder
            holders += [each for each in entries if isinstance(each, dict | list) and each]
        holder = rng.choice(holders)
        holder[rng.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))] = rng.choice(
            [None, -1, 0, "a", [], {}]
        )
        for name in old.namelist():
            new.writestr(name, json.dumps(config) if name == "config.json" else old.read(name))
    return buffer.getvalue()


def with_other_bytes(data, rng):
    damaged = bytearray(data[: rng.choice([len(data), len(data), rng.randrange(16, len(data))])])
    for _ in range(8):
        damaged[rng.randrange(len(damaged))] = rng.choice([0, 255, rng.randrange(256)])
    return bytes(damaged)


@pytest.mark.parametrize("count", [12, pytest.param(300, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    ("form", "damage"), [("3.keras", with_another_entry), ("3.keras", with_other_bytes), ("2.h5", with_other_bytes)]
)
def test_damage_gets_a_clear_error(form, damage, count, tmp_path):
    data, rng, refused = saved(small(FORMS[form]), tmp_path / form).read_bytes(), random.Random(0), 0
    for _ in range(count):
        try:
            tensorferry.convert(damage(data, rng), to="onnx", verify=False)
        except BadInput:
            refused += 1
    assert refused
