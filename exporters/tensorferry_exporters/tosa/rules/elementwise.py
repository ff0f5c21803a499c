"""Ops on single entries that TOSA has too, though mostly for 32-bit types only."""

from __future__ import annotations

from typing import Any

from tensorferry import ops as core
from tensorferry.ir import Op, Value
from tensorferry.ir.builder import current
from tensorferry.ir.types import boolean, i32
from tensorferry.rewrite.translator import chosen_npu, source_op
from tensorferry_exporters.tosa import builders as tosa
from tensorferry_exporters.tosa.legalize import legalizer
from tensorferry_exporters.tosa.ranges import INT32
from tensorferry_exporters.tosa.storage import comparable, narrowed, reordered, uses_sign_bit
from tensorferry_exporters.tosa.table import legalizes, operand_element

_SUMS = ("ADD", "ADD_N", "Add", "AddN", "AddV2", "SUB", "Sub")


@legalizes(core.ceil, core.floor)
def rounded(x: Value) -> Value:
    return tosa.unary(source_op().kind, x) if x.element.is_float else x


@legalizes(
    core.bitwise_not, core.cos, core.erf, core.exp, core.log, core.logical_not, core.reciprocal, core.rsqrt,
    core.sigmoid, core.sin, core.tanh,
)  # fmt: skip
def same_unary(x: Value) -> Value:
    return tosa.unary("logical_not" if x.element is boolean else source_op().kind, x)


@legalizes(core.bitwise_and, core.bitwise_or, core.bitwise_xor, core.logical_and, core.logical_or, core.logical_xor)
def same_binary(x: Value, y: Value) -> Value:
    kind = source_op().kind
    return tosa.binary(kind.replace("bitwise", "logical") if x.element is boolean else kind, x, y)


legalizes(core.select)(tosa.select)


def _signed(x: Value) -> Value:
    """In a type that TOSA computes in. The low bits of a sum do not depend on how the operands are extended."""
    return x if x.element.is_float else tosa.cast(x, i32)


def _may_pass_int32(op: Op) -> bool:
    """Whether the stored result may wrap around, which TOSA leaves undefined.

    An int32 does so only as one of the model's own sums: the arithmetic within other ops stays in range.
    """
    result, origin = op.result, current().origin
    if not result.element.is_integer or result.element.bits < 32:
        return False
    if result.element.bounds == INT32:
        if chosen_npu() or not origin or origin.op not in _SUMS:
            return False
        (a, b), (c, d) = map(legalizer().ranges.of, op.operands)
        low, high = (a + c, b + d) if op.name == core.add.name else (a - d, b - c)
        return low < INT32[0] or high > INT32[1]
    ranges = legalizer().ranges
    ranges.infer(op)
    return any(low < INT32[0] or high > INT32[1] for low, high in map(ranges.of, (*op.operands, result)))


def _wrapping(kind: str, x: Value, y: Value) -> Value:
    """Half of a sum or a difference cannot overflow, and its last bit is that in which the operands differ."""
    differing = tosa.binary("bitwise_xor", x, y)
    carries = tosa.binary("bitwise_and", x if kind == "add" else differing, y)
    half = tosa.binary(kind, tosa.binary("arithmetic_right_shift", differing, 1, round=False), carries)
    return tosa.binary(
        "bitwise_or", tosa.binary("logical_left_shift", half, 1), tosa.binary("bitwise_and", differing, 1)
    )


@legalizes(core.add, core.sub)
def add_or_sub(x: Value, y: Value) -> Value:
    op = source_op()
    if _may_pass_int32(op):
        return _wrapping(op.kind, x, y)
    return tosa.cast(tosa.binary(op.kind, _signed(x), _signed(y)), x.element)


@legalizes(core.mul)
def mul(x: Value, y: Value) -> Value:
    return tosa.cast(tosa.mul(x, y), x.element)


@legalizes(core.neg)
def neg(x: Value) -> Value:
    """On integers TOSA's `negate` saturates, and its `mul` wraps around."""
    return tosa.negate(x) if x.element.is_float else tosa.cast(tosa.mul(x, -1), x.element)


@legalizes(core.abs_)
def abs_(x: Value) -> Value:
    if operand_element().kind == "uint":
        return x
    if x.element is i32 and legalizer().ranges.of(source_op().operands[0])[0] <= INT32[0]:
        return tosa.binary("maximum", x, neg(x))  # TOSA's own is undefined for the least int32
    return tosa.cast(tosa.unary("abs", _signed(x)), x.element)


@legalizes(core.maximum, core.minimum)
def extreme(x: Value, y: Value) -> Value:
    element = operand_element()
    if element.is_integer and element.bits <= 16:
        wide = (tosa.rescale(reordered(each, element), i32) for each in (x, y))
        return reordered(tosa.rescale(tosa.binary(source_op().kind, *wide), x.element), element)
    chosen = tosa.binary(source_op().kind, comparable(x, element), comparable(y, element))
    return reordered(narrowed(chosen, element), element)


@legalizes(core.equal)
def equal(x: Value, y: Value) -> Value:
    return tosa.compare("equal", _signed(x), _signed(y))


@legalizes(core.greater, core.greater_equal)
def ordering(x: Value, y: Value) -> Value:
    element = operand_element()
    return tosa.compare(source_op().kind, comparable(x, element), comparable(y, element))


@legalizes(core.clamp)
def clamp(x: Value, *, low: float, high: float) -> Any:
    element = operand_element()
    if x.element is i32 or low > high:
        return NotImplemented
    if element.is_integer:
        shift = x.element.bounds[0] * uses_sign_bit(element)
        low, high = (min(max(end, element.bounds[0]), element.bounds[1]) + shift for end in (low, high))
    return reordered(tosa.clamp(reordered(x, element), low, high), element)


def _may_shift_all_out() -> bool:
    """Whether a 64-bit value may be shifted by more than the 31 bits that its stored type allows."""
    return operand_element().bits == 64 and legalizer().ranges.of(source_op().operands[1])[1] > 31


@legalizes(core.shift_left)
def shift_left(x: Value, amount: Value) -> Value:
    if not _may_shift_all_out():
        return tosa.binary("logical_left_shift", x, amount)
    shifted = tosa.binary("logical_left_shift", x, tosa.binary("minimum", amount, 31))
    return tosa.select(tosa.compare("greater", amount, 31), 0, shifted)


@legalizes(core.shift_right)
def shift_right(x: Value, amount: Value) -> Value:
    if uses_sign_bit(operand_element()):
        return tosa.binary("logical_right_shift", x, amount)
    amount = tosa.binary("minimum", amount, 31) if _may_shift_all_out() else amount
    return tosa.binary("arithmetic_right_shift", x, amount, round=False)
