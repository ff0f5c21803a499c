"""What the check covers: signatures, open sizes, ties, and the runtimes that formats name."""

import threading
from functools import reduce

import numpy as np
import onnx
import pytest
import tensorflow as tf

import tensorferry
from tensorferry import progress
from tensorferry.check import models
from tests.support.command import MODELS, command
from tests.support.graphs import graph_of, v1, values


def graph(function, shape, dtype=tf.float32):
    return graph_of(lambda: tf.identity(function(v1.placeholder(dtype, shape, "x")), "y"))


def saved(folder, second):
    spec = [tf.TensorSpec([None, 16], name="x")]
    functions = {"first": lambda x: {"y": tf.tanh(x)}, "second": lambda x: {"e": second(x)}}
    tf.saved_model.save(tf.Module(), folder, {name: tf.function(f, spec) for name, f in functions.items()})
    return folder


@pytest.mark.parametrize("to", ["savedmodel", "tflite"])
def test_every_signature_is_checked(to, tmp_path):
    source, wrong = saved(tmp_path / "source", tf.nn.relu), saved(tmp_path / "wrong", tf.negative)
    assert "the signature 'second' passed too" in tensorferry.convert(wrong, tmp_path / "out", to=to).check.notes
    check = tensorferry.verify(source, tmp_path / "out").check
    assert check.status == "failed" and check.reason.startswith("in the signature 'second'")


def test_height_and_width_are_told_apart():
    source, swapped = (
        graph(lambda x, axes=axes: tf.reshape(x, tf.gather(tf.shape(x), axes)), [1, None, None, 1])
        for axes in ([1, 2], [2, 1])
    )
    assert tensorferry.verify(source, swapped).check.status == "failed"


def test_sizes_that_were_not_tried_are_named():
    source = graph(tf.abs, [None, 16])
    fixed = tensorferry.convert(source, to="onnx", inputs={"x": [1, 16]}, verify=False).data
    assert "fixes it at float32[1,16]" in "".join(tensorferry.verify(source, fixed).lines())
    positions = graph(lambda x: x + values(50, 4), [1, None, 4])
    assert tensorferry.convert(positions, to="onnx").check.notes == [
        "input 'x' is [1,?,4], but was tried only as [1,50,4]"
    ]


def test_near_ties_are_no_fault():
    """The two columns differ in their last bits only, and the two models round those otherwise."""

    def winners(product):
        return graph(lambda x: tf.argmax(tf.concat([product(x), x[:, :1] * 0.21, x[:, 1:] * 0.2], 1), 1), [400, 9])

    source, other = winners(lambda x: x[:, :1] * 0.3 * 0.7), winners(lambda x: x[:, :1] * 0.7 * 0.3)
    unnamed = tensorferry.convert(other, to="onnx", verify=False).data
    assert tensorferry.verify(source, without_names(unnamed)).check.status != "failed"


def without_names(data):
    model = onnx.load_from_string(data)
    for entry in model.metadata_props:
        entry.value = "{}"
    return model.SerializeToString()


def test_outputs_that_show_nothing_are_no_pass_without_inner_names():
    def saturated(x):
        for _ in range(8):
            x = tf.sin(x @ values(16, 16))
        return tf.tanh(x + 50)

    source = graph(saturated, [4, 16])
    result = tensorferry.convert(source, to="onnx")
    check = tensorferry.verify(source, without_names(result.data)).check
    assert (result.check.status, check.status) == ("passed", "not run") and "--data" in check.reason
    assert tensorferry.verify(source, without_names(result.data), atol=1e-3).check.status == "passed"


def test_a_layer_of_zeros_leaves_nothing_to_tell():
    source = graph(lambda x: reduce(lambda y, _: tf.sin(y), range(14), x) @ np.zeros((16, 4), "f"), [4, 16])
    unnamed = without_names(tensorferry.convert(source, to="onnx", verify=False).data)
    assert tensorferry.verify(source, unnamed).check.status == "passed"


