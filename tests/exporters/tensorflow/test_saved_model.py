import shutil

import numpy as np
import pytest
import tensorflow as tf

import tensorferry
from tensorferry import pipeline
from tensorferry.errors import BadInput, CannotConvert
from tensorferry_exporters.tensorflow.format import SAVEDMODEL
from tensorferry_exporters.tensorflow.savedmodel import write_savedmodel
from tests.support.command import MODELS
from tests.support.graphs import graph_of, rewritten, run, v1, values


def converted(source, folder, **options):
    tensorferry.convert(source, folder, to="savedmodel", **options)
    return tf.saved_model.load(folder)


def test_signatures_assets_and_shared_state_are_kept(tmp_path):
    (tmp_path / "words.txt").write_text("cat\ndog\n")
    module = tf.Module()
    module.count, module.weights = tf.Variable(5), tf.Variable(values(2, 2))
    module.table = tf.lookup.StaticHashTable(
        tf.lookup.TextFileInitializer(str(tmp_path / "words.txt"), tf.string, -2, tf.int64, -1), -1
    )
    signatures = {
        "serving_default": tf.function(lambda x: {"y": x @ module.weights}, [tf.TensorSpec([None, 2], name="x")]),
        "add": tf.function(lambda n: {"count": module.count.assign_add(n)}, [tf.TensorSpec([], tf.int32, "n")]),
        "read": tf.function(lambda: {"count": module.count + 0}, []),
        "find": tf.function(lambda word: {"id": module.table.lookup(word)}, [tf.TensorSpec([None], tf.string, "word")]),
    }
    tf.saved_model.save(module, tmp_path / "source", signatures)
    tensorferry.convert(tmp_path / "source", tmp_path / "out", to="savedmodel", verify=False)
    assert tensorferry.convert(tmp_path / "source", to="graphdef", signature="find").check.status == "passed"
    shutil.rmtree(tmp_path / "source")
    (tmp_path / "words.txt").unlink()

    assert bytes(tmp_path / "source") not in (tmp_path / "out/saved_model.pb").read_bytes()
    model = tf.saved_model.load(tmp_path / "out")
    assert model.signatures.keys() == signatures.keys()
    np.testing.assert_allclose(model.signatures["serving_default"](x=tf.eye(2))["y"], values(2, 2))
    model.signatures["add"](n=tf.constant(2))
    assert model.signatures["read"]()["count"] == 7
    assert model.signatures["find"](word=tf.constant(["dog", "eel"]))["id"].numpy().tolist() == [1, -1]


def test_one_signature_may_feed_what_another_computes(tmp_path):
    with v1.Session(graph=tf.Graph()) as session:
        raw = v1.placeholder(tf.float32, [2], "raw")
        scaled = tf.identity(raw * 2, "scaled")
        y = scaled + 1
        signatures = {
            key: v1.saved_model.predict_signature_def({"x": x}, {"y": y}) for key, x in (("a", raw), ("b", scaled))
        }
        builder = v1.saved_model.Builder(str(tmp_path / "source"))
        builder.add_meta_graph_and_variables(session, ["serve"], signatures)
        builder.save()
    model = converted(tmp_path / "source", tmp_path / "out", verify=False)
    assert [model.signatures[key](x=tf.ones(2))["y"][0] for key in "ab"] == [3, 2]


@pytest.mark.parametrize("name", ["digits", "digits.pb", "digits_int8.tflite"])
def test_every_source_becomes_one_that_passes_the_check(name, tmp_path):
    result = tensorferry.convert(MODELS / name, tmp_path / "out", to="savedmodel")
    assert result.check.status == "passed"
    model = tf.saved_model.load(tmp_path / "out")
    assert list(model.signatures["serving_default"].structured_outputs) == [result.outputs[0].name.removesuffix(":0")]


def test_large_weights_go_into_the_checkpoint(tmp_path):
    weights = values(512, 600)
    module = pipeline.read(graph_of(lambda: tf.matmul(v1.placeholder(tf.float32, [1, 512], "x"), weights, name="y")))
    pipeline.to_target(module, SAVEDMODEL)
    write_savedmodel(module, tmp_path, most_in_graph=1000)
    assert (tmp_path / "saved_model.pb").stat().st_size < 2000
    model = tf.saved_model.load(tmp_path)
    np.testing.assert_array_equal(model.signatures["serving_default"](x=tf.eye(1, 512))["y"], weights[:1])
    assert tensorferry.convert(tmp_path, to="onnx").check.status == "passed"


def test_a_folder_with_other_files_is_not_replaced(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(tensorferry.BadInput, match="would be lost"):
        tensorferry.convert(MODELS / "digits", tmp_path, to="savedmodel")


@pytest.fixture
def with_assets(tmp_path):
    (words := tmp_path / "words.txt").write_text("cat\r\ndog\n")
    module = tf.Module()
    module.file = tf.saved_model.Asset(str(words))
    module.table = tf.lookup.StaticHashTable(tf.lookup.TextFileInitializer(str(words), tf.string, -2, tf.int64, -1), -1)
    functions = {
        "serving_default": lambda word: {"id": module.table.lookup(word), "text": tf.io.read_file(module.file)},
        "path": lambda word: {"path": word + module.file},
    }
    spec = [tf.TensorSpec([None], tf.string, "word")]
    tf.saved_model.save(
        module, tmp_path / "source", {key: tf.function(f, spec, autograph=False) for key, f in functions.items()}
    )
    return tmp_path / "source"


def test_a_graphdef_holds_what_the_assets_held(with_assets):
    graph = rewritten(with_assets)
    with pytest.raises(CannotConvert, match="--to savedmodel"):
        rewritten(with_assets, signature="path")
    shutil.rmtree(with_assets)
    assert b"assets/" not in graph.SerializeToString()
    ids, text = run(graph, ["id:0", "text:0"], {"word:0": ["dog", "eel", "cat"]})
    assert (ids.tolist(), text) == ([1, -1, 0], b"cat\r\ndog\n")


def test_extra_assets_are_copied_and_none_is_lost(with_assets, tmp_path):
    (with_assets / "assets.extra").mkdir()
    (with_assets / "assets.extra/warmup").write_text("requests")
    for _ in range(2):
        tensorferry.convert(with_assets, tmp_path / "out", to="savedmodel", verify=False)
    assert (tmp_path / "out/assets.extra/warmup").read_text() == "requests"
    (tmp_path / "out/assets.extra/own").write_text("added later")
    with pytest.raises(BadInput, match="would be lost"):
        tensorferry.convert(with_assets, tmp_path / "out", to="savedmodel", verify=False)
