"""Declared passes. The registry, the help, the docs page and a test are all made from the declaration."""

from __future__ import annotations

import os
from collections.abc import Callable
from importlib import import_module
from typing import Any, Concatenate, Generic, ParamSpec

from tensorferry.ir import Module
from tensorferry.rewrite.selection import disabled_names, enabled_names

P = ParamSpec("P")
PASSES: dict[str, Pass[...]] = {}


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
        if self.name not in disabled_names() and (self.by_default or self.name in enabled_names()):
            self.run(module, *nothing, **options)


def graph_pass(
    *, before: str, after: str, name: str = "", by_default: bool = True, needed: bool = False
) -> Callable[[Callable[Concatenate[Module, P], None]], Pass[P]]:
    """Declare a pass, with an example in IR text. Its name is the function's, with dashes.

    One that is not on `by_default` waits for --enable. One that is `needed` cannot be turned off.
    """

    def declare(run: Callable[Concatenate[Module, P], None]) -> Pass[P]:
        declared = Pass(name or run.__name__.replace("_", "-"), run, (before, after), by_default, needed)
        PASSES[declared.name] = declared
        return declared

    return declare


def import_all(package: str, *, deep: bool = False) -> None:
    """Import each module of a package, so that what they declare is registered."""
    for entry in sorted(os.scandir(import_module(package).__path__[0]), key=lambda entry: entry.name):
        if entry.name.startswith(("_", ".")):
            continue
        if entry.name.endswith(".py"):
            import_module(f"{package}.{entry.name[:-3]}")
        elif deep and entry.is_dir():
            import_all(f"{package}.{entry.name}", deep=True)
