"""--integer-io, and the scales that a caller then needs."""

import json

import pytest

import tensorferry
from tensorferry.api.summary import Port
from tests.support.cases import case, noise
from tests.support.command import command
from tests.support.tflite import LiteGraph, typed

IN, OUT = typed("int8", 0.25, -3), typed("uint8", 0.5, 7)


def with_float_ends(graph, x, other):
    steps = graph.op("ADD", *[graph.op("QUANTIZE", x, results=IN)] * 2)
    floats = graph.op("DEQUANTIZE", graph.op("QUANTIZE", steps, results=OUT), results="float32")
    return [floats, graph.op("ADD", floats, other), graph.op("QUANTIZE", other, results=IN)]


@pytest.fixture
def source(tmp_path):
    graph = LiteGraph().build(with_float_ends, *case(noise(2, 3), noise(2, 3)).operands)
    (path := tmp_path / "model.tflite").write_bytes(graph.data())
    return path


def test_the_ends_that_are_only_converted_become_integers(source, tmp_path):
    result = tensorferry.convert(source, written := tmp_path / "model.tosa", integer_io=True)
    assert result.check.status == "passed", result.check.reason
    assert result.inputs == [Port("x0", "int8", (2, 3), 0.25, -3), Port("x1", "float32", (2, 3))]
    assert [each.name for each in result.outputs] == [each.name for each in tensorferry.inspect(source).outputs]
    assert [each[1:5] for each in result.outputs[:2]] == [("uint8", (2, 3), 0.5, 7), ("float32", (2, 3), None, None)]
    assert "check   passed" in command("verify", source, written, "--integer-io").output


def test_every_summary_and_the_file_give_the_scales(source, tmp_path):
    line, written = "input   x0  int8[2,3]  scale 0.25, zero point -3", tmp_path / "model.mlir"
    assert line in command("inspect", source, "--integer-io").output
    record = json.loads(command("convert", source, "-o", written, "--integer-io", "--no-verify", "--json").output)
    assert (record["outputs"][0]["scale"], record["outputs"][0]["zero_point"]) == (0.5, 7)
    assert "tensorferry.scale = 0.25 : f32, tensorferry.zero_point = -3" in written.read_text()
    assert 'tf.entry_function = {inputs = "x0,x1"' in written.read_text()
