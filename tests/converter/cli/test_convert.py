import json
import os
import shutil
import signal
import subprocess
import time

import numpy as np
import pytest
import tensorflow as tf

import tensorferry
from tensorferry import flags
from tests.support.command import MODELS, POSIX_ONLY, PROGRAM, command
from tests.support.graphs import graph_of, v1
from tests.support.tosa_tools import validate

SAMPLES = ["digits", "digits.pb", "digits_float.tflite", "digits_int8.tflite"]
INT8 = MODELS / "digits_int8.tflite"


@pytest.mark.parametrize("suffix", [".mlir", ".onnx", ".pb", ".pbtxt"])
@pytest.mark.parametrize("sample", SAMPLES)
def test_each_sample_converts_and_passes_the_check(sample, suffix, tmp_path):
    out = tmp_path / f"out{suffix}"
    result = json.loads(command("convert", MODELS / sample, "-o", out, "--json").stdout)
    assert result["check"]["status"] == "passed"
    assert result["inputs"][0]["shape"][1:] == [8, 8, 1]
    assert os.listdir(tmp_path) == [out.name]
    if suffix == ".mlir":
        validate(out)


def test_the_summary_is_for_a_person(tmp_path):
    lines = command("convert", MODELS / "digits", "-o", tmp_path / "out.mlir").stdout.splitlines()
    assert lines[1:3] == ["input   image  float32[1,8,8,1]", "output  output_0  float32[1,10]"]
    assert {line.split()[0] for line in lines[3:]} >= {"ops", "note", "check", "written"}


def test_a_model_in_memory_converts_to_the_same_bytes(tmp_path):
    tensorferry.convert(INT8, tmp_path / "out.mlir", verify=False)
    assert tensorferry.convert(INT8.read_bytes(), to="tosa").data == (tmp_path / "out.mlir").read_bytes()


@pytest.mark.parametrize(
    ("sample", "suffix"), [("digits", ".onnx"), ("digits", ".pb"), ("digits_int8.tflite", ".mlir")]
)
def test_converting_imports_no_heavy_library(sample, suffix, tmp_path):
    arguments = ["convert", MODELS / sample, "-o", tmp_path / f"out{suffix}", "--no-verify"]
    imported = imports_of(*arguments)
    assert "numpy" in imported and imported.isdisjoint({"tensorflow", "onnx", "ml_dtypes", "rich", "ai_edge_litert"})
    assert ("google.protobuf" in imported) == (suffix != ".mlir")


def test_help_does_not_import_numpy():
    assert "numpy" not in imports_of("--help")


def imports_of(*arguments):
    done = subprocess.run([PROGRAM[0], "-X", "importtime", *PROGRAM[1:], *arguments], capture_output=True, check=True)
    return {line.split()[-1] for line in done.stderr.decode().splitlines()}


@pytest.fixture
def old_output(tmp_path):
    """An output from before, which a failure must leave alone, with nothing beside it."""
    (tmp_path / "out").mkdir()
    (path := tmp_path / "out/model.mlir").write_text("old")
    yield path
    assert (os.listdir(path.parent), path.read_text()) == ([path.name], "old")


def test_all_blocking_ops_are_listed_at_once(tmp_path, old_output):
    def build():
        x = v1.placeholder(tf.float32, [3, 3], "x")
        tf.linalg.eigvalsh(tf.linalg.sqrtm(x, "first") + tf.linalg.sqrtm(-x), "root"), tf.where(x > 0, name="where")

    (tmp_path / "model.pb").write_bytes(graph_of(build).SerializeToString())
    done = command("convert", tmp_path / "model.pb", "-o", old_output, "--json", code=3)
    said, listed = done.stderr, json.loads(done.stdout)["blockers"]
    assert [len(blocker["nodes"]) for blocker in listed] == [2, 1, 1]
    assert "for 3 reasons" in said
    assert all(
        part in said for part in ("MatrixSquareRoot 'first' and 1 more", "SelfAdjointEigV2 'root'", "Where 'where'")
    )


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--disable", "TFLConv2d"], "did you mean 'TFLConv2D'"),
        (["--disable", "lower"], "cannot be turned off"),
        (["--enable", "fuse-swich"], "did you mean 'fuse-swish'"),
        (["--input", "x=[1,a]"], "write it like"),
        (["--channels-first", "image"], "only for ONNX"),
        (["--plugin", "missing.py"], "does not load"),
    ],
)
def test_bad_options_are_explained(arguments, words, old_output):
    assert words in command("convert", INT8, "-o", old_output, *arguments, code=2).stderr


def test_a_wrong_conversion_is_not_written(tmp_path, old_output):
    (plugin := tmp_path / "wrong.py").write_text(
        "from tensorferry import ops\nfrom tensorferry.plugin import lowers\n"
        "lowers('tf.Sigmoid', where=[lambda op: True])(ops.tanh)"
    )
    done = subprocess.run(
        [*PROGRAM, "convert", MODELS / "digits.pb", "-o", old_output, "--plugin", plugin], capture_output=True
    )
    assert done.returncode == 1 and b"Sigmoid" in done.stdout


