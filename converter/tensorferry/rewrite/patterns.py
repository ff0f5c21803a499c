"""Patterns: small named rewrites within one dialect, with all their conditions in the declaration."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from tensorferry.ir import Module, Op, Value
from tensorferry.rewrite.passes import declared_in, import_all
from tensorferry.rewrite.rules import Named
from tensorferry.toolkit import Toolkit

Captured = dict[str, Any]


class Capture:
    """Any value that meets the conditions. A name that is used twice must be the same tensor both times."""

    __slots__ = ("name", "where")

    def __init__(self, name: str, *, where: Sequence[Callable[[Value], object]] = ()) -> None:
        self.name = name
        self.where = where

    def matches(self, value: Value, captured: Captured) -> Iterator[Captured]:
        if captured.get(self.name, value) is value and all(holds(value) for holds in self.where):
            yield {**captured, self.name: value}


class Match:
    """An op of one of these kinds that meets the conditions. As an operand it matches the op's first result.

    With no operands given, any will do. `any_order` also tries two operands swapped. `name` captures the op itself.
    """

    __slots__ = ("kinds", "operands", "inner_kinds", "any_order", "where", "name")

    def __init__(
        self,
        kind: str | Named | tuple[str | Named, ...],
        *operands: Capture | Match,
        any_order: bool = False,
        where: Sequence[Callable[[Op], object]] = (),
        name: str = "",
    ) -> None:
        kinds = kind if isinstance(kind, tuple) else (kind,)
        self.kinds = tuple(each if isinstance(each, str) else each.name for each in kinds)
        self.operands = operands
        self.inner_kinds = [each.kinds for each in operands if isinstance(each, Match)]  # to rule an op out quickly
        self.any_order = any_order
        self.where = where
        self.name = name

    def matches(self, value: Value, captured: Captured) -> Iterator[Captured]:
        op = value.op
        if op is not None and op.name in self.kinds and value is op.results[0]:
            yield from self.matches_op(op, captured)

    def matches_op(self, op: Op, captured: Captured) -> Iterator[Captured]:
        if self.operands and len(self.operands) != len(op.operands):
            return
        if self.name:
            if captured.get(self.name, op) is not op:
                return
            captured = {**captured, self.name: op}
        for values in (op.operands, op.operands[::-1]) if self.any_order else (op.operands,):
            for found in self._matches_from(0, values, captured):
                if all(holds(op) for holds in self.where):
                    yield found

    def _matches_from(self, position: int, values: Sequence[Value], captured: Captured) -> Iterator[Captured]:
        if position == len(self.operands):
            yield captured
            return
        for found in self.operands[position].matches(values[position], captured):
            yield from self._matches_from(position + 1, values, found)


class Pattern:
    """`rewrite` gets the root op and the captures that it names, and returns what takes the root's place.

    That is a value, one for each result, or an op, which then also takes over the control edges that start at the root.
    """

    __slots__ = ("name", "roots", "rewrite", "provided")

    def __init__(
        self, roots: Sequence[Match], rewrite: Callable[..., Any], provided: Callable[..., object] | None
    ) -> None:
        self.name = rewrite.__name__
        self.roots = roots
        self.rewrite = rewrite
        self.provided = provided

    @property
    def root_kinds(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(kind for root in self.roots for kind in root.kinds))

    def match(self, op: Op) -> Captured | None:
        before = {operand.op.name for operand in op.operands if operand.op is not None}
        for root in self.roots:
            if op.name in root.kinds and not any(map(before.isdisjoint, root.inner_kinds)):
                for captured in root.matches_op(op, {}):
                    if self.provided is None or call_with(self.provided, op, captured):
                        return captured
        return None


def patterns_in(name: str) -> list[Pattern]:
    """The patterns that a module or a package declares."""
    return declared_in(import_all(name), Pattern)


def added_patterns(module: Module, dialect: str) -> list[Pattern]:
    """The patterns of the conversion's plugins on the ops of one dialect."""
    return [each for each in module.attached(Toolkit).patterns if each.roots[0].kinds[0].startswith(f"{dialect}.")]


def call_with(function: Callable[..., Any], root: Op, captured: Captured) -> Any:
    """Call a function with the root op, and with the captures that it has parameters for."""
    code = function.__code__
    names = code.co_varnames[1 : code.co_argcount]
    return function(root, **{name: captured[name] for name in names if name in captured})


def pattern(*roots: Match, provided: Callable[..., object] | None = None) -> Callable[[Callable[..., Any]], Pattern]:
    """Declare a pattern that fires when any of `roots` matches.

    `provided` is a further condition. Like the pattern's own function, it gets the root and the captures that it names.
    """
    return lambda rewrite: Pattern(roots, rewrite, provided)
