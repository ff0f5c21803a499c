"""Error messages for unexpected exceptions, which are bugs in tensorferry or in a plugin."""

from __future__ import annotations

import sysconfig
from importlib import import_module
from pathlib import Path
from traceback import extract_tb

from tensorferry.errors import BadInput, TensorferryError
from tensorferry.formats import PACKAGES


class Fault(TensorferryError):
    """The command line and a zoo report a bug as this. A Python program gets the exception itself."""

    exit_code = 70


def explained(error: Exception) -> TensorferryError:
    if isinstance(error, TensorferryError):
        return error
    if isinstance(error, MemoryError):
        return BadInput("the model is too large for the memory that is free")
    if isinstance(error, OSError):
        return BadInput(str(error))
    whose, place = _place(error)
    context = "".join(f", {note}" for note in getattr(error, "__notes__", ()))
    hint = "set TENSORFERRY_DEBUG=1 to see the whole traceback"
    return Fault(f"this is a bug in {whose}: {type(error).__name__}: {error}\n  at {place}{context}", hint)


def _place(error: Exception) -> tuple[str, str]:
    """Whose bug it is, and on which line. A plugin in the traceback is blamed before tensorferry, a library never."""
    ours = [Path(import_module(name).__path__[0]) for name in ("tensorferry", *PACKAGES)]
    found = "tensorferry", "an unknown place"
    for frame in extract_tb(error.__traceback__):
        file = Path(frame.filename)
        if root := next((each for each in ours if file.is_relative_to(each)), None):
            if found[0] == "tensorferry":
                found = "tensorferry", f"{file.relative_to(root.parent)}, line {frame.lineno}"
        elif (
            "site-packages" not in file.parts
            and not file.is_relative_to(sysconfig.get_path("stdlib"))
            and file.is_file()
        ):
            found = "a plugin", f"{file}, line {frame.lineno}"
    return found
