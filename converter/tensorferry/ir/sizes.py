"""The size of an axis: an integer, or a symbol for one that is known only when the model runs.

Sizes take part in ordinary arithmetic, so one piece of code serves fixed and open shapes. `size == 1` asks whether it
is *known* to be 1. Anything that needs the number, such as `size < 3` or `range(size)`, raises `NotKnown`.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import count
from typing import NoReturn, TypeAlias
from weakref import WeakValueDictionary

from tensorferry.errors import Invalid, NotKnown

OPEN_SIZE_HINT = "give the model's inputs fixed sizes with --input"
_serials = count()


class Symbol:
    """An unknown integer: a leaf, or an operator on other sizes. Equal expressions are one object."""

    __slots__ = ("name", "operator", "operands", "serial", "__weakref__")

    def __init__(self, name: str = "", operator: str = "", operands: tuple[Size, ...] = ()) -> None:
        self.name = name
        self.operator = operator
        self.operands = operands
        self.serial = next(_serials)

    def __repr__(self) -> str:
        return "?"

    def __add__(self, other: Size) -> Size:
        (left, left_offset), (right, right_offset) = _terms(self), _terms(other)
        base = left if right is None else _derived("add", left or 0, right)
        offset = left_offset + right_offset
        return _derived("add", base or 0, offset) if offset else base or 0

    def __sub__(self, other: Size) -> Size:
        (left, left_offset), (right, right_offset) = _terms(self), _terms(other)
        return left_offset - right_offset if left is right else self + -other

    def __rsub__(self, other: int) -> Size:
        return -self + other

    def __neg__(self) -> Size:
        return self * -1

    def __mul__(self, other: Size) -> Size:
        (left, left_factors), (right, right_factors) = _factors(self), _factors(other)
        return _monomial(left * right, left_factors + right_factors)

    def __floordiv__(self, other: Size) -> Size:
        quotient = _exact_quotient(self, other)
        return _derived("floor_div", self, other) if quotient is None else quotient

    def __rfloordiv__(self, other: int) -> Size:
        return _derived("floor_div", other, self)

    def __mod__(self, other: Size) -> Size:
        return _derived("floor_mod", self, other) if _exact_quotient(self, other) is None else 0

    def __rmod__(self, other: int) -> Size:
        return _derived("floor_mod", other, self)

    def __index__(self) -> NoReturn:
        raise NotKnown("it needs a size that is open", OPEN_SIZE_HINT)

    def __lt__(self, other: Size) -> bool:
        self.__index__()

    __radd__, __rmul__ = __add__, __mul__
    __le__ = __gt__ = __ge__ = __lt__


Size: TypeAlias = int | Symbol
Shape: TypeAlias = tuple[Size, ...]
_interned: WeakValueDictionary[tuple[object, ...], Symbol] = WeakValueDictionary()


def _derived(operator: str, *operands: Size) -> Symbol:
    symbol = _interned.get(key := (operator, *operands))
    if symbol is None:
        symbol = _interned[key] = Symbol("", operator, operands)
    return symbol


def _terms(size: Size) -> tuple[Symbol | None, int]:
    """Split a size into a symbol and the number that is added to it."""
    if not isinstance(size, Symbol):
        return None, int(size)
    if size.operator == "add":
        base, offset = size.operands
        if isinstance(base, Symbol) and not isinstance(offset, Symbol):
            return base, offset
    return size, 0


def _factors(size: Size) -> tuple[int, list[Symbol]]:
    """Split a size into a coefficient and the symbols that it multiplies."""
    if not isinstance(size, Symbol):
        return int(size), []
    if size.operator == "mul":
        return int(size.operands[0]), [factor for factor in size.operands if isinstance(factor, Symbol)]
    return 1, [size]


def _monomial(coefficient: int, factors: list[Symbol]) -> Size:
    if not coefficient or not factors:
        return coefficient
    if coefficient == 1 and len(factors) == 1:
        return factors[0]
    return _derived("mul", coefficient, *sorted(factors, key=lambda factor: factor.serial))


def _exact_quotient(dividend: Size, divisor: Size) -> Size | None:
    (top, kept), (bottom, cancelled) = _factors(dividend), _factors(divisor)
    for factor in cancelled:
        if factor not in kept:
            return None
        kept.remove(factor)
    return _monomial(top // bottom, kept) if bottom and top % bottom == 0 else None


def larger(a: Size, b: Size) -> Size:
    if isinstance(a, Symbol) or isinstance(b, Symbol):
        return a if a is b else _derived("maximum", a, b)
    return max(a, b)


def smaller(a: Size, b: Size) -> Size:
    if isinstance(a, Symbol) or isinstance(b, Symbol):
        return a if a is b else _derived("minimum", a, b)
    return min(a, b)


def ceil_div(size: Size, divisor: Size) -> Size:
    return (size + divisor - 1) // divisor


def total(sizes: Iterable[Size]) -> Size:
    result: Size = 0
    for size in sizes:
        result = result + size
    return result


def product(sizes: Iterable[Size]) -> Size:
    result: Size = 1
    for size in sizes:
        result = result * size
    return result


def is_static(sizes: Iterable[Size]) -> bool:
    return Symbol not in map(type, sizes)


def agreed(sizes: Iterable[Size]) -> Size:
    """The one size that all of these must have: a number if any of them is known."""
    result, *rest = sizes
    for size in rest:
        if isinstance(size, Symbol) or size == result:
            continue
        if not isinstance(result, Symbol):
            raise Invalid(f"sizes {result} and {size} must be equal")
        result = size
    return result


def broadcast_shapes(first: Shape, second: Shape) -> Shape:
    """The shape of an elementwise result, by NumPy's rules."""
    if first == second or not second:
        return first
    rank = max(len(first), len(second))
    sizes: list[Size] = []
    for a, b in zip((1,) * (rank - len(first)) + first, (1,) * (rank - len(second)) + second):
        if a == b or b == 1:
            sizes.append(a)
        elif a == 1:
            sizes.append(b)
        elif isinstance(a, Symbol):
            sizes.append(Symbol() if isinstance(b, Symbol) else b)
        elif isinstance(b, Symbol):
            sizes.append(a)
        else:
            raise Invalid(f"shapes {shape_text(first)} and {shape_text(second)} cannot be broadcast together")
    return tuple(sizes)


def shape_text(shape: Iterable[Size] | None) -> str:
    """A shape as users write it: [1,?,3]."""
    return "[...]" if shape is None else f"[{','.join(map(str, shape))}]"


def fits(shape: Sequence[int | None] | None, sizes: Sequence[int | None]) -> bool:
    """Whether the two can be the same shape. None is an open size, or as `shape` an unknown rank."""
    return shape is None or (len(shape) == len(sizes) and all(None in (a, b) or a == b for a, b in zip(shape, sizes)))
