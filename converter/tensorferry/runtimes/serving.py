"""What a runtime's child process does: it loads programs, runs them, and puts their errors into plain words."""

from __future__ import annotations

import gc
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib import import_module

from tensorferry.errors import CannotRun, TensorferryError
from tensorferry.limits import MAX_RUN_BYTES
from tensorferry.runtimes.program import Adapter, Answer, Call, Facts, Program, Request, gist
from tensorferry.text import byte_size
from tensorferry.worker import serve


class _Host:
    """A request names one of its methods. Nobody waits for `load` and `open`, so their errors are kept for `facts`."""

    def __init__(self) -> None:
        self._programs: dict[int, Program | Exception] = {}

    def answer(self, request: Request) -> object:
        action, arguments = request
        try:
            return getattr(self, action)(*arguments)
        except Exception as error:
            return self._worded(error)

    def load(self, adapter: Adapter) -> None:
        self._adapter = adapter
        self._opener()
        gc.freeze()

    def _opener(self) -> Callable[..., Program]:
        place, _, name = self._adapter.name.rpartition(":")
        if place.endswith(".py"):
            from runpy import run_path

        found: Callable[..., Program] = (run_path(place) if place.endswith(".py") else vars(import_module(place)))[name]
        return found

    def open(self, key: int, arguments: tuple[object, ...]) -> None:
        try:
            self._programs[key] = self._opener()(*arguments)
        except Exception as error:
            self._programs[key] = self._worded(error)

    def facts(self, key: int) -> Facts | Exception:
        program = self._programs[key]
        return program if isinstance(program, Exception) else program.facts

    def run(
        self, key: int, calls: Sequence[Call], watch: Sequence[str], memory: int | None
    ) -> tuple[list[Answer], Facts]:
        program = self._programs[key]
        assert not isinstance(program, Exception)
        _limit_memory(memory)
        try:
            answers = program.run(calls, watch)
        finally:
            _limit_memory(None)
        size = sum(array.nbytes for each in answers for array in (*each.outputs, *each.inner.values()))
        if size > MAX_RUN_BYTES:
            raise CannotRun(f"the results take {byte_size(size)}, past the limit of {byte_size(MAX_RUN_BYTES)}")
        return answers, program.facts

    def call(self, key: int, method: str) -> object:
        return getattr(self._programs[key], method)()

    def close(self, key: int) -> None:
        del self._programs[key]
        gc.collect()

    def _worded(self, error: Exception) -> Exception:
        if os.environ.get("TENSORFERRY_DEBUG"):
            sys.excepthook(type(error), error, error.__traceback__)
        _, title, requirement = self._adapter
        if isinstance(error, TensorferryError):
            return type(error)(*error.args)  # without its causes, which may not be fit for the pipe
        if isinstance(error, MemoryError):
            return CannotRun(f"{title} needs more memory than it may have")
        if isinstance(error, ImportError):
            hint = f"install it with: pip install {requirement}" if requirement else ""
            return CannotRun(f"{title} cannot be loaded: {gist(error)}", hint)
        return CannotRun(f"{title} cannot run the model: {gist(error)}")


def _limit_memory(more: int | None) -> None:
    """A model that asks for too much gets an error, and does not bring the machine down. Only Linux enforces this."""
    with suppress(ImportError, OSError):
        import resource

        with open("/proc/self/statm") as file:
            in_use = int(file.read().split()[5]) * resource.getpagesize()
        most = os.sysconf("SC_PHYS_PAGES") * resource.getpagesize() * 3 // 4 if more is None else in_use + more
        hard = resource.getrlimit(resource.RLIMIT_DATA)[1]
        resource.setrlimit(resource.RLIMIT_DATA, (most if hard == resource.RLIM_INFINITY else min(most, hard), hard))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


if __name__ == "__main__":
    gc.disable()
    _limit_memory(None)
    serve(_Host().answer)
