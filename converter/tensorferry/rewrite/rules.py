"""Tables of rules: for each op of one dialect, a plain function that builds it from ops of another."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeVar

from tensorferry.ir import Op
from tensorferry.loading import declare
from tensorferry.toolkit import Toolkit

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

    def __init__(self, name_for: Callable[[str], str], add: Callable[[Rule], object] | None = None) -> None:
        self.name_for = name_for
        self.by_root: dict[str, list[Rule]] = {}
        self._add = add or self._insert

    def _insert(self, rule: Rule) -> None:
        self.by_root[rule.root] = _ordered([*self.by_root.get(rule.root, ()), rule])

    def for_plugins(self) -> Rules:
        """The same decorator for plugins. Its rules join this table only for the conversion that loads them."""
        return Rules(self.name_for, lambda rule: declare(Toolkit(rules=((self, rule),))))

    def for_op(self, name: str, toolkit: Toolkit) -> Sequence[Rule]:
        """The op's rules, in the order in which to try them. A plugin's come before ours of the same kind."""
        own = self.by_root.get(name, ())
        if not toolkit.rules:
            return own
        return _ordered([*(rule for table, rule in toolkit.rules if table is self and rule.root == name), *own])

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
                self._add(Rule(self.name_for(name), name, function, where, ignores, expands, limits))
            return function

        return add


def _ordered(rules: list[Rule]) -> list[Rule]:
    return sorted(rules, key=lambda rule: not rule.where)