def test_integer_ends_are_held_against_a_float_source():
    converter = tf.lite.TFLiteConverter.from_saved_model(str(MODELS / "digits"))
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: (
        [x] for x in np.float32(np.random.default_rng(0).random((9, 1, 8, 8, 1)))
    )
    source = converter.convert()
    for to in "tosa", "tflite":
        result = tensorferry.convert(source, to=to, integer_io=True)
        assert result.check.status == tensorferry.verify(source, result.data).check.status == "passed"


def test_a_loop_that_never_ends_on_some_inputs_is_checked_on_others(monkeypatch):
    monkeypatch.setattr(models, "MADE_UP_SECONDS", 3)
    doubling = graph(lambda x: tf.while_loop(lambda v: tf.reduce_min(v) < 10, lambda v: [v * 2], [x])[0], [8])
    assert tensorferry.convert(doubling, to="onnx").check.status != "failed"


PLUGIN = """
import numpy as np
from tensorferry.plugin import Runtime, Target, add_format
from tensorferry.runtimes.program import Answer, Facts, TensorSpec
from tensorferry.ir.types import f32

class Program:
    def __init__(self, opening):
        self.function = getattr(np, open(opening.model).read())
        self.facts = Facts([TensorSpec("x", f32, None)], [TensorSpec("y", f32, None)])

    def run(self, calls, watch=()):
        return [Answer([self.function(call.inputs[0])], {}) for call in calls]

add_format(Runtime("numpy", "NumPy", f"{__file__}:Program"))
add_format(Runtime("absent", "Absent", "no_such_module:Program", "absent-runtime"))
for name, runtime in ("sin", "numpy"), ("cos", "numpy"), ("none", None), ("absent", "absent"):
    write = lambda module, path, name=name: path.write_text(name)
    add_format(Target(name, name, "tf", (f".{name}",), lambda module: None, write, runtime=runtime))
"""


@pytest.mark.parametrize(
    ("target", "code", "words"),
    [
        ("sin", 0, "NumPy against"),
        ("cos", 1, "failed"),
        ("none", 4, "no runtime"),
        ("absent", 4, "pip install absent-"),
    ],
)
def test_a_plugins_format_brings_its_own_runtime_or_none(target, code, words, tmp_path):
    (plugin := tmp_path / "plugin.py").write_text(PLUGIN)
    (model := tmp_path / "model.pb").write_bytes(graph(tf.sin, [64]).SerializeToString())
    assert words in command("convert", model, "-o", tmp_path / f"out.{target}", "--plugin", plugin, code=code).stdout


def test_the_verdict_is_one_line_unless_more_is_asked_for(tmp_path):
    arguments = "convert", MODELS / "digits_int8.tflite", "-o", tmp_path / "out.mlir"
    plain, verbose = (command(*arguments, *flags).stdout.partition("check   ")[2] for flags in ([], ["--verbose"]))
    assert plain.splitlines()[:-1] == [
        "passed on 3 samples, the built-in TOSA runtime against LiteRT: the outputs are equal"
    ]
    assert "ops is right" in verbose


def test_a_wrong_op_is_saved_beside_the_report_and_else_nowhere(tmp_path):
    source, wrong = graph(tf.sin, [64]), graph(tf.cos, [64])
    assert tensorferry.verify(source, wrong).check.reproducer is None
    tensorferry.verify(source, wrong, report=tmp_path / "check.html")
    assert {path.name for path in (tmp_path / "check-fault").iterdir()} == {"op.pb", "inputs.npz", "expected.npz"}


def test_a_step_that_takes_long_is_told(monkeypatch):
    monkeypatch.setattr(progress, "_PATIENCE", 0.01)
    lines, told = [], threading.Event()
    with progress.step("waiting", lambda line: (lines.append(line), told.set())):
        told.wait(60)
    assert lines[0] == "waiting (0.01 s)"
