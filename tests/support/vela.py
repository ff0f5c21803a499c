"""Arm's compiler for the Ethos-U NPUs."""

import csv
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

SYSTEMS = {
    "ethos-u55": ("ethos-u55-128", "Ethos_U55_High_End_Embedded"),
    "ethos-u65": ("ethos-u65-256", "Ethos_U65_High_End"),
    "ethos-u85": ("ethos-u85-256", "Ethos_U85_SYS_DRAM_Mid"),
}


class Compiled(NamedTuple):
    """The compiler's own estimate of the cycles on the NPU, and how many ops it leaves to the CPU."""

    cycles: float
    cpu_ops: int


class Failed(Exception):
    pass


def compiled(data, npu):
    """`data` is the bytes of a .tflite or a .tosa file."""
    accelerator, system = SYSTEMS[npu]
    with tempfile.TemporaryDirectory() as folder:
        (model := Path(folder, "model.tosa" if data[4:8] == b"TOSA" else "model.tflite")).write_bytes(data)
        flags = ["--config", "Arm/vela.ini", "--memory-mode", "Shared_Sram", "--system-config", system]
        command = [sys.executable, "-m", "ethosu.vela", model, "--accelerator-config", accelerator, *flags]
        done = subprocess.run([*command, "--output-dir", folder], capture_output=True, text=True, errors="replace")
        summary = next(Path(folder).glob("*summary*.csv"), None)
        if done.returncode or not summary:
            raise Failed(f"exit code {done.returncode}: {(done.stdout + done.stderr)[-300:]}")
        (row,) = csv.DictReader(summary.read_text().splitlines())
    return Compiled(float(row["cycles_total"]), int(re.search(r"CPU operators = (\d+)", done.stdout)[1]))
