"""What the functions that are built from polynomials share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import wraps

from tensorferry.ir import Value
from tensorferry.ir.types import f32
from tensorferry.ops import elementwise as e
from tensorferry.ops.definition import CoreOp, same_type_composite


def polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """The constant term comes first."""
    result = e.add(e.mul(x, coefficients[-1]), coefficients[-2])
    for coefficient in coefficients[-3::-1]:
        result = e.add(e.mul(result, x), coefficient)
    return result


def float_function(formula: Callable[[Value], Value]) -> CoreOp[[Value], Value]:
    """Declare a composite of many steps. They are taken in at least 32 bits, so that a half float is rounded once."""

    @wraps(formula)
    def widened(x: Value, /) -> Value:
        return e.cast(formula(e.cast(x, to=f32) if x.element.bits < 32 else x), to=x.element)

    return same_type_composite(widened)
