"""What a runtime's child process does: it loads programs, runs them, and puts their errors into plain words."""

from __future__ import annotations

import gc
import os
import sys
import traceback
from contextlib import suppress
from functools import partial
from importlib import import_module
from typing import Any

from tensorferry.errors import CannotRun, TensorferryError
from tensorferry.limits import MAX_RUN_BYTES
from tensorferry.runtimes.child import RUNTIMES, Request
from tensorferry.runtimes.program import Program, gist
from tensorferry.text import byte_size
from tensorferry.worker import serve


def _act(programs: dict[int, Program], runtime: str, action: str, arguments: tuple[Any, ...]) -> Any:
    _, module, opener = RUNTIMES[runtime]
    open_program = getattr(import_module(f"tensorferry.runtimes.{module}"), opener)
    match action, arguments:
        case "open", (key, own):
            programs[key] = open_program(*own)
            return programs[key].facts
        case "run", (key, calls, watch):
            answers = programs[key].run(calls, watch)
            size = sum(array.nbytes for each in answers for array in (*each.outputs, *each.inner.values()))
            if size > MAX_RUN_BYTES:
                raise CannotRun(f"the results take {byte_size(size)}, past the limit of {byte_size(MAX_RUN_BYTES)}")
            return answers, programs[key].facts
        case "close", (key,):
            del programs[key]
            gc.collect()


def _worded(runtime: str, error: Exception) -> Exception:
    traceback.print_exception(error)  # seen only with TENSORFERRY_DEBUG
    title = RUNTIMES[runtime][0]
    if isinstance(error, TensorferryError):
        return type(error)(*error.args)  # without its causes, which TensorFlow would have pickled along
    if isinstance(error, MemoryError):
        return CannotRun(f"{title} needs more memory than there is")
    if isinstance(error, ImportError):
        extra = "install it with: pip install 'tensorferry[iree]'" if runtime == "iree" else ""
        return CannotRun(f"{title} cannot be loaded: {gist(error)}", extra)
    return CannotRun(f"{title} cannot run the model: {gist(error)}")


def _limit_memory() -> None:
    """A model that asks for too much gets an error, and does not bring the machine down. Only Linux enforces this."""
    with suppress(ImportError):
        import resource

        most = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") * 3 // 4
        soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
        if soft == resource.RLIM_INFINITY and sys.platform == "linux":
            resource.setrlimit(resource.RLIMIT_DATA, (most, hard))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def _answer(programs: dict[int, Program], request: Request) -> object:
    try:
        return _act(programs, *request)
    except Exception as error:
        return _worded(request[0], error)


if __name__ == "__main__":
    _limit_memory()
    os.environ["TF_ENABLE_ONEDNN_OPTS"] = "0"  # it swaps in kernels that round otherwise than the ops' own
    serve(partial(_answer, {}))
