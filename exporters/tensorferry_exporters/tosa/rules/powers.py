"""Powers. TOSA's `pow` is defined only for finite floats with a positive base."""

from __future__ import annotations

import math
from functools import reduce
from typing import Any

from tensorferry import ops as core
from tensorferry.ir import Op, Value, splat_value
from tensorferry_exporters.shared.expansions import on_integers
from tensorferry_exporters.tosa import builders as tosa
from tensorferry_exporters.tosa.legalize import legalizer
from tensorferry_exporters.tosa.table import legalizes, result_shape

_MOST_MULTIPLIED = 16  # above this exponent, the roundings of repeated float products add up


def _squares(x: Value, count: int) -> list[Value]:
    squares = [x]
    while len(squares) < count:
        squares.append(core.square(squares[-1]))
    return squares


def _one_exponent(op: Op) -> Any:
    exponents = op.operands[1].constant
    return None if exponents is None else splat_value(exponents)


def _has_whole_exponent(op: Op) -> bool:
    exponent = _one_exponent(op)
    if exponent is None:
        return False
    return bool(exponent >= 0 if on_integers(op) else abs(exponent) <= _MOST_MULTIPLIED and exponent % 1 == 0)


@legalizes(core.pow_, where=[_has_whole_exponent], expands=True)
def power_by_products(x: Value, y: Value) -> Value:
    exponent = int(core.constant(y).flat[0])
    squares = _squares(core.reciprocal(x) if exponent < 0 else x, abs(exponent).bit_length())
    factors = [square for bit, square in enumerate(squares) if abs(exponent) >> bit & 1] or [core.scalar(1, x)]
    return core.broadcast_to(reduce(core.mul, factors), result_shape())


@legalizes(core.pow_, where=[on_integers], expands=True)
def integer_power(x: Value, y: Value) -> Value:
    legalizer().require_fit(y)
    squares = _squares(x, legalizer().ranges.of(y)[1].bit_length())
    one = core.scalar(1, x)
    factors = [core.select(core.equal(core.bitwise_and(y, 1 << bit), 0), one, at) for bit, at in enumerate(squares)]
    return reduce(core.mul, factors)


def _is_whole(x: Value) -> Value:
    return tosa.compare("equal", tosa.unary("floor", x), x)


def _is_finite(size: Value) -> Value:
    return tosa.compare("greater", tosa.negate(size), -math.inf)


def _all(*conditions: Value) -> Value:
    return reduce(lambda a, b: tosa.binary("logical_and", a, b), conditions)


@legalizes(core.pow_)
def float_power(x: Value, y: Value) -> Value:
    size = tosa.unary("abs", x)
    # exp(y * log |x|) is right wherever an operand is zero, infinite or NaN, but for the two cases that are always 1.
    product = tosa.mul(y, tosa.unary("log", size))
    is_one = tosa.binary("logical_or", tosa.compare("equal", y, 0), tosa.compare("equal", size, 1))
    at_limit = tosa.select(is_one, 1, tosa.unary("exp", product))
    is_limit = tosa.unary("logical_not", _is_finite(tosa.unary("abs", product)))
    inside = tosa.binary("pow", tosa.select(is_limit, 1, size), tosa.select(is_limit, 1, y))
    result = tosa.select(is_limit, at_limit, inside)

    is_whole, is_negative = _is_whole(y), tosa.compare("greater", tosa.negate(x), 0)
    is_odd = _all(is_whole, tosa.unary("logical_not", _is_whole(tosa.mul(y, 0.5))))
    is_minus_zero = tosa.compare("equal", tosa.unary("reciprocal", x), -math.inf)
    flips = _all(is_odd, tosa.binary("logical_or", is_negative, is_minus_zero))
    is_undefined = _all(is_negative, _is_finite(size), tosa.unary("logical_not", is_whole))
    return tosa.select(is_undefined, math.nan, tosa.select(flips, tosa.negate(result), result))
