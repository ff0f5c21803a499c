"""Conditions and expansions that several targets share. An expansion builds a core op from simpler core ops."""

from __future__ import annotations

from typing import Any

from tensorferry import ops as core
from tensorferry.ir import Op, Value
from tensorferry.ir.types import f64
from tensorferry.ops.definition import CORE_OPS
from tensorferry.rewrite.blockers import BLOCKED
from tensorferry.rewrite.translator import result_type, source_op


def on_floats(op: Op) -> bool:
    return op.operands[0].element.is_float


def on_integers(op: Op) -> bool:
    return op.operands[0].element.is_integer


def gives_nothing(op: Op) -> bool:
    """Whether its one result is known to be empty. Many kernels refuse to make that, so it is written as a constant."""
    return op.name != BLOCKED and len(op.results) == 1 and op.result.type.is_static and 0 in op.result.shape


def same_op(*operands: Value, **attrs: Any) -> Value:
    """The kind of op that is being expanded, on other operands."""
    result: Value = CORE_OPS[source_op().name](*operands, **attrs)
    return result


def reciprocal_by_division(x: Value) -> Value:
    return core.div(1, x)


def not_by_subtraction(x: Value) -> Value:
    """Subtracting from a number whose bits are all set flips each bit."""
    return core.sub(-1 if x.element.kind == "int" else x.element.bounds[1], x)


def product_in_float64(x: Value, y: Value, bias: Value | None = None, *, zero_points: Any, **attrs: Any) -> Value:
    """The sums of an integer product have at most 48 bits, so float64 holds them exactly."""
    element, factors = result_type().element, [core.cast(factor, to=f64) for factor in (x, y)]
    factors = [core.sub(factor, zero) if zero else factor for factor, zero in zip(factors, zero_points)]
    sums = core.cast(same_op(*factors, **attrs), to=element)
    return sums if bias is None else core.add(sums, core.cast(bias, to=element))
