"""Runtimes live in child processes, so that their crashes, their noise and their memory are not the caller's.

A child serves every check of its parent. TensorFlow has one to itself: the others can work while it is imported.
"""

from __future__ import annotations

import atexit
import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from itertools import count
from typing import Any, Self

from tensorferry.errors import CannotRun
from tensorferry.limits import MAX_RUN_SECONDS
from tensorferry.runtimes.program import Answer, Call, Died, Facts, Program

# For each runtime: its name in messages, and the module and class of its adapter.
RUNTIMES = {
    "tensorflow": ("TensorFlow", "tensorflow.programs", "open_program"),
    "litert": ("LiteRT", "litert", "LiteProgram"),
    "onnx": ("ONNX Runtime", "onnx", "OnnxProgram"),
    "builtin": ("the built-in TOSA runtime", "tosa_files", "BuiltinProgram"),
    "reference": ("the TOSA reference model", "reference_model", "ReferenceProgram"),
    "iree": ("IREE", "iree", "IreeProgram"),
}
_keys = count()
_children: dict[tuple[int, bool], _Child] = {}
_starting = threading.Lock()


class _Child:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "tensorferry.runtimes.serving"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=None if os.environ.get("TENSORFERRY_DEBUG") else subprocess.DEVNULL,
            start_new_session=True,  # Ctrl-C is for the parent, and the child's own children can be ended as a group
        )

    def request(self, runtime: str, action: str, *arguments: Any, wait: bool = True) -> Any:
        requests, replies = self.process.stdin, self.process.stdout
        assert requests and replies
        with self.lock:
            try:
                pickle.dump((runtime, action, arguments, wait), requests, pickle.HIGHEST_PROTOCOL)
                requests.flush()
                reply = pickle.load(replies) if wait else None
            except (EOFError, OSError, ValueError, pickle.UnpicklingError):
                raise Died(f"{RUNTIMES[runtime][0]} {_cause_of_death(self.stop())}") from None
            except BaseException:  # the reply would be taken for that of the next request
                self.stop()
                raise
        if isinstance(reply, Exception):
            raise reply
        return reply

    def stop(self) -> int:
        if self.process.returncode is None:
            with suppress(OSError):
                os.killpg(self.process.pid, signal.SIGKILL)
        with suppress(OSError), self.process:  # closes the pipes
            pass
        return self.process.wait()


def _cause_of_death(code: int) -> str:
    if code == -signal.SIGKILL:
        return "was killed, most likely for lack of memory"
    if code == -signal.SIGALRM:
        return f"was stopped after {MAX_RUN_SECONDS} s"
    return f"crashed ({signal.strsignal(-code)})" if code < 0 else f"ended with exit code {code}"


def _child(runtime: str) -> _Child:
    key = os.getpid(), runtime == "tensorflow"  # a forked process must not talk to its parent's children
    with _starting:
        if key not in _children or _children[key].process.poll() is not None:
            _children[key] = _Child()
        return _children[key]


@atexit.register
def stop_children() -> None:
    for key in [key for key in _children if key[0] == os.getpid()]:
        _children.pop(key).stop()


def start(runtime: str) -> None:
    """Have a runtime imported while this process does other work."""
    with suppress(CannotRun):  # said again when it is needed
        _child(runtime).request(runtime, "import", wait=False)


class Remote(Program):
    """A program in a child. If that has died, the next run loads the model in a new one."""

    def __init__(self, runtime: str, *arguments: Any) -> None:
        self._runtime, self._arguments, self._key = runtime, arguments, next(_keys)
        self._open()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        with suppress(CannotRun):
            self._host.request(self._runtime, "close", self._key)

    def _open(self) -> None:
        self._host = _child(self._runtime)
        self.facts: Facts = self._host.request(self._runtime, "open", self._key, self._arguments)

    def run(self, calls: Sequence[Call], watch: Sequence[str] = ()) -> list[Answer]:
        if self._host is not _child(self._runtime):
            self._open()
        reply: tuple[list[Answer], Facts] = self._host.request(self._runtime, "run", self._key, calls, watch)
        answers, self.facts = reply
        return answers
