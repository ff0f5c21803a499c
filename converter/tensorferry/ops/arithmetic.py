"""Elementwise arithmetic that some target has as one op, and another has to build."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from tensorferry.errors import Unsupported
from tensorferry.ir import Array, Size, Symbol, Value
from tensorferry.ir.types import f32
from tensorferry.ops import elementwise as e
from tensorferry.ops.definition import same_type_composite
from tensorferry.ops.elementwise import binary_composite
from tensorferry.ops.operands import ENTRY, is_read_from_data, scalar


def square(x: Value) -> Value:
    return e.mul(x, x)


@same_type_composite
def sign(x: Value) -> Value:
    """-1, 1, or `x` itself where that is zero or NaN."""
    negative = x if x.element.kind == "uint" else e.select(e.less(x, 0), scalar(-1, like=x), x)
    return e.select(e.greater(x, 0), scalar(1, like=x), negative)


def truncate(x: Value) -> Value:
    return e.select(e.less(x, 0), e.ceil(x), e.floor(x))


@same_type_composite
def round_half_even(x: Value) -> Value:
    below = e.floor(x)
    rest, half = e.sub(x, below), e.mul(below, 0.5)
    odd_tie = e.logical_and(e.equal(rest, 0.5), e.greater(half, e.floor(half)))
    return e.select(e.logical_or(e.greater(rest, 0.5), odd_tie), e.ceil(x), below)


round_half_even.evaluate = np.rint


def round_half_away(x: Value) -> Value:
    """C's `round`. It adds the last float below 0.5, since that float plus 0.5 would be rounded up to 1."""
    if x.element.bits < 32:  # a runtime may add these in float32, where a tie would stay below the next whole number
        return e.cast(round_half_away(e.cast(x, to=f32)), to=x.element)
    almost_half = float(np.nextafter(np.asarray(0.5, x.element.dtype), np.zeros((), x.element.dtype)))
    size = e.floor(e.add(e.abs_(x), almost_half))
    return e.select(e.less(x, 0), e.neg(size), size)


@binary_composite
def remainder(x: Value, y: Value) -> Value:
    """C's `%` and `fmod`: the result has the sign of `x`. A target needs a rule of its own for float32 and float64."""
    if not x.element.is_float:
        return e.sub(x, e.mul(e.div(x, y), y))
    if x.element.bits >= 32:  # a rounded quotient can be off by a whole divisor
        raise Unsupported("the target has no exact remainder of floats")
    return e.cast(remainder(e.cast(x, to=f32), e.cast(y, to=f32)), to=x.element)


remainder.evaluate = np.fmod


def _opposed(rest: Value, y: Value) -> Value:
    """Where a remainder is not zero and has another sign than the divisor."""
    if y.constant is not None and (y.constant > 0).all():
        return e.less(rest, 0)
    return e.logical_and(e.logical_xor(e.less(rest, 0), e.less(y, 0)), e.not_equal(rest, 0))


@binary_composite
def floor_mod(x: Value, y: Value) -> Value:
    """Python's `%`: the result has the sign of `y`."""
    rest = remainder(x, y)
    # Selecting the term, not the sum, keeps an integer from overflowing where the sum is not wanted.
    return rest if x.element.kind == "uint" else e.add(rest, e.select(_opposed(rest, y), y, scalar(0, like=y)))


@binary_composite
def floor_div(x: Value, y: Value) -> Value:
    """The quotient, rounded down."""
    quotient = e.div(x, y)
    if x.element.kind != "int":
        return e.floor(quotient) if x.element.is_float else quotient
    return e.sub(quotient, e.cast(_opposed(remainder(x, y), y), to=x.element))


@floor_div.evaluation
def _floor_div(x: Array, y: Array) -> Any:
    return x // y if x.dtype.kind in "iu" else np.floor(x / y)


def _size_division(divide: Callable[[Size, Size], Size]) -> np.ufunc:
    """A product of data may have overflowed, so its factors must not be cancelled: `n * 3 % 3` is not always 0."""

    def divided(x: Size, y: Size) -> Size:
        may_overflow = isinstance(x, Symbol) and x.operator == "mul" and is_read_from_data(x)
        return Symbol(operator=ENTRY) if may_overflow else divide(x, y)

    return np.frompyfunc(divided, 2, 1)


floor_mod.evaluate = np.mod
floor_mod.on_sizes, floor_div.on_sizes = _size_division(operator.mod), _size_division(operator.floordiv)
