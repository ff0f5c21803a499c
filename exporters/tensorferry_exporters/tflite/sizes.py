"""Patterns that take open sizes from the 64 bits of the core to LiteRT's 32, wherever that changes no value.

LiteRT works such sizes out while it prepares the model, but not past a cast. Its delegates then see fixed shapes.
"""

from __future__ import annotations

import math

from tensorferry.ir import Op, Value
from tensorferry.ir.types import i32, i64
from tensorferry.ops.definition import MOST_FOLLOWED
from tensorferry.rewrite.builders import cloned
from tensorferry.rewrite.patterns import Capture, Match, pattern
from tensorferry_exporters.tflite.table import cast

_CLOSED = tuple(  # the result fits in 32 bits if the operands do
    f"tfl.{kind}"
    for kind in (
        "SLICE", "STRIDED_SLICE", "RESHAPE", "CONCATENATION", "GATHER", "MAXIMUM", "MINIMUM", "FLOOR_MOD", "SELECT_V2",
    )
)  # fmt: skip
# The low 32 bits of the result depend only on those of the operands.
_WRAPPING = ("tfl.ADD", "tfl.SUB", "tfl.MUL", "tfl.RESHAPE", "tfl.CONCATENATION")


def _is_widened(value: Value) -> bool:
    return value.element is i64 and (op := value.defined_by("tfl.CAST")) is not None and op.operands[0].element is i32


def _fits(value: Value) -> bool:
    array, (least, greatest) = value.constant, i32.bounds
    return _is_widened(value) if array is None else bool(((array >= least) & (array <= greatest)).all())


def _is_small(op: Op) -> bool:
    values = (*op.operands, op.result)
    is_small = all(value.type.is_static and math.prod(value.static_shape) <= MOST_FOLLOWED for value in values)
    return op.result.element is i64 and is_small


def _has_narrow_operands(op: Op) -> bool:
    return all(_fits(operand) for operand in op.operands if operand.element is i64)


def _in_32_bits(op: Op) -> Value:
    result = cloned(op, *(cast(each, i32) if each.element is i64 else each for each in op.operands)).result
    result.type = result.type.with_element(i32)
    return result


@pattern(Match("tfl.CAST", Capture("wide", where=[_is_widened])))
def cast_once(root: Op, wide: Value) -> Value:
    """An int32 that is cast by way of int64 is cast at once."""
    assert wide.op
    return cast(wide.op.operands[0], root.result.element)


@pattern(Match(_CLOSED, where=[_is_small, _has_narrow_operands]))
def widen_later(root: Op) -> Value:
    """Pick and join sizes in 32 bits."""
    return cast(_in_32_bits(root), i64)


@pattern(
    Match("tfl.CAST", Match(_WRAPPING, where=[_is_small], name="wide"), where=[lambda op: op.result.element is i32])
)
def narrow_sooner(root: Op, wide: Op) -> Value:
    """Add and multiply sizes in 32 bits, if the result is cast to that."""
    return _in_32_bits(wide)
