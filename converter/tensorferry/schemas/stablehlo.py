"""StableHLO's bytecode, which jaxlib turns into text.

That happens in a child process, because MLIR's reader can crash, hang or take all memory on damaged bytes.
"""

from __future__ import annotations

import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryFile
from typing import NamedTuple

from tensorferry.errors import Invalid, Unsupported

_PRINTER = Path(__file__).with_name("_stablehlo_printer.py")
_WRITER_VERSION = re.compile(rb"ML\xefR.StableHLO_v(\d{1,4})\.(\d{1,4})\.", re.DOTALL)
_REFUSED, _NOT_STARTED = 2, 1  # exit codes of the child


class Printed(NamedTuple):
    """A module's functions in generic syntax. A large constant has no value there, but an `offset` into `weights`."""

    text: str
    weights: bytes


def printed_module(bytecode: bytes) -> Printed:
    """MLIR verifies the module, so its types and attributes fit."""
    jaxlib = find_spec("jaxlib")
    if jaxlib is None or jaxlib.origin is None:
        raise Unsupported("jaxlib is needed to read it, and is not installed", "run `pip install jaxlib`")
    memory, cpu_seconds = (1 << 30) + 64 * len(bytecode), 3 + len(bytecode) // 500_000
    seconds = 20 * cpu_seconds  # of real time, for systems that cannot limit CPU time
    packages = Path(jaxlib.origin).parents[1]
    command = [sys.executable, "-I", "-S", str(_PRINTER), str(packages), str(memory), str(cpu_seconds)]
    with TemporaryFile() as given, TemporaryFile() as printed:  # a pipe is too slow for weights
        given.write(bytecode)
        given.seek(0)
        try:
            child = subprocess.run(command, stdin=given, stdout=printed, stderr=subprocess.PIPE, timeout=seconds)
        except subprocess.TimeoutExpired:
            raise Invalid(f"its StableHLO module could not be read in {seconds:.0f} seconds") from None
        printed.seek(0)
        output = printed.read()
    text = output[output.rfind(b"\0") + 1 :].decode(errors="surrogateescape")
    if child.returncode == 0:
        return Printed(text, output)
    complaints = child.stderr.decode(errors="replace").strip().splitlines()
    if child.returncode == _NOT_STARTED and complaints:
        raise Unsupported(f"jaxlib fails to read it: {complaints[-1]}", "run `pip install --upgrade jaxlib`")
    if child.returncode == _REFUSED and (written := _WRITER_VERSION.match(bytecode)):
        needed, known = tuple(map(int, written.groups())), tuple(map(int, text.split(".")[:2]))
        if needed > known:
            raise Unsupported(
                "it holds StableHLO {}.{}, and the installed jaxlib reads up to {}.{}".format(*needed, *known),
                "run `pip install --upgrade jaxlib`, which may need a newer Python",
            )
    raise Invalid("its StableHLO module is damaged")
