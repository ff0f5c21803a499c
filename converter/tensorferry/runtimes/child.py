"""Runtimes live in child processes, so that their crashes, their noise and their memory are not the caller's.

Each runtime has one child, which serves every check of its parent.
"""

from __future__ import annotations

import atexit
import os
import threading
from collections.abc import Sequence
from itertools import count
from typing import Any, Self

from tensorferry.limits import MAX_RUN_SECONDS
from tensorferry.runtimes.program import Answer, Call, Died, Facts, Program
from tensorferry.worker import Lost, Worker

# For each runtime: its name in messages, and the module and class of its adapter.
RUNTIMES = {
    "tensorflow": ("TensorFlow", "tensorflow.programs", "open_program"),
    "litert": ("LiteRT", "litert", "LiteProgram"),
    "onnx": ("ONNX Runtime", "onnx", "OnnxProgram"),
    "builtin": ("the built-in TOSA runtime", "tosa_files", "BuiltinProgram"),
    "reference": ("the TOSA reference model", "reference_model", "ReferenceProgram"),
    "iree": ("IREE", "iree", "IreeProgram"),
}
Request = tuple[str, str, tuple[object, ...]]  # the runtime, what it is to do, and with what
_keys = count()
_children: dict[tuple[int, str], Worker[Request, Any]] = {}
_starting = threading.Lock()


def _child(runtime: str) -> Worker[Request, Any]:
    key = os.getpid(), runtime  # a forked process must not talk to its parent's children
    with _starting:
        if key not in _children or not _children[key].is_alive:
            _children[key] = Worker("tensorferry.runtimes.serving", quiet=not os.environ.get("TENSORFERRY_DEBUG"))
        return _children[key]


@atexit.register
def stop_children() -> None:
    for key in [key for key in _children if key[0] == os.getpid()]:
        _children.pop(key).close()


def start(runtime: str) -> None:
    """Have a runtime imported while this process does other work."""
    _child(runtime).tell((runtime, "import", ()))


class Remote(Program):
    """A program in a child. If that has died, the next run loads the model in a new one."""

    def __init__(self, runtime: str, *arguments: Any) -> None:
        self._runtime, self._arguments, self._key = runtime, arguments, next(_keys)
        self._open()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._host.tell((self._runtime, "close", (self._key,)))

    def _ask(self, action: str, *arguments: object) -> Any:
        try:
            reply = self._host.ask((self._runtime, action, (self._key, *arguments)), MAX_RUN_SECONDS)
        except Lost as error:
            raise Died(f"{RUNTIMES[self._runtime][0]} {error}") from None
        if isinstance(reply, Exception):
            raise reply
        return reply

    def _open(self) -> None:
        self._host = _child(self._runtime)
        self.facts: Facts = self._ask("open", self._arguments)

    def run(self, calls: Sequence[Call], watch: Sequence[str] = ()) -> list[Answer]:
        if self._host is not _child(self._runtime):
            self._open()
        reply: tuple[list[Answer], Facts] = self._ask("run", calls, watch)
        answers, self.facts = reply
        return answers
