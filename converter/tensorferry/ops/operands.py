"""Reading operands: their constant values, their entries as sizes, and the axes that they name."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from tensorferry.errors import Invalid, NotKnown
from tensorferry.ir import Array, Element, Shape, Size, Symbol, Value
from tensorferry.ir.builder import current
from tensorferry.ir.types import string
from tensorferry.ops.definition import MOST_FOLLOWED, Sizes, const, offer_sizes, partial_of

ENTRY = "entry"  # marks a symbol that is read from a tensor. Unlike the size of an axis, it may be negative.


def constant(value: Value, what: str = "one of its operands") -> Array:
    """The array of an operand that has to be a constant."""
    array = value.constant
    if array is None:
        hint = "if it depends on an input, give that a fixed shape with --input or a value with --fix"
        raise NotKnown(f"{what} must be a constant", hint)
    return array


def integers(value: Value, what: str = "one of its operands") -> tuple[int, ...]:
    """The entries of a constant, flat."""
    return tuple(map(int, constant(value, what).reshape(-1).tolist()))


def integer(value: Value, what: str = "one of its operands") -> int:
    entries = integers(value, what)
    if len(entries) != 1:
        raise Invalid(f"{what} must be one number, not {len(entries)}")
    return entries[0]


def entries(sizes: Sizes) -> Shape:
    """The entries of a small integer tensor, flat. Those that are known only when the model runs are symbols."""
    if not isinstance(sizes, Value):
        return tuple(size if isinstance(size, Symbol) else int(size) for size in sizes)
    if (array := partial_of(sizes)) is None:
        count = math.prod(sizes.static_shape)
        if count > MOST_FOLLOWED:
            raise NotKnown(f"one of its operands lists {count} sizes that are not constants")
        symbols = [Symbol(operator=ENTRY) for _ in range(count)]
        array = sizes.partial = np.array(symbols, object).reshape(sizes.static_shape)
        if sizes.rank == 1:
            current().known[tuple(array)] = sizes  # so that `vector` gives this value back whole
    offer_sizes([sizes])
    return tuple(array.reshape(-1).tolist())


def ingredients(size: Size) -> Iterator[Size]:
    """The size itself, and every number and symbol that it is computed from."""
    pending, seen = [size], {size}
    while pending:
        yield (part := pending.pop())
        if isinstance(part, Symbol):
            pending += [operand for operand in part.operands if operand not in seen]
            seen.update(part.operands)


def is_read_from_data(size: Size) -> bool:
    """Whether it depends on the entries of a tensor, and not on shapes alone."""
    return any(isinstance(part, Symbol) and part.operator == ENTRY for part in ingredients(size))


def never_negative(size: Size) -> bool:
    """Whether the size is certain to be 0 or more, because nothing that it is computed from can be negative."""
    parts = ingredients(size)
    return all(part.operator != ENTRY if isinstance(part, Symbol) else part >= 0 for part in parts)


def scalar(number: Any, like: Value | Element) -> Value:
    """A constant of rank 0, with the element type of `like`."""
    with np.errstate(over="ignore"):
        return const(number, like.element if isinstance(like, Value) else like)


def zero(element: Element) -> Value:
    """A scalar 0, or the empty string."""
    return scalar(b"" if element is string else 0, element)


def axis_of(axis: int, rank: int) -> int:
    """The axis counted from the front."""
    if not -rank <= axis < rank:
        raise Invalid(f"axis {axis} is out of range for rank {rank}")
    return int(axis % rank)


def axis_in(x: Value, axis: Value) -> int:
    """The axis of `x` that a constant operand names."""
    return axis_of(integer(axis, "its axis"), x.rank)


def axes_of(axes: Iterable[int], rank: int) -> tuple[int, ...]:
    """The axes counted from the front, in order, each once."""
    return tuple(sorted({axis_of(axis, rank) for axis in axes}))


def common_element(values: Sequence[Value]) -> Element:
    element = values[0].type.element
    for value in values:
        if value.type.element is not element:
            raise Invalid(f"its operands must have one element type, not {element!r} and {value.element!r}")
    return element
