"""Declared passes. The help, the docs page and a test are all made from the declaration."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

from tensorferry.ir import Module
from tensorferry.toolkit import Toolkit

P = ParamSpec("P")
T = TypeVar("T")


class Pass(Generic[P]):
    """A function that changes a module in place. Its docstring is the help, and its keyword parameters are options."""

    __slots__ = ("name", "run", "example", "by_default", "needed")

    def __init__(
        self,
        name: str,
        run: Callable[Concatenate[Module, P], None],
        example: tuple[str, str],
        by_default: bool,
        needed: bool,
    ) -> None:
        self.name = name
        self.run = run
        self.example = example
        self.by_default = by_default
        self.needed = needed

    @property
    def options(self) -> dict[str, Any]:
        """Each option as users write it, with its default."""
        return {name.replace("_", "-"): value for name, value in (self.run.__kwdefaults__ or {}).items()}

    def __call__(self, module: Module, *nothing: P.args, **options: P.kwargs) -> None:
        """Run it as a step of a conversion: that is, unless the user's --disable and --enable say otherwise."""
        toolkit = module.attached(Toolkit)
        if self.name not in toolkit.disabled and (self.by_default or self.name in toolkit.enabled):
            self.run(module, *nothing, **options)


def graph_pass(
    *, before: str, after: str, name: str = "", by_default: bool = True, needed: bool = False
) -> Callable[[Callable[Concatenate[Module, P], None]], Pass[P]]:
    """Declare a pass, with an example in IR text. Its name is the function's, with dashes.

    One that is not on `by_default` waits for --enable. One that is `needed` cannot be turned off.
    """

    def declare(run: Callable[Concatenate[Module, P], None]) -> Pass[P]:
        return Pass(name or run.__name__.replace("_", "-"), run, (before, after), by_default, needed)

    return declare


@cache
def import_all(name: str, *, deep: bool = False) -> list[ModuleType]:
    """Import a module, or a package and each module in it, so that their rules are in their tables."""
    modules = [import_module(name)]
    for folder in getattr(modules[0], "__path__", ()):
        for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
            if entry.name.startswith(("_", ".")):
                continue
            if entry.name.endswith(".py"):
                modules.append(import_module(f"{name}.{entry.name[:-3]}"))
            elif deep and entry.is_dir():
                modules += import_all(f"{name}.{entry.name}", deep=True)
    return modules


def declared_in(modules: Iterable[ModuleType], kind: type[T]) -> list[T]:
    """The passes or the patterns that these modules hold, in their order."""
    return list(dict.fromkeys(each for module in modules for each in vars(module).values() if isinstance(each, kind)))
