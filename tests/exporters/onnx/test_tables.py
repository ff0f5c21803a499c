import numpy as np
import pytest
import tensorflow as tf

from tensorferry.errors import CannotConvert
from tests.support.cases import Model, assert_same_results, case, const, int64
from tests.support.onnx_graphs import as_fed
from tests.support.targets import converted
from tests.support.tflite import lite_graph

WORDS = np.array([[b"two", b"", b"\xc3\xa9t\xc3\xa9"], [b"none", b"one", b"two"]], object)
NUMBERS = int64([-5, 7, 8, 0, 100, -9, 3, 101])


def saved(folder, initializer, default, x):
    model = tf.Module()
    model.table = tf.lookup.StaticHashTable(initializer, default)
    look_up = tf.function(lambda x: [model.table.lookup(x), model.table.size()])
    tf.saved_model.save(model, folder, look_up.get_concrete_function(tf.TensorSpec(x.shape, tf.as_dtype(x.dtype))))
    return Model(folder, [[as_fed(x)]], [[each.numpy() for each in look_up(x)]])


@pytest.mark.parametrize("target", ["tosa", "onnx"])
def test_integer_keys(tmp_path, target):
    initializer = tf.lookup.KeyValueTensorInitializer(int64([7, -5, 100, 3, 0]), [0.5, 1.5, 2.5, 3.5, 4.5])
    assert_same_results(saved(tmp_path, initializer, -1.0, NUMBERS), target)


def test_string_keys(tmp_path):
    initializer = tf.lookup.KeyValueTensorInitializer(["one", "two", "été", ""], int64([10, 20, 30, 40]))
    assert_same_results(saved(tmp_path, initializer, -1, WORDS), "onnx")


def test_string_values(tmp_path):
    initializer = tf.lookup.KeyValueTensorInitializer(int64([3, 7]), ["three", "seven"])
    assert_same_results(saved(tmp_path, initializer, "?", NUMBERS), "onnx")


@pytest.mark.parametrize(
    ("text", "columns"),
    [("one\r\nété\ntwo", {"key_index": -2, "value_index": -1}), ("4,two\n9,one\n", {"key_index": 1, "value_index": 0})],
)
def test_a_vocabulary_among_the_assets(tmp_path, text, columns):
    (path := tmp_path / "words.txt").write_bytes(text.encode())
    initializer = tf.lookup.TextFileInitializer(
        str(path), tf.string, value_dtype=tf.int64, delimiter=",", value_index_offset=2, **columns
    )
    assert_same_results(saved(tmp_path / "model", initializer, -1, WORDS), "onnx")


def test_a_file_that_is_not_an_asset_is_not_read(tmp_path):
    (path := tmp_path / "private.txt").write_text("secret\n")
    with tf.Graph().as_default() as graph:
        table = tf.raw_ops.HashTableV2(key_dtype=tf.int64, value_dtype=tf.string)
        filled = tf.raw_ops.InitializeTableFromTextFileV2(
            table_handle=table, filename=str(path), key_index=-1, value_index=-2
        )
        with tf.control_dependencies([filled]):
            keys = tf.compat.v1.placeholder(tf.int64, [1])
            tf.raw_ops.LookupTableFindV2(table_handle=table, keys=keys, default_value="", name="y")
    with pytest.raises(CannotConvert, match="a file in the model's assets"):
        converted(graph.as_graph_def(), "onnx", outputs=["y"])


def test_lite_table():
    def look_up(graph, x, keys, values, default):
        table = graph.op("HASHTABLE", results="resource", table_id=1, key_dtype=4, value_dtype=5)
        graph.op("HASHTABLE_IMPORT", table, keys, values, results=[])
        found = graph.op("HASHTABLE_FIND", table, x, default, results="string")
        return [found, graph.op("HASHTABLE_SIZE", table, results="int64")]

    words = np.array([b"seven", b"three"], object)
    row = case(NUMBERS, const(int64([7, 3])), const(words), const(np.array([b"?"], object)))
    assert_same_results(lite_graph(look_up, row), "onnx")
