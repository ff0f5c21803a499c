"""Arm's validator and reference model, found on PATH."""

import subprocess

from tensorferry.runtimes.program import Call, Opening
from tensorferry.runtimes.reference_model import ReferenceProgram

TARGET = (
    "specification_version=1.0 level=none profiles=pro_int,pro_fp "
    "extensions=int16,int4,bf16,fft,variable,controlflow,doubleround"
)


def validate(path):
    command = ["tosa-opt", path, f"--tosa-attach-target={TARGET}", "--tosa-validate=strict-op-spec-alignment"]
    done = subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, errors="replace")
    assert done.returncode == 0, done.stderr[:2000]


def run_reference(path, arrays):
    """The outputs of one call, from the variables' first values."""
    return run_reference_calls(path, [arrays])[0]


def run_reference_calls(path, calls):
    """The outputs of each call in turn, so that state is carried."""
    return [answer.outputs for answer in ReferenceProgram(Opening(path)).run([Call(arrays) for arrays in calls])]
