import csv
import inspect
import json
import os
import shutil
import signal
import subprocess
import time

import psutil
import pytest
import tensorflow as tf

import tensorferry
from tests.support.command import MODELS, POSIX_ONLY, PROGRAM, command
from tests.support.graphs import graph_of, v1

INT8 = MODELS / "digits_int8.tflite"

# A lowering that goes wrong in the way that the node's name asks for.
MISHAPS = """
import os, pathlib, signal, time
from tensorferry.plugin import lowers, source_op

@lowers("tf.MatrixSquareRoot")
def mishap(x):
    name = source_op().origin.name
    if name == "once":
        started = pathlib.Path(__file__).with_name("started")
        if started.exists():
            return x
        started.write_text(str(os.getpid()))
    if name in ("hang", "once"):
        time.sleep(100)
    os.kill(os.getpid(), getattr(signal, name))
"""


def write_graph(path, name="root"):
    path.write_bytes(
        graph_of(lambda: tf.linalg.sqrtm(v1.placeholder(tf.float32, [2, 2], "x"), name)).SerializeToString()
    )


@pytest.fixture
def zoo(tmp_path):
    (folder := tmp_path / "zoo").mkdir()
    (tmp_path / "mishaps.py").write_text(MISHAPS)
    shutil.copy(INT8, folder / "a.tflite")
    return folder


def statuses(result):
    return {outcome.model: outcome.status for outcome in result.outcomes}


def wait_for(condition):
    deadline = time.monotonic() + 90
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_a_mixed_zoo_is_converted_and_reported(zoo, tmp_path):
    odd = "=SUM(1)<script>.pb"
    shutil.copytree(MODELS / "digits", zoo / "deep/saved")
    shutil.copy(INT8, zoo / "deep/no suffix")
    (zoo / "cut.tflite").write_bytes(INT8.read_bytes()[:500])
    (zoo / "labels.pbtxt").write_text("item { id: 1 }")
    (zoo / "deep/circle").symlink_to(zoo)
    write_graph(zoo / odd), write_graph(zoo / "b.pb")
    out = zoo / "out"
    command("batch", zoo, "-o", out, "--to", "tosa,onnx", "--no-verify", code=2)

    results = json.loads((out / "results.json").read_text())
    assert {each["model"]: each["status"] for each in results["outcomes"]} == {
        **dict.fromkeys(["a.tflite", "deep/no suffix", "deep/saved"], "converted"),
        "cut.tflite": "invalid",
        "b.pb": "refused",
        odd: "refused",
    }
    assert [(each["op"], each["models"]) for each in results["blocking_ops"]] == [("MatrixSquareRoot", 2)] * 2
    assert (out / "deep/saved.onnx").exists()
    assert (out / "a.tflite.mlir").read_bytes() == tensorferry.convert(INT8, to="tosa", verify=False).data
    assert next(csv.DictReader((out / "results.csv").read_text().splitlines(True)))["model"] == f"'{odd}"
    assert "=SUM(1)&lt;script&gt;" in (out / "report.html").read_text()


def test_models_of_one_name_get_outputs_of_their_own(zoo, tmp_path):
    other = shutil.copytree(zoo, tmp_path / "other/zoo")
    shutil.copy(INT8, zoo / "A.tflite")
    result = tensorferry.batch([zoo, other], tmp_path / "out", jobs=1)
    assert len({outcome.output.lower() for outcome in result.outcomes}) == 3
    assert all(outcome.checked for outcome in result.outcomes) and result.exit_code == 0


def test_only_what_changed_is_done_again(zoo, tmp_path):
    def redone(**options):
        result = tensorferry.batch(zoo, tmp_path / "out", verify=False, jobs=1, **options)
        return [outcome.model for outcome in result.outcomes if not outcome.reused]

    shutil.copy(INT8, zoo / "b.tflite")
    assert redone() == ["a.tflite", "b.tflite"]
    (zoo / "a.tflite").touch()
    assert redone() == []
    shutil.copy(MODELS / "digits_float.tflite", zoo / "b.tflite")
    assert redone() == ["b.tflite"]
    os.truncate(tmp_path / "out/a.tflite.mlir", 100)
    with open(tmp_path / "out/.journal.jsonl", "a") as journal:
        journal.write('{"version": 1, "mod')
    assert redone() == ["a.tflite"]
    (tmp_path / "zoo.toml").write_text('["b.*"]\ndisable = "simplify"')
    assert redone(settings=tmp_path / "zoo.toml") == ["b.tflite"]


