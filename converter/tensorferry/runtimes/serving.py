"""The child's side. Its input ends when the parent does, however that goes, and then it stops even in mid-run."""

from __future__ import annotations

import gc
import os
import pickle
import resource
import signal
import sys
import threading
import traceback
from importlib import import_module
from queue import SimpleQueue
from typing import Any

from tensorferry.errors import CannotRun, TensorferryError
from tensorferry.limits import MAX_RUN_BYTES, MAX_RUN_SECONDS
from tensorferry.runtimes.child import RUNTIMES
from tensorferry.runtimes.program import Program, gist
from tensorferry.text import byte_size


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
    """A model that asks for too much gets an error, and does not bring the machine down."""
    most = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") * 3 // 4
    soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
    if soft == resource.RLIM_INFINITY and sys.platform == "linux":
        resource.setrlimit(resource.RLIMIT_DATA, (most, hard))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def serve() -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # runtimes print
    requests: SimpleQueue[tuple[str, str, tuple[Any, ...], bool]] = SimpleQueue()

    def listen() -> None:
        try:
            while True:
                requests.put(pickle.load(sys.stdin.buffer))
        finally:
            os.killpg(os.getpid(), signal.SIGKILL)

    threading.Thread(target=listen, daemon=True).start()
    _limit_memory()
    os.environ["TF_ENABLE_ONEDNN_OPTS"] = "0"  # it swaps in kernels that round otherwise than the ops' own
    gc.disable()  # importing TensorFlow makes a million objects and no garbage
    programs: dict[int, Program] = {}
    while True:
        runtime, action, arguments, is_awaited = requests.get()
        signal.alarm(MAX_RUN_SECONDS)
        try:
            reply = _act(programs, runtime, action, arguments)
        except Exception as error:
            reply = _worded(runtime, error)
        signal.alarm(0)
        if action == "import" and not programs:
            gc.freeze()
        if is_awaited:
            pickle.dump(reply, replies, pickle.HIGHEST_PROTOCOL)
            replies.flush()
        del reply, arguments


if __name__ == "__main__":
    serve()