def test_an_output_that_would_destroy_something_is_refused(tmp_path):
    saved = shutil.copytree(MODELS / "digits", tmp_path / "saved")
    (link := tmp_path / "link.pb").symlink_to(saved / "saved_model.pb")
    for arguments in (
        [saved, "-o", link],
        [saved / "saved_model.pb", "-o", link],
        [saved, "-o", saved, "--to", "savedmodel"],
    ):
        assert "overwrite the input" in command("convert", *arguments, code=2).stderr
    assert "does not exist" in command("convert", saved, "-o", tmp_path / "no/out.pb", code=2).stderr
    assert "add --to" in command("convert", saved, "-o", tmp_path / "out.bin", code=2).stderr


def test_a_private_output_stays_private(tmp_path):
    (out := tmp_path / "out.mlir").touch(0o600)
    tensorferry.convert(INT8, out, verify=False)
    assert out.stat().st_size and out.stat().st_mode & 0o777 == 0o600


def test_a_write_that_fails_leaves_the_old_output(old_output):
    limited = ["sh", "-c", 'ulimit -f 8 && exec "$@"', "sh", *PROGRAM]
    done = subprocess.run([*limited, "convert", INT8, "-o", old_output, "--no-verify"], capture_output=True)
    assert done.returncode == 2 and b"cannot write" in done.stderr


@POSIX_ONLY
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_leaves_the_old_output(stop, old_output):
    arguments = [*PROGRAM, "convert", MODELS / "digits.pb", "-o", old_output]
    with subprocess.Popen(
        arguments, stderr=subprocess.PIPE, preexec_fn=lambda: signal.signal(stop, signal.SIG_DFL)
    ) as run:
        while len(os.listdir(old_output.parent)) == 1 and run.poll() is None:  # until it is written and being checked
            time.sleep(0.005)
        run.send_signal(stop)
        assert (run.stderr.read(), run.wait()) == (b"error: interrupted\n", 130)


def test_names_cannot_steer_the_terminal(tmp_path):
    graph = graph_of(lambda: tf.abs(v1.placeholder(tf.float32, [1], "x")))
    graph.node[-1].name = "y\x1b[2J"
    (tmp_path / "model.pb").write_bytes(graph.SerializeToString())
    assert "y\\x1b[2J" in command("convert", tmp_path / "model.pb", "-o", tmp_path / "a.mlir", "--no-verify").stdout


def test_flags_as_people_type_them():
    for text in "a:0=[1,?,3]", "a:0 = [1, -1, 3]", "a:0=(1, None, 3)", "a:0=1,?,3":
        assert flags.input_shapes([text]) == {"a:0": (1, None, 3)}
    assert flags.input_shapes(["scalar=[]", "whole", "one=(4,)"]) == {"scalar": (), "whole": None, "one": (4,)}
    assert flags.fixed_values(["a=False", 'b="True=1"', "c=[0.5, NaN]"]) == {
        "a": False,
        "b": "True=1",
        "c": [0.5, pytest.approx(np.nan, nan_ok=True)],
    }
    assert flags.ranges(["x=-1,1e2"]) == {"x": (-1, 100)}
    for parse, text in (
        (flags.input_shapes, "x="),
        (flags.input_shapes, "x=[-2]"),
        (flags.fixed_values, "x"),
        (flags.ranges, "x=1,0"),
    ):
        with pytest.raises(tensorferry.BadInput):
            parse([text])


@pytest.mark.parametrize(
    ("sample", "name", "op"),
    [("digits_int8.tflite", "TFLConv2D", "tfl.CONV_2D"), ("digits", "TFSigmoid", "tf.Sigmoid")],
)
def test_a_disabled_lowering_leaves_its_ops_with_resolved_types(sample, name, op):
    result = tensorferry.convert(MODELS / sample, to="tosa", inputs={"image": [3, 8, 8, 1]}, disable=[name])
    left = [line for line in result.data.decode().splitlines() if '= "tf' in line]
    assert left and all(f'"{op}"' in line and "-> tensor<3x" in line for line in left)
    assert result.check.status == "passed"


def test_python_takes_a_lone_name_and_numpy_sizes():
    options = {
        "inputs": {"image": np.array([2, 8, 8, 1])},
        "outputs": "output_0",
        "tags": "serve",
        "disable": "simplify",
    }
    assert tensorferry.convert(MODELS / "digits", to="tosa", verify=False, **options).outputs[0].shape == (2, 10)
    with pytest.raises(tensorferry.BadInput, match="not NoneType"):
        tensorferry.convert(None, to="tosa")


def test_a_report_that_would_be_lost_is_refused(tmp_path):
    command("convert", INT8, "-o", tmp_path / "a.mlir", "--report", tmp_path / "a.mlir", code=2)
    command("convert", INT8, "-o", tmp_path / "a.mlir", "--report", tmp_path / "a.html", "--no-verify", code=2)
    assert not os.listdir(tmp_path)
