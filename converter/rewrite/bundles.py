"""Things that are not one tensor while a walk lasts, but are made of tensors: a complex pair, a list."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any

from tensorferry.errors import NotKnown, Unsupported
from tensorferry.ir import Value
from tensorferry.rewrite.blockers import mark_blocked


class Bundle:
    """With `parts` and `with_parts`, a subclass passes through branches, loops and ops that are blocked."""

    __slots__ = ()

    def parts(self) -> Sequence[Value]:
        raise NotImplementedError

    def with_parts(self, parts: Sequence[Value]) -> Bundle:
        raise NotImplementedError

    def form(self) -> Hashable:
        """Bundles of equal form differ only in their parts."""
        return type(self)

    def joined(self, other: Bundle) -> Bundle:
        """The same thing in a form that can hold `other` too. Of that one's parts only the types may be used."""
        return self

    def from_tensor(self, value: Value) -> Bundle:
        """A bundle for the plain value that this one meets after a branch or in a loop: as a rule, a blocked op's."""
        error = NotKnown("it reads the result of an op that cannot be converted")
        return self.with_parts(mark_blocked(error, [value], [part.type for part in self.parts()]).results)

    def as_tensor(self) -> Value:
        """What the model returns, if this is one of its outputs."""
        raise Unsupported("it is an output of the model, but not a tensor", "choose other outputs with --output")


def form_of(item: Any) -> Hashable:
    """What is neither a value nor a bundle, such as a variable's handle, has no parts: it is all form."""
    return Value if isinstance(item, Value) else item.form() if isinstance(item, Bundle) else item


def flattened(items: Iterable[Any]) -> list[Value]:
    """The tensors that the items are made of."""
    return [
        part
        for item in items
        for part in ((item,) if isinstance(item, Value) else item.parts() if isinstance(item, Bundle) else ())
    ]


def rebuilt(items: Iterable[Any], values: Iterable[Value]) -> list[Any]:
    """Items of the same forms, made of these tensors."""
    remaining = iter(values)
    return [_rebuilt(item, remaining) for item in items]


def _rebuilt(item: Any, values: Iterator[Value]) -> Any:
    if isinstance(item, Bundle):
        return item.with_parts([next(values) for _ in item.parts()])
    return next(values) if isinstance(item, Value) else item
