"""Quotients, remainders and square roots. For floats, TOSA has only `reciprocal` and `rsqrt`.

A product with a reciprocal is off in its last bit, which matters only where a later op turns that into a whole step:
6 * (1 / 3) must not be rounded down to 1. There the result is corrected by its exact residual.
"""

from __future__ import annotations

import math

import numpy as np

from tensorferry import ops as core
from tensorferry.ir import Op, Value, splat_value
from tensorferry.ir.types import f32, i32, u32
from tensorferry.ops.definition import CORE_OPS
from tensorferry.ops.wide import halves
from tensorferry.rewrite.translator import source_op
from tensorferry_exporters.shared.expansions import on_floats, on_integers, reciprocal_by_division
from tensorferry_exporters.tosa import builders as tosa
from tensorferry_exporters.tosa.legalize import legalizer
from tensorferry_exporters.tosa.storage import narrowed, widened
from tensorferry_exporters.tosa.table import legalizes, on_half_floats, operand_element

_STEPS = ("core.floor", "core.ceil", "core.round_half_even", "core.floor_div", "core.floor_mod", "core.remainder")
_BLURS = ("core.conv", "core.conv_transpose", "core.dense", "core.matmul", "core.mean", "core.reduce_sum")
_MOST_FOLLOWED = 24  # values, which keeps the search's cost fixed


def _last_bit_matters() -> bool:
    """Whether the result is soon rounded or compared, other than with zero."""
    stands_for, followed = legalizer().stands_for, [source_op().result]
    for value in followed:
        if len(followed) > _MOST_FOLLOWED:
            break
        followed += [stands_for[value]] if value in stands_for else []
        for user in value.users:
            if user.name in _STEPS or (user.results and not user.result.element.is_float and not _tests_sign(user)):
                return True
            if user.name not in _BLURS:
                followed += [result for result in user.results if result.element.is_float and result not in followed]
    return False


def _tests_sign(op: Op) -> bool:
    return any(x.constant is not None and splat_value(x.constant) == 0 for x in op.operands)


def _residual(x: Value, a: Value, b: Value) -> Value:
    """x - a * b without rounding, for a product that is close to x."""
    parts = halves(a)
    for left, right in [(left, right) for right in (parts if b is a else halves(b)) for left in parts]:
        x = core.sub(x, core.mul(left, right))
    return x


def _corrected(estimate: Value, correction: Value) -> Value:
    """At zero, at infinity and after an overflow the correction is not small, and the estimate stands."""
    return core.select(core.less(core.abs_(correction), core.abs_(estimate)), core.add(estimate, correction), estimate)


@legalizes(core.div, core.sqrt, core.pow_, where=[on_half_floats], expands=True)
def in_float32(*operands: Value) -> Value:
    """These take several TOSA ops, which in 16 bits would round after each."""
    result = CORE_OPS[source_op().name](*(core.cast(x, to=f32) for x in operands))
    return core.cast(result, to=operands[0].element)


@legalizes(core.div, where=[on_floats], expands=True)
def float_div(x: Value, y: Value) -> Value:
    # The reciprocal of a tiny divisor overflows, and that of a huge one loses digits. Both sides are scaled for those.
    size = core.abs_(y)
    scale = core.select(core.less(size, 2.0**-100), core.scalar(2.0**50, y), core.scalar(1, y))
    scale = core.select(core.greater(size, 2.0**100), core.scalar(2.0**-50, y), scale)
    if scale.constant is None or splat_value(scale.constant) != 1:
        x, y = core.mul(x, scale), core.mul(y, scale)
    inverse = core.reciprocal(y)
    quotient = core.mul(x, inverse)
    by_power_of_two = y.constant is not None and (np.abs(np.frexp(y.constant)[0]) == 0.5).all()
    if by_power_of_two or not _last_bit_matters():
        return quotient
    return _corrected(quotient, core.mul(_residual(x, quotient, y), inverse))


@legalizes(core.sqrt, where=[on_floats], expands=True)
def sqrt(x: Value) -> Value:
    inverse = core.rsqrt(x)
    root = core.reciprocal(inverse)  # x * rsqrt(x) would be NaN at zero and at infinity
    if not _last_bit_matters():
        return root
    return _corrected(root, core.mul(_residual(x, root, root), core.mul(inverse, 0.5)))


@legalizes(core.remainder, where=[on_floats], expands=True)
def float_remainder(x: Value, y: Value) -> Value:
    """Long division in base 2, in which every step is exact. A rounded quotient could be off by a whole divisor."""
    size, divisor = core.abs_(x), core.abs_(y)
    is_defined = core.logical_and(core.less(size, math.inf), core.greater(divisor, 0))
    size = core.select(is_defined, size, core.scalar(math.nan, x))
    axes = tuple(range(size.rank))

    def can_double(step: Value) -> Value:
        return core.less_equal(core.add(step, step), size)

    def subtract(rest: Value, step: Value) -> tuple[Value, Value]:
        return core.select(core.less(rest, step), rest, core.sub(rest, step)), core.maximum(
            core.mul(step, 0.5), divisor
        )

    (largest,) = core.while_loop(
        [core.broadcast_to(divisor, size.shape)],
        lambda step: core.reduce_any(can_double(step), axes=axes),
        lambda step: [core.select(can_double(step), core.add(step, step), step)],
    )
    rest, _ = core.while_loop(
        [size, largest], lambda rest, step: core.reduce_any(core.greater_equal(rest, divisor), axes=axes), subtract
    )
    return core.select(core.less(x, 0), core.neg(rest), rest)


legalizes(core.reciprocal, where=[on_integers], expands=True)(reciprocal_by_division)


def _are_natural(op: Op) -> bool:
    return on_integers(op) and all(legalizer().ranges.of(operand)[0] >= 0 for operand in op.operands)


# Between numbers that are not negative, the two ways to round agree.
legalizes(core.floor_div, where=[_are_natural], expands=True)(core.div)
legalizes(core.floor_mod, where=[_are_natural], expands=True)(core.remainder)


@legalizes(core.div, where=[lambda op: op.result.element is u32], expands=True)
def unsigned_div(x: Value, y: Value) -> Value:
    """Half of `x` fits in a signed number. Twice its quotient is at most one short."""
    half = core.cast(core.div(core.cast(core.shift_right(x, 1), to=i32), core.cast(y, to=i32)), to=u32)
    quotient = core.select(core.less(y, 1 << 31), core.shift_left(half, 1), core.scalar(0, x))
    return core.add(quotient, core.cast(core.greater_equal(core.sub(x, core.mul(quotient, y)), y), to=u32))


@legalizes(core.div)
def integer_div(x: Value, y: Value) -> Value:
    """A zero divisor kills the runtime, even if a select then drops that quotient. It is replaced by 1."""
    element, (low, high) = operand_element(), legalizer().ranges.of(source_op().operands[1])
    x, y = widened(x, element), widened(y, element)
    if low <= 0 <= high:
        y = tosa.select(tosa.compare("equal", y, 0), 1, y)
    return narrowed(tosa.binary("intdiv", x, y), element)
