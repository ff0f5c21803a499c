import keras
import numpy as np
import pytest
import tensorflow as tf

from tensorferry.errors import CannotConvert
from tests.support.cases import Model, assert_same_results, boolean, case, each, int64, operand, tf_graph
from tests.support.targets import converted

S = tf.strings


def texts(*strings, open=(0,)):
    return operand(np.char.encode(np.array(strings, str)).astype(object), open=open)


HARD = texts("The cat's  HAT,\tÉté!", "", " \n ", "...", "a<br />b<br /><br />", "x,,y, z,", "\v😀 <br")


def sparse(tensor):
    return tensor.indices, tensor.values, tensor.dense_shape


def n_grams(x):
    words = S.split(x)
    kinds = [{}, {"pad_values": ("<", ">")}, {"pad_values": "_", "padding_width": 1, "preserve_short_sequences": True}]
    grams = [S.ngrams(words, [2, 5], "+", **kind) for kind in kinds] + [
        S.ngrams(words, 3, preserve_short_sequences=True)
    ]
    return [part for each in grams for part in (each.values, each.row_splits)]


def replacing(x):
    pairs = [(r"[,.'\x21]", ""), ("<br />", " "), (r"\s+", " "), ("[a-c.]", r" \0\\"), ("[[:digit:],]+", "#")]
    return *(S.regex_replace(x, *pair) for pair in pairs), S.regex_replace(x, ",", "", replace_global=False)


def zeros(x):
    padded, empty = tf.pad(x, [[1, 2]]), tf.raw_ops.Empty(shape=tf.shape(x), dtype=tf.string, init=True)
    return tf.raw_ops.ZerosLike(x=x), padded, empty, tf.dynamic_stitch([[2, 0]], [padded[:2]])


FUNCTIONS = {
    "case": lambda x: (S.lower(x), S.upper(x[:, None])),
    "join": lambda x: (S.join([x, "é", x], "-"), S.reduce_join(x, separator=", ")),
    "split": lambda x: [part for sep in (None, ",", "<br />") for part in sparse(S.split(x, sep).to_sparse())],
    "limited split": lambda x: S.split(x, ",", 2).to_tensor(),
    "old split": lambda x: [sparse(tf.compat.v1.string_split(x, ", ", skip)) for skip in (True, False)],
    "replace": replacing,
    "strip and match": lambda x: (S.strip(x), S.regex_full_match(x, r"(?s).*\bcat.*|\.+")),
    "n-grams": n_grams,
    "zeros are empty strings": zeros,
}
INPUTS = {"hard": HARD, "only empty strings": texts("", ""), "none": texts()}


@pytest.mark.parametrize("target", ["onnx"])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_text(name, target):
    models = [tf_graph(FUNCTIONS[name], case(given)) for given in INPUTS.values()]
    calls = [[as_text(each.calls[0][0])] for each in models]
    assert_same_results(models[0]._replace(calls=calls, expected=[each.expected[0] for each in models]), target)


def as_text(array):
    return np.array([each.decode() for each in array.flat], object).reshape(array.shape)


def others(words, numbers, flags):
    joined = [S.reduce_join(words, axes, keepdims=True, separator="/") for axes in ([0], [1, 0], [0, 1])]
    parsed = S.to_number(words), S.to_number(words[:, 0], tf.int64)
    return *joined, *parsed, S.as_string(numbers), S.as_string(flags), S.to_hash_bucket_fast(words, 1)


@pytest.mark.parametrize("target", ["core", "onnx"])
def test_numbers_and_axes(target):
    words = texts(["12", "1e-3", " 7.5"], ["-9007199254740993", "inf", "-0"], open=())
    model = tf_graph(others, case(words, int64([-(2**63), 0, 41]), boolean([1, 0])))
    calls = [[as_text(words.array), *model.calls[0][1:]]] if target == "onnx" else model.calls
    assert_same_results(model._replace(calls=calls), target)


REFUSED = {
    "all but some characters": (lambda x: S.regex_replace(x, "[^a-z]", ""), "no target can replace"),
    "alternatives": (lambda x: S.regex_replace(x, "ab|c", ""), "no target can replace"),
    "two classes": (lambda x: S.regex_replace(x, "[a][b]", ""), "no target can replace"),
    "an anchor": (lambda x: S.regex_replace(x, "^a", ""), "no target can replace"),
    "a group": (lambda x: S.regex_replace(x, "a", r"\1"), "no target can replace"),
    "all of Unicode": (lambda x: S.lower(x, "utf-8"), "encoding='utf-8'"),
    "bytes": (lambda x: tf.compat.v1.string_split(x, "").values, "may cut a character into single bytes"),
    "a scatter that joins": (lambda x: tf.scatter_nd([[0], [0]], x, [2]), "combines strings"),
    "buckets": (lambda x: S.to_hash_bucket_fast(x, 2), "2 buckets"),
}


@each(REFUSED)
def test_what_cannot_be_matched_exactly_is_refused(row):
    with tf.Graph().as_default() as graph:
        tf.identity(row[0](tf.compat.v1.placeholder(tf.string, [2], "x")), "y")
    with pytest.raises(CannotConvert, match=row[1]):
        converted(graph.as_graph_def(), "onnx", outputs=["y"])


VECTORIZERS = {"words": {}, "weighted n-grams": {"output_mode": "tf_idf", "ngrams": 2}}


@each(VECTORIZERS)
def test_text_vectorization(row, tmp_path):
    layer = keras.layers.TextVectorization(**row)
    layer.adapt(["the cats hat", "xy z", "the hat Été", "abr bbr br"])
    expected = layer(HARD.array).numpy()
    archive = keras.export.ExportArchive()
    archive.track(layer)
    archive.add_endpoint("serve", layer.call, [tf.TensorSpec([None], tf.string, "text")])
    archive.write_out(tmp_path, verbose=False)
    assert_same_results(Model(tmp_path, [[as_text(HARD.array)]], [[expected]]), "onnx")
