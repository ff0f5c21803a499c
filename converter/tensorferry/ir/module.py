"""Functions and modules."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from tensorferry.ir.graph import Block, Op, Value
from tensorferry.ir.types import Array, TensorType

NAME = "tensorferry.name"  # on each argument and result of @main: what the user calls it


class Function:
    """A named block that ends in `func.return`. Each argument and each result has attributes of its own."""

    __slots__ = ("name", "body", "attrs", "argument_attrs", "result_attrs")

    def __init__(
        self,
        name: str,
        body: Block,
        attrs: dict[str, Any] | None = None,
        argument_attrs: Iterable[dict[str, Any]] = (),
        result_attrs: Iterable[dict[str, Any]] = (),
    ) -> None:
        self.name = name
        self.body = body
        self.attrs = attrs or {}
        self.argument_attrs = list(argument_attrs) or [{} for _ in body.arguments]
        self.result_attrs = list(result_attrs) or [{} for _ in body.results]

    @property
    def inputs(self) -> list[tuple[str, Value]]:
        return _named(self.body.arguments, self.argument_attrs, "input")

    @property
    def outputs(self) -> list[tuple[str, Value]]:
        return _named(self.body.results, self.result_attrs, "output")

    def with_body(self, body: Block) -> Function:
        """The same interface on another body."""
        return Function(self.name, body, dict(self.attrs), map(dict, self.argument_attrs), map(dict, self.result_attrs))


def _named(values: Iterable[Value], attrs: list[dict[str, Any]], role: str) -> list[tuple[str, Value]]:
    return [(own.get(NAME, f"{role}_{at}"), value) for at, (value, own) in enumerate(zip(values, attrs, strict=True))]


class Variable(NamedTuple):
    """A tensor that lives across calls."""

    type: TensorType
    initial: Array | None


class Module:
    """One model. `@main` is its entry.

    `format` is that of the file it was read from. `notes` are sentences for the summary: what a pass did that the user
    would want to know. `carried` is what an importer hands to a later step, such as a graph's debug info or the way to
    its checkpoint. These three are not printed.
    """

    __slots__ = ("functions", "variables", "attrs", "format", "notes", "carried")

    def __init__(self, functions: Iterable[Function] = (), attrs: dict[str, Any] | None = None) -> None:
        self.functions = {function.name: function for function in functions}
        self.variables: dict[str, Variable] = {}
        self.attrs = attrs or {}
        self.format = "mlir"
        self.notes: list[str] = []
        self.carried: dict[str, Any] = {}

    @property
    def main(self) -> Function:
        """`@main`, or the first function of a module that has none."""
        return self.functions.get("main") or next(iter(self.functions.values()))

    def walk(self, *names: str) -> Iterator[Op]:
        for function in list(self.functions.values()):
            yield from function.body.walk(*names)

    def note(self, sentence: str) -> None:
        if sentence not in self.notes:
            self.notes.append(sentence)

    def clone(self) -> Module:
        """A copy that passes may change freely. Arrays are shared."""
        copy = Module([old.with_body(old.body.clone()) for old in self.functions.values()], dict(self.attrs))
        copy.variables, copy.notes, copy.carried = dict(self.variables), list(self.notes), dict(self.carried)
        copy.format = self.format
        return copy
