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

from tensorferry.formats import Runtime
from tensorferry.limits import MAX_RUN_SECONDS
from tensorferry.runtimes.program import Adapter, Answer, Budget, Call, Died, Facts, Request
from tensorferry.worker import Lost, Worker

_keys = count()
_children: dict[tuple[int, str, str], Worker[Request, Any]] = {}
_starting = threading.Lock()


def start(runtime: Runtime, is_plain: bool = False) -> Worker[Request, Any]:
    """The runtime's child. A new one loads the runtime while this process does other work."""
    environment = runtime.plain if is_plain and runtime.plain else {}
    key = os.getpid(), runtime.adapter, str(environment)  # a forked process must not talk to its parent's children
    with _starting:
        if key not in _children or not _children[key].is_alive:
            quiet = not os.environ.get("TENSORFERRY_DEBUG")
            _children[key] = Worker("tensorferry.runtimes.serving", environment=environment, quiet=quiet)
            _children[key].tell(("load", (Adapter(runtime.adapter, runtime.title, runtime.requirement),)))
        return _children[key]


@atexit.register
def stop_children() -> None:
    for key in [key for key in _children if key[0] == os.getpid()]:
        _children.pop(key).close()


class Remote:
    """A program in a child, which loads it while this process goes on. It is loaded again if the child has died."""

    def __init__(self, runtime: Runtime, *arguments: object, is_plain: bool = False) -> None:
        self._runtime, self._arguments, self._is_plain, self._key = runtime, arguments, is_plain, next(_keys)
        self._open()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._host.tell(("close", (self._key,)))

    def _open(self) -> None:
        self._host = start(self._runtime, self._is_plain)
        self._facts: Facts | None = None
        self._host.tell(("open", (self._key, self._arguments)))

    def _ask(self, seconds: float, action: str, *arguments: object) -> Any:
        try:
            reply = self._host.ask((action, (self._key, *arguments)), seconds)
        except Lost as error:
            raise Died(f"{self._runtime.title} {error}") from None
        if isinstance(reply, Exception):
            raise reply
        return reply

    @property
    def facts(self) -> Facts:
        """This waits until the model is loaded, and raises what went wrong there."""
        self._facts = self._facts or self._ask(MAX_RUN_SECONDS, "facts")
        return self._facts

    def call(self, method: str) -> Any:
        """Call another method of the program, and give its result."""
        _ = self.facts
        return self._ask(MAX_RUN_SECONDS, "call", method)

    def run(self, calls: Sequence[Call], watch: Sequence[str] = (), budget: Budget | None = None) -> list[Answer]:
        if not calls:
            return []
        if self._facts and not self._host.is_alive:
            self._open()
        _ = self.facts  # loading is no part of the budget
        seconds, memory = budget or (MAX_RUN_SECONDS, None)
        reply: tuple[list[Answer], Facts] = self._ask(seconds, "run", calls, watch, memory)
        answers, self._facts = reply
        return answers
