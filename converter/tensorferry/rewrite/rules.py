"""Tables of rules: for each op of one dialect, a plain function that builds it from ops of another."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeVar

from tensorferry.ir import Op

F = TypeVar("F", bound=Callable[..., Any])
_TAKES_ANY_KEYWORD = 0x08  # inspect.CO_VARKEYWORDS


class Named(Protocol):
    name: str


class Rule:
    """Its positional parameters get the translated operands, and its keyword-only ones the attributes of those names.

    It returns a result, a sequence of results, None for an op without results, or `NotImplemented` to leave the op to
    the next rule. A rule that `expands` works on the op's own operands and builds ops of the op's own dialect, which
    are then translated in turn.
    """

    __slots__ = ("name", "root", "function", "where", "ignores", "expands", "limits", "reads")

    def __init__(
        self,
        name: str,
        root: str,
        function: Callable[..., Any],
        where: Sequence[Callable[[Op], object]],
        ignores: Sequence[str],
        expands: bool,
        limits: str,
    ) -> None:
        self.name = name
        self.root = root
        self.function = function
        self.where = where
        self.ignores = ignores
        self.expands = expands
        self.limits = limits
        self.reads: tuple[str, ...] | None = ()  # None is all attributes
        if code := getattr(function, "__code__", None):
            keywords = code.co_varnames[code.co_argcount : code.co_argcount + code.co_kwonlyargcount]
            self.reads = None if code.co_flags & _TAKES_ANY_KEYWORD else keywords


class Rules:
    """Calling the table gives a decorator that adds a rule. Rules with conditions are tried before those without."""

    def __init__(self, name_for: Callable[[str], str]) -> None:
        self.name_for = name_for
        self.by_root: dict[str, list[Rule]] = {}
        TABLES.append(self)

    def __call__(
        self,
        *roots: str | Named,
        where: Sequence[Callable[[Op], object]] = (),
        ignores: Sequence[str] = (),
        expands: bool = False,
        limits: str = "",
    ) -> Callable[[F], F]:
        """`ignores` are attributes that cannot change the result. `limits` tells the docs what the rule refuses."""

        def add(function: F) -> F:
            for root in roots:
                name = root if isinstance(root, str) else root.name
                rules = self.by_root.setdefault(name, [])
                rules.append(Rule(self.name_for(name), name, function, where, ignores, expands, limits))
                rules.sort(key=lambda rule: not rule.where)
            return function

        return add


TABLES: list[Rules] = []
