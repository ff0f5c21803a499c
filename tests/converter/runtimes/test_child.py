"""The process in which the runtimes live."""

import os
import shutil
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest

from tensorferry.formats import Formats
from tensorferry.runtimes.child import Remote
from tensorferry.runtimes.program import Call, Died, Opening
from tests.support.command import MODELS, POSIX_ONLY, PROGRAM

SPINS_IF_TRUE = b"""
func.func @main(%x: tensor<i1>) -> tensor<i1> {
  %y = "tosa.while_loop"(%x) ({
  ^bb0(%a: tensor<i1>):
    "tosa.yield"(%a) : (tensor<i1>) -> ()
  }, {
  ^bb0(%a: tensor<i1>):
    "tosa.yield"(%a) : (tensor<i1>) -> ()
  }) : (tensor<i1>) -> tensor<i1>
  return %y : tensor<i1>
}"""


@POSIX_ONLY
def test_a_crash_is_an_error_and_the_next_run_gets_a_new_child():
    arguments = Formats().runtimes["builtin"], Opening(SPINS_IF_TRUE)
    with Remote(*arguments) as program, Remote(*arguments) as other:
        assert program._host is other._host and program.facts == other.facts
        threading.Timer(0.05, os.kill, (program._host.process.pid, signal.SIGSEGV)).start()
        with pytest.raises(Died, match="the built-in TOSA runtime crashed"):
            program.run([Call([np.array(True)])])
        assert not other.run([Call([np.array(False)])])[0].outputs[0]


@POSIX_ONLY
def test_a_busy_child_ends_with_its_parent():
    script = f"""if True:
        import os, numpy
        from tensorferry.runtimes.child import Remote
        from tensorferry.runtimes.program import Call, Opening
        from tensorferry.formats import Formats
        program = Remote(Formats().runtimes["builtin"], Opening({SPINS_IF_TRUE!r}))
        assert program.facts.inputs
        program._host.tell(("run", (program._key, [Call([numpy.array(True)])], (), None)))
        os.kill(os.getpid(), 9)"""
    # With this setting the child shares the parent's stderr, so that pipe ends only when both have.
    done = subprocess.run(
        [sys.executable, "-c", script], stderr=subprocess.PIPE, env=os.environ | {"TENSORFERRY_DEBUG": "1"}, timeout=120
    )
    assert (done.returncode, done.stderr) == (-signal.SIGKILL, b"")


def test_the_runtimes_are_quiet_and_stay_out_of_the_parent(tmp_path):
    arguments = ["convert", MODELS / "digits_int8.tflite", "-o", tmp_path / "out.onnx"]
    done = subprocess.run([PROGRAM[0], "-X", "importtime", *PROGRAM[1:], *arguments], capture_output=True, text=True)
    assert done.returncode == 0 and "check   passed" in done.stdout
    assert all(line.startswith(("import time:", "still ")) for line in done.stderr.splitlines())
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert imported.isdisjoint(("tensorflow", "onnx", "onnxruntime", "ai_edge_litert"))


def test_the_check_and_the_zoo_need_no_call_that_windows_lacks(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import os, signal, sys\n"
        "sys.modules['resource'] = None\n"
        "del os.killpg, os.sysconf, os.sched_getaffinity, signal.SIGKILL, signal.SIGALRM, signal.alarm\n"
    )
    (zoo := tmp_path / "zoo").mkdir()
    shutil.copy(MODELS / "digits_int8.tflite", zoo)
    path = os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])
    command = [*PROGRAM, "batch", zoo, "-o", tmp_path / "out", "--to", "tosa"]
    done = subprocess.run(command, env=os.environ | {"PYTHONPATH": path}, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert '"checked": true' in (tmp_path / "out/results.json").read_text()
