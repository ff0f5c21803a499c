"""Bundles: objects such as tensor lists, which a translation represents by several tensors."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import TypeVar, cast

from tensorferry.ir import Value

T = TypeVar("T")


class Bundle:
    """With `parts` and `with_parts`, a subclass passes through branches, loops and ops that are blocked."""

    __slots__ = ()

    def parts(self) -> Sequence[Value]:
        raise NotImplementedError

    def with_parts(self, parts: Sequence[Value]) -> Bundle:
        raise NotImplementedError

    def form(self) -> Hashable:
        """Bundles of equal form differ only in their parts."""
        return type(self).__name__

    def joined(self, other: Bundle) -> Bundle:
        """The same thing in a form that can hold `other` too. Of that one's parts only the types may be used."""
        return self

    def standing_for(self, value: Value) -> Bundle | None:
        """The bundle that a plain value means, if any, when a branch or a loop joins it with this bundle."""
        return None


def form_of(item: Hashable) -> Hashable:
    """All that describes an item except its tensors. For an item with none, such as a handle, that is the item."""
    return Value if isinstance(item, Value) else item.form() if isinstance(item, Bundle) else item


def flattened(items: Iterable[object]) -> list[Value]:
    """The tensors that the items are made of."""
    return [
        part
        for item in items
        for part in ((item,) if isinstance(item, Value) else item.parts() if isinstance(item, Bundle) else ())
    ]


def rebuilt(items: Iterable[T], values: Iterable[Value]) -> list[T]:
    """Items of the same forms, made of these tensors."""
    remaining = iter(values)
    return [cast("T", _rebuilt(item, remaining)) for item in items]


def _rebuilt(item: object, values: Iterator[Value]) -> object:
    if isinstance(item, Bundle):
        return item.with_parts([next(values) for _ in item.parts()])
    return next(values) if isinstance(item, Value) else item
