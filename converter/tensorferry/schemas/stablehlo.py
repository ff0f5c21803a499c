"""StableHLO's bytecode, which jaxlib turns into text.

That happens in a child process, because MLIR's reader can crash or take all memory on damaged bytes.
"""

from __future__ import annotations

import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

from tensorferry.errors import Invalid, Unsupported

_PRINTER = Path(__file__).with_name("_stablehlo_printer.py")
_WRITER_VERSION = re.compile(rb"ML\xefR.StableHLO_v(\d{1,4})\.(\d{1,4})\.", re.DOTALL)
_REFUSED, _NOT_STARTED = 2, 1  # exit codes of the child


def stablehlo_text(bytecode: bytes) -> str:
    """The module's functions in generic syntax. MLIR has verified them, so their types and attributes fit."""
    jaxlib = find_spec("jaxlib")
    if jaxlib is None or jaxlib.origin is None:
        raise Unsupported("jaxlib is needed to read it, and is not installed", "run `pip install jaxlib`")
    memory, seconds = (1 << 30) + 64 * len(bytecode), 60 + len(bytecode) / 1e6
    command = [sys.executable, "-I", "-S", str(_PRINTER), str(Path(jaxlib.origin).parents[1]), str(memory)]
    try:
        child = subprocess.run(command, input=bytecode, capture_output=True, timeout=seconds)
    except subprocess.TimeoutExpired:
        raise Invalid(f"its StableHLO module could not be read in {seconds:.0f} seconds") from None
    if child.returncode == 0:
        return child.stdout.decode(errors="surrogateescape")
    complaints = child.stderr.decode(errors="replace").strip().splitlines()
    if child.returncode == _NOT_STARTED and complaints:
        raise Unsupported(f"jaxlib fails to read it: {complaints[-1]}", "run `pip install --upgrade jaxlib`")
    if child.returncode == _REFUSED and (written := _WRITER_VERSION.match(bytecode)):
        needed, known = tuple(map(int, written.groups())), tuple(map(int, child.stdout.split(b".")[:2]))
        if needed > known:
            raise Unsupported(
                "it holds StableHLO {}.{}, and the installed jaxlib reads up to {}.{}".format(*needed, *known),
                "run `pip install --upgrade jaxlib`, which may need a newer Python",
            )
    raise Invalid("its StableHLO module is damaged")
