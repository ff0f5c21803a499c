"""When a rule breaks down, the file is blamed only if an op in it is malformed."""

import json

import pytest

import tensorferry
from tensorferry import pipeline
from tensorferry.toolkit import Toolkit
from tests.support.command import MODELS, command
from tests.support.reading import graph_def, node, placeholder

GRAPH = graph_def(placeholder("x", [1, 4]), node("y", "Tanh", "x"))
TYPO = """from tensorferry.plugin import lowers

@lowers("tf.Tanh")
def tanh(x):
    return x.sahpe
"""


@pytest.fixture
def files(tmp_path):
    (tmp_path / "zoo").mkdir()
    (tmp_path / "zoo/m.pb").write_bytes(GRAPH.SerializeToString())
    (tmp_path / "typo.py").write_text(TYPO)
    return tmp_path


def test_a_bug_in_a_rule_exits_70_and_names_the_place(files):
    result = command(
        "convert", files / "zoo/m.pb", "-o", files / "m.onnx", "--plugin", files / "typo.py", "--json", code=70
    )
    assert json.loads(result.stdout)["exit_code"] == 70
    assert "a bug in a plugin" in result.stderr
    assert "typo.py, line 5, while converting Tanh 'y'" in result.stderr
    assert not (files / "m.onnx").exists()


def test_a_program_gets_the_exception_itself(files):
    with pytest.raises(AttributeError, match="sahpe"):
        tensorferry.convert(GRAPH, to="onnx", verify=False, plugins=[files / "typo.py"])


def test_a_zoo_tells_a_bug_from_a_bad_model(files):
    zoo = tensorferry.batch(files / "zoo", files / "out", verify=False, plugins=[files / "typo.py"])
    assert ([each.status for each in zoo.outcomes], zoo.exit_code) == (["bug"], 70)


MALFORMED = {
    "it has 2 operands, but takes 1": node("y", "Relu", "x", "x"),
    "it lacks the attribute strides": node("y", "Conv2D", "x", "x"),
    r"its operand 1 cannot have the shape \[\]": node("y", "MatrixInverse", "row"),
}


@pytest.mark.parametrize("words", MALFORMED)
def test_a_malformed_op_is_named_with_its_flaw(words):
    graph = graph_def(placeholder("x", [1, 4]), placeholder("row", []), MALFORMED[words])
    with pytest.raises(tensorferry.BadInput, match=f"'y' is not valid: {words}"):
        tensorferry.convert(graph, to="onnx", outputs=["y"], verify=False)


@pytest.mark.parametrize("name", ["digits", "digits.pb", "digits_float.tflite", "digits_int8.tflite"])
def test_sound_models_have_no_flaw_that_could_hide_a_bug(name):
    dialects = Toolkit().formats.dialects
    ops = [op for op in pipeline.load(MODELS / name).walk() if op.dialect in dialects]
    assert {dialects[op.dialect].flaw(op, [each.type for each in op.operands]) for op in ops} == {None}
