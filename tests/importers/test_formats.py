"""Files as they really come."""

import pickle

import pytest
from onnx import helper

from tensorferry import pipeline
from tensorferry.errors import BadInput
from tests.support.reading import graph_def, node, nodes_of, placeholder

GRAPH = graph_def(placeholder("x"), node("y", "Tanh", "x"))
TEXT = str(GRAPH).encode()


SAME = {
    "binary": GRAPH.SerializeToString(),
    "versions first": graph_def().SerializeToString() + GRAPH.SerializeToString(),
    "text": TEXT,
    "blank lines": b"\n\n" + TEXT,
    "CRLF": TEXT.replace(b"\n", b"\r\n"),
    "byte order mark": b"\xef\xbb\xbf" + TEXT,
    "comments": b"# mod\xe8le {\n" + TEXT.replace(b"{\n", b"{ # it's }\n"),
}
FOREIGN = {
    "is empty": b"",
    "Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n",
    "web page": b"\n<!DOCTYPE html>\n<html><head><title>Sign in</title></head></html>\n",
    "an archive": b"Rar!" + bytes(100),
    "ONNX": helper.make_model(helper.make_graph([], "g", [], [])).SerializeToString(),
    "a pickle": pickle.dumps([1]),
    "JSON": b'{"format": "graph-model"}',
    "UTF-16": str(GRAPH).encode("utf-16"),
    "not a model": b"Some notes on the model.",
    "line 2, column 3.*nome": TEXT.replace(b"name", b"nome", 1),
    "nested too deeply|line 1": b'node { attr { key: "a" value { '
    + b'func { attr { key: "a" value { ' * 2000
    + b"\n}\n",
}


@pytest.mark.parametrize("data", SAME.values(), ids=SAME)
def test_content_decides_and_the_name_does_not(data, tmp_path):
    (path := tmp_path / "modèle (1).TFLITE").write_bytes(data)
    assert pipeline.load(path).format == "graphdef"
    assert list(nodes_of(pipeline.load(path))) == ["x", "y"]


@pytest.mark.parametrize("length", range(1, 128))
def test_a_length_that_looks_like_text(length):
    name = "node".ljust(length, "s")[:length]
    assert list(nodes_of(pipeline.load(graph_def({"name": name, "op": "NoOp"})))) == [name]


@pytest.mark.parametrize("words", FOREIGN)
def test_other_files_are_named_for_what_they_are(words):
    with pytest.raises(BadInput, match=words):
        pipeline.load(FOREIGN[words])


@pytest.mark.parametrize("share", [10, 30, 50, 95])
@pytest.mark.parametrize("form", ["binary", "text"])
def test_cut_short(form, share):
    with pytest.raises(BadInput, match="cut short"):
        pipeline.load(SAME[form][: len(SAME[form]) * share // 100])


def test_paths_that_hold_no_model(tmp_path):
    with pytest.raises(BadInput, match="does not exist"):
        pipeline.load(tmp_path / "missing.pb")
    with pytest.raises(BadInput, match="empty folder"):
        pipeline.load(tmp_path)
    (tmp_path / "notes.txt").touch()
    with pytest.raises(BadInput, match=r"holds no model, only notes\.txt"):
        pipeline.load(tmp_path)


def test_a_folder_may_hold_its_model_anywhere(tmp_path):
    (tmp_path / "a/b").mkdir(parents=True)
    (tmp_path / "a/b/frozen.pb").write_bytes(SAME["binary"])
    assert pipeline.load(tmp_path).format == "graphdef"
    (tmp_path / "other.pbtxt").write_bytes(TEXT)
    with pytest.raises(BadInput, match=r"name one of them: .*other\.pbtxt, .*frozen\.pb"):
        pipeline.load(tmp_path)


def test_flags_that_do_not_apply():
    with pytest.raises(BadInput, match="leave out --signature"):
        pipeline.load(GRAPH, signature="serving_default")
    with pytest.raises(BadInput, match="leave out --tags"):
        pipeline.load(GRAPH, tags=["serve"])
