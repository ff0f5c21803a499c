"""Loading plugins, and collecting what they declare for the one call that asked for them.

A plugin that a program imports by itself, or that is installed, holds for the whole program.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from importlib import import_module
from itertools import chain
from types import FrameType

from tensorferry.errors import BadInput
from tensorferry.flags import PathLike, listed, names
from tensorferry.toolkit import Toolkit

GROUP = "tensorferry.plugins"


class _Collection:
    """`modules` are those that were being imported when something was declared."""

    def __init__(self) -> None:
        self.declared: list[Toolkit] = []
        self.modules: set[str] = set()


_IMPORTED = _Collection()
_collection: ContextVar[_Collection] = ContextVar("plugins being loaded", default=_IMPORTED)


def declare(addition: Toolkit) -> None:
    """Called by the decorators of `tensorferry.plugin`, with a toolkit that holds just the one new thing."""
    collection = _collection.get()
    collection.declared.append(addition)
    frame: FrameType | None = sys._getframe()
    while frame is not None and frame.f_code is not _load.__code__:
        if frame.f_locals is frame.f_globals:
            collection.modules.add(frame.f_globals["__name__"])
        frame = frame.f_back


def load_toolkit(
    plugins: Iterable[PathLike] = (), disable: Iterable[str] = (), enable: Iterable[str] = (), *, trust: bool = False
) -> Toolkit:
    """Each plugin is the path of a Python file or the name of a module. It is read as it is now, on every call."""
    _load_installed()
    named = tuple(dict.fromkeys(map(str, listed(plugins))))
    declared = [each for plugin in named for each in _load(plugin)]
    declared += _IMPORTED.declared
    return Toolkit(
        frozenset(names(listed(disable))),
        frozenset(names(listed(enable))),
        tuple(chain.from_iterable(each.rules for each in declared)),
        tuple(chain.from_iterable(each.patterns for each in declared)),
        tuple(chain.from_iterable(each.passes for each in declared)),
        tuple(chain.from_iterable(each.added_formats for each in declared)),
        named,
        trust,
    )


def _load(plugin: str) -> list[Toolkit]:
    from runpy import run_path  # slow to import

    token = _collection.set(collection := _Collection())
    try:
        with _reported(plugin):
            run_path(plugin, run_name="tensorferry_plugin") if plugin.endswith(".py") else import_module(plugin)
    finally:
        _collection.reset(token)
        for name in collection.modules:  # Python runs a module only once, unless it is forgotten
            package, _, last = name.rpartition(".")
            if sys.modules.pop(name, None) and package in sys.modules:
                vars(sys.modules[package]).pop(last, None)
    return collection.declared


@contextmanager
def _reported(plugin: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise BadInput(f"the plugin {plugin!r} does not load: {type(error).__name__}: {error}") from error


@cache
def _load_installed() -> None:
    if _any_installed():
        from importlib.metadata import entry_points  # slow to import

        for entry in entry_points(group=GROUP):
            with _reported(entry.name):
                entry.load()


def _any_installed() -> bool:
    """Asking `importlib.metadata` takes as long as a small conversion, so look first whether there is a reason to."""
    for folder in filter(os.path.isdir, sys.path):
        for name in os.listdir(folder):
            if name.endswith((".dist-info", ".egg-info")):
                with suppress(OSError), open(f"{folder}/{name}/entry_points.txt", "rb") as file:
                    if f"[{GROUP}]".encode() in file.read():
                        return True
    return False