def test_a_change_in_a_plugin_that_is_named_as_a_module_is_noticed(zoo, tmp_path, monkeypatch):
    def is_reused():
        result = tensorferry.batch(zoo, tmp_path / "out", verify=False, jobs=1, plugins=["my_rules"])
        assert result.exit_code == 0
        return result.outcomes[0].reused

    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    (tmp_path / "my_rules.py").write_text(MISHAPS)
    assert [is_reused(), is_reused()] == [False, True]
    (tmp_path / "my_rules.py").write_text(MISHAPS.replace("100", "1000"))
    assert not is_reused()


def test_every_keyword_of_convert_is_taken(zoo, tmp_path):
    keywords = inspect.unwrap(tensorferry.convert).__kwdefaults__ | {"to": "tosa", "verify": False}
    assert statuses(tensorferry.batch(zoo, tmp_path / "out", **keywords)) == {"a.tflite": "converted"}


def test_settings_of_single_models(zoo, tmp_path):
    shutil.copytree(MODELS / "digits", zoo / "saved")
    settings = tmp_path / "zoo.toml"
    settings.write_bytes(
        b'\xef\xbb\xbf["*"]\r\nverify = false\r\n'
        b'[saved]\r\ninput = { image = [3, 8, 8, 1] }\r\n["a.tflite"]\r\nskip = true'
    )
    assert statuses(tensorferry.batch(zoo, tmp_path / "out", settings=settings)) == {"saved": "converted"}
    assert "tensor<3x10xf32>" in (tmp_path / "out/saved.mlir").read_text()
    for text, words in [
        ("[saved]\nimput = []", "did you mean 'input'"),
        ("[sawed]", "did you mean 'saved'"),
        ("[a.tflite]", "needs quotes"),
        ("[saved]\nopset = '18'", "not a whole number"),
        ("[saved]\nseed = -1", "not 0 or more"),
        ("opset = 18", "outside any table"),
        ("[saved", "line 1|end of document"),
    ]:
        settings.write_text(text)
        with pytest.raises(tensorferry.BadInput, match=words):
            tensorferry.batch(zoo, tmp_path / "out", settings=settings)


@POSIX_ONLY
def test_a_crash_a_hang_or_a_kill_costs_one_model(zoo, tmp_path):
    for name in "SIGSEGV", "SIGKILL", "hang":
        write_graph(zoo / f"{name}.pb", name)
    options = ["--no-verify", "--timeout", "6", "--plugin", tmp_path / "mishaps.py", "--json"]
    done = subprocess.run([*PROGRAM, "batch", zoo, "-o", tmp_path / "out", *options], capture_output=True)
    outcomes = {each["model"]: each["status"] for each in json.loads(done.stdout)["outcomes"]}
    assert outcomes == {
        "SIGKILL.pb": "crashed",
        "SIGSEGV.pb": "crashed",
        "a.tflite": "converted",
        "hang.pb": "timed out",
    }
    assert done.returncode == 2


@POSIX_ONLY
@pytest.mark.parametrize("stop", [9, signal.SIGTERM])
def test_a_stopped_run_leaves_no_worker_and_goes_on_where_it_was(stop, zoo, tmp_path):
    write_graph(zoo / "once.pb", "once")
    arguments = [
        *PROGRAM,
        "batch",
        zoo,
        "-o",
        tmp_path / "out",
        "--no-verify",
        "-j1",
        "--plugin",
        tmp_path / "mishaps.py",
        "--json",
    ]
    with subprocess.Popen(arguments, stderr=subprocess.PIPE) as run:
        assert b"converted a.tflite" in run.stderr.readline()
        wait_for((tmp_path / "started").exists)
        (worker,) = psutil.Process(run.pid).children()
        run.send_signal(stop)
    wait_for(lambda: not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE)
    outcomes = json.loads(subprocess.run(arguments, capture_output=True, check=True).stdout)["outcomes"]
    assert [(each["status"], each["reused"]) for each in outcomes] == [("converted", True), ("converted", False)]


def test_data_must_be_a_path(zoo, tmp_path):
    with pytest.raises(tensorferry.BadInput, match="must be the path"):
        tensorferry.batch(zoo, tmp_path / "out", data={"image": [0.0]})
