"""TOSA's flatbuffer, held against Arm's tools."""

import io
import json
import subprocess
from contextlib import suppress

import numpy as np
import pytest

import tensorferry
from tensorferry import ops as core
from tensorferry.errors import BadInput, CannotRun
from tensorferry.ir import TensorType, Variable
from tensorferry.ir.printer import module_text
from tensorferry.ir.types import f16, i8, i16, i32, i48
from tensorferry.ops.fixed_point import rescale
from tensorferry.runtimes.tosa import TosaProgram
from tensorferry.runtimes.tosa.reader import read_tosa, tensor_names
from tensorferry_exporters.tosa.binary import write_binary
from tensorferry_exporters.tosa.text import write_tosa
from tests.support.cases import case
from tests.support.command import MODELS, command
from tests.support.core_graphs import core_module, legalized, sample
from tests.support.tflite import LiteGraph
from tests.support.tosa_tools import run_reference, validate
from tools.generate_tosa_schema import DESTINATION, describe_schema

INPUTS = [sample(1, 4, 4, 2), sample(3, 5, dtype="int16"), np.int32(3)]


def of_every_kind(image, rows, count):
    """Each kind of attribute and of constant, a variable, and both kinds of region."""
    state = core.read_state("state", TensorType(i8, (2,)))
    core.write_state("state", core.add(state, 1))
    sums = core.dense(rows, core.const(sample(2, 5, dtype="int8")), core.const([-70000, 9], i48), zero_points=(0, 0))
    pooled = core.max_pool(image, window=(2, 2), strides=(2, 2), padding=((0, 0), (0, 0)))
    return [
        state,
        rescale(sums, multipliers=(20000, 30000), shifts=(24, 25), to=i16),
        core.clamp(core.cast(core.transpose(pooled, order=(0, 3, 1, 2)), to=f16), low=-1, high=0.5),
        core.resize(image, [8, 8], mode="nearest", align_corners=False, half_pixel=True),
        core.select(core.const(sample(3, 5, dtype="bool")), rows, core.neg(rows)),
        core.argmax(image, axis=2, element=i32),
        *core.while_loop([core.scalar(0, i32)], lambda at: core.less(at, count), lambda at: [core.add(at, 2)]),
        *core.if_else(core.greater(count, 2), lambda: [core.tanh(image)], lambda: [image]),
    ]


@pytest.fixture(scope="module")
def module():
    state = Variable(TensorType(i8, (2,)), np.int8([5, -6]))
    return legalized(core_module(of_every_kind, *INPUTS, variables={"state": state}))


def binary(module, **options):
    write_binary(module, file := io.BytesIO(), **options)
    return file.getvalue()


def ops_of(data):
    module = read_tosa(memoryview(data))
    module.main.argument_attrs = [{} for _ in module.main.argument_attrs]
    module.main.result_attrs = [{} for _ in module.main.result_attrs]
    return module_text(module).replace("Variable_0", "state")


def test_the_table_agrees_with_the_installed_schema():
    """A schema only grows, so a newer one may know more, but never otherwise."""
    ours, installed = json.loads(DESTINATION.read_text()), describe_schema()
    for section in "enums", "tables":
        for name, entries in ours[section].items():
            assert entries.items() <= installed[section][name].items(), name


def test_it_holds_what_arms_serializer_makes_of_the_text(module, tmp_path):
    with open(text := tmp_path / "model.mlir", "wb") as file:
        write_tosa(module, file)
    subprocess.run(["tosa-translate", "--serialize", text, "-o", theirs := tmp_path / "theirs.tosa"], check=True)
    assert ops_of(binary(module)) == ops_of(theirs.read_bytes())


def test_arms_tools_read_it_back_as_valid_tosa(module, tmp_path):
    (ours := tmp_path / "ours.tosa").write_bytes(binary(module))
    subprocess.run(["tosa-translate", "--deserialize", ours, "-o", text := tmp_path / "back.mlir"], check=True)
    validate(text)


@pytest.mark.parametrize("options", [{}, {"limit": 0}], ids=["whole", "with its weights after it"])
def test_the_reference_model_runs_it(module, options):
    data, expected = binary(module, **options), TosaProgram(module).run(INPUTS)
    for outputs in run_reference(data, INPUTS), TosaProgram(read_tosa(memoryview(data))).run(INPUTS):
        for got, wanted in zip(outputs, expected, strict=True):
            np.testing.assert_allclose(got, wanted, rtol=1e-6)


def test_damage_is_a_clear_error(module):
    data, rng, refused = binary(module), np.random.default_rng(0), 0
    for trial in range(600):
        damaged = bytearray(data[: rng.integers(8, len(data))] if trial % 10 == 0 else data)
        for at in rng.integers(8, len(damaged) + 1, rng.integers(1, 4)):
            damaged[at : at + 1] = bytes([rng.choice([0, 1, 255, rng.integers(256)])])
        try:
            read = read_tosa(memoryview(damaged))
        except BadInput:
            refused += 1
            continue
        for loop in read.walk("tosa.while_loop"):  # a damaged one need not end
            loop.name = "unknown.loop"
        with suppress(CannotRun):
            TosaProgram(read, strict=False).run(INPUTS)
    assert refused > 200


def test_every_command_takes_it(tmp_path):
    source, written = MODELS / "digits_int8.tflite", tmp_path / "digits.tosa"
    assert "check   passed" in command("convert", source, "-o", written, "--to", "tosa").output
    assert written.read_bytes()[4:8] == b"TOSA"
    assert "check   passed" in command("verify", source, written, "--runtime", "reference").output
    assert tensorferry.run(written).outputs.keys() == tensorferry.run(source).outputs.keys()
    assert "is a target and not a source" in command("inspect", written, code=2).output
    written.write_bytes(written.read_bytes()[:300])
    assert "cut short" in command("run", written, code=2).output


def test_tensors_have_the_models_names_whatever_those_are(tmp_path):
    graph = LiteGraph().build(lambda graph, x: [y := graph.op("ABS", x), y, x], *case(sample(3)).operands)
    graph.subgraph.tensors[0].name, graph.subgraph.tensors[1].name = 'a,"b"/../c', "%0"
    result = tensorferry.convert(graph.data(), to="tosa-binary", runtime="reference")
    assert result.check.status == "passed"
    assert tensor_names(memoryview(result.data))[0] == ['a,"b"/../c']
    assert [name for name, _ in read_tosa(memoryview(result.data)).main.outputs] == [x.name for x in result.outputs]


def test_an_op_that_is_left_alone_needs_the_text_form(tmp_path):
    arguments = "convert", MODELS / "digits_int8.tflite", "-o", tmp_path / "m.tosa", "--disable", "TFLSoftmax"
    assert "holds only TOSA ops" in command(*arguments, code=3).output
