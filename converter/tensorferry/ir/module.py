"""Functions and modules."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, TypeVar

from tensorferry.ir.graph import Block, Op, Value
from tensorferry.ir.types import Array, TensorType

R = TypeVar("R")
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

    `format` names the source that it was read from, and `dialect` is that of its ops then, unless it is IR text.
    `notes` are sentences for the summary: what a pass did that the user would want to know. What one step hands to a
    later one is attached as a record: a named tuple that its owner declares, with a default for each field. None of
    this is printed.
    """

    __slots__ = ("functions", "variables", "attrs", "format", "dialect", "notes", "_records")

    def __init__(self, functions: Iterable[Function] = (), attrs: dict[str, Any] | None = None) -> None:
        self.functions = {function.name: function for function in functions}
        self.variables: dict[str, Variable] = {}
        self.attrs = attrs or {}
        self.format = "mlir"
        self.dialect: str | None = None
        self.notes: list[str] = []
        self._records: dict[object, Any] = {}

    def attach(self, record: tuple[object, ...]) -> None:
        """Store a record, replacing any earlier one of the same class."""
        self._records[type(record)] = record

    def attached(self, kind: Callable[[], R]) -> R:
        """The record of this class, or else one with the class's defaults."""
        record: R = self._records.get(kind) or kind()
        return record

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

    def with_functions(self, functions: Iterable[Function]) -> Module:
        """A module of other functions, which is part of the same conversion."""
        other = Module(functions, dict(self.attrs))
        other.variables, other.notes, other._records = dict(self.variables), list(self.notes), dict(self._records)
        other.format, other.dialect = self.format, self.dialect
        return other

    def clone(self) -> Module:
        """A copy that passes may change freely. Arrays are shared."""
        return self.with_functions(old.with_body(old.body.clone()) for old in self.functions.values())
