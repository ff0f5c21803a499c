"""A format from outside the packages, and the options that a target declares."""

import json

import pytest

import tensorferry
from tests.support.command import MODELS, command

PLUGIN = """
from tensorferry.ir.parser import parse_module
from tensorferry.plugin import Option, Source, Target, add_format, to_core


def read(file, signature, tags):
    kinds, type = bytes(file.data).decode().split()[1:], "tensor<2xf32>"
    body = "".join(f'%{at + 1} = "tf.{kind}"(%{at}) : ({type}) -> {type}\\n' for at, kind in enumerate(kinds))
    return parse_module(f"func.func @main(%0: {type}) -> {type} {{ {body} return %{len(kinds)} : {type} }}")


def legalize(module, *, shout):
    to_core(module)
    for op in module.walk():
        op.attrs["word"] = op.kind.upper() if shout else op.kind


def write(module, path):
    path.write_text(" ".join(op.attrs["word"] for op in module.walk()))


def files(path):
    return [path] if path.suffix == ".chain" else None


add_format(Source("chain", "a chain of ops", lambda data, path: data[:5] == b"chain", read, files=files))
SHOUT = Option("shout", False, "Write in capitals.")
add_format(Target("words", "a list of words", "core", (".words",), legalize, write, (SHOUT,)))
"""


@pytest.fixture
def toys(tmp_path):
    (tmp_path / "zoo").mkdir()
    (tmp_path / "zoo/a.chain").write_text("chain Tanh Exp")
    (tmp_path / "toys.py").write_text(PLUGIN)
    return tmp_path / "zoo/a.chain", tmp_path / "toys.py"


def test_convert_takes_a_new_source_and_a_new_target_with_its_flag(toys, tmp_path):
    model, plugin = toys
    result = command("convert", model, "-o", tmp_path / "a.words", "--shout", "--plugin", plugin, code=4)
    assert (tmp_path / "a.words").read_text() == "TANH EXP RETURN"
    assert "has no runtime" in result.stdout
    assert tensorferry.convert(model, to="onnx", plugins=[plugin], verify=False).target_ops == {"Tanh": 1, "Exp": 1}


def test_inspect_takes_them(toys):
    found = json.loads(command("inspect", toys[0], "--plugin", toys[1], "--json").stdout)
    assert (found["format"], found["targets"]["words"]["blockers"]) == ("chain", [])


def test_batch_takes_them(toys, tmp_path):
    model, plugin = toys
    zoo = tensorferry.batch(model.parent, tmp_path / "out", to="words,tosa", plugins=[plugin], verify=False, shout=True)
    assert [(each.status, each.output) for each in zoo.outcomes] == [
        ("converted", "a.chain.words"),
        ("converted", "a.chain.mlir"),
    ]
    assert (tmp_path / "out/a.chain.words").read_text() == "TANH EXP RETURN"


def test_they_are_gone_after_the_call(toys):
    tensorferry.inspect(toys[0], plugins=[toys[1]])
    with pytest.raises(tensorferry.BadInput, match="not a model in any format"):
        tensorferry.inspect(toys[0])


@pytest.mark.parametrize(
    ("target", "options", "words"),
    [
        ("tosa", {"opset": 3}, "--opset is only for ONNX"),
        ("tosa", {"quantized": "simulated"}, "--quantized simulated is only for"),
        ("onnx", {"device": "CPU:0"}, "--device is only for a GraphDef"),
        ("onnx", {"opsett": 17}, "did you mean 'opset'"),
        ("onnx", {"opset": "new"}, "--opset takes a value like"),
    ],
)
def test_an_option_that_does_not_apply_is_refused(target, options, words, tmp_path):
    with pytest.raises(tensorferry.BadInput, match=words):
        tensorferry.convert(MODELS / "digits.pb", to=target, **options)
    with pytest.raises(tensorferry.BadInput, match=words):
        tensorferry.batch(MODELS, tmp_path, to=target, **options)
