"""Integer arithmetic that LiteRT lacks, or lacks in 64 bits."""

from __future__ import annotations

import numpy as np

from tensorferry import ops as core
from tensorferry.ir import Op, TensorType, Value
from tensorferry.ir.types import i8, i16, i32, i64, u8, u16, u32
from tensorferry.rewrite.translator import result_type, source_op
from tensorferry_exporters.shared.expansions import not_by_subtraction, same_op
from tensorferry_exporters.shared.sizes import holds_sizes
from tensorferry_exporters.tflite.kernels import held
from tensorferry_exporters.tflite.table import emits, operator

_PICKS = ("reshape", "squeeze", "unsqueeze", "slice", "gather", "transpose")


def _in_64_bits(op: Op) -> bool:
    return held(op.operands[0].element) in (i64, u32)


def _fits_32_bits(value: Value, depth: int = 4) -> bool:
    """Whether its entries are known to fit in int32. Sizes and positions do, since LiteRT's own have 32 bits."""
    op, (least, greatest) = value.op, i32.bounds
    if value.constant is not None:
        return bool(((value.constant > least) & (value.constant <= greatest)).all())
    if holds_sizes(value):
        return True
    if op is None or not depth:
        return False
    if op.kind in _PICKS:
        return _fits_32_bits(op.operands[0], depth - 1)
    is_widened = op.kind == "cast" and op.operands[0].element in (i8, i16, i32, u8, u16)
    return is_widened or op.kind in ("argmax", "nonzero")


@emits(core.abs_, where=[_in_64_bits], expands=True)
def wide_abs(x: Value) -> Value:
    return x if x.element is u32 else core.maximum(x, core.neg(x))


def _has_small_operands(op: Op) -> bool:
    return all(map(_fits_32_bits, op.operands))


@emits(core.div, core.floor_div, where=[_in_64_bits, _has_small_operands], expands=True)
def small_quotient(x: Value, y: Value) -> Value:
    return core.cast(same_op(core.cast(x, to=i32), core.cast(y, to=i32)), to=x.element)


def _quotient_by_bits(x: Value, y: Value) -> Value:
    """Long division of two numbers that are not positive, one bit of the quotient in each round of a loop."""

    def step(bit: Value, rest: Value, quotient: Value) -> list[Value]:
        power = core.gather(core.const(1 << np.arange(63), i64), bit, axis=0)
        least = core.gather(core.const(i64.bounds[0] >> np.arange(63), i64), bit, axis=0)
        fits = core.logical_and(core.greater_equal(y, least), core.greater_equal(core.mul(y, power), rest))
        taken = core.select(fits, power, core.scalar(0, like=x))
        return [core.sub(bit, 1), core.sub(rest, core.mul(y, taken)), core.add(quotient, taken)]

    zeros = core.mul(core.add(x, y), 0)
    initial = [core.const(62, i32), core.add(x, zeros), zeros]
    _, rest, quotient = core.while_loop(initial, lambda bit, *_: core.greater_equal(bit, 0), step)
    return core.add(quotient, core.cast(core.greater_equal(y, rest), to=i64))  # 63 bits are one short of 2**63


@emits(core.div, where=[_in_64_bits], expands=True)
def wide_quotient(x: Value, y: Value) -> Value:
    """LiteRT divides in 32 bits only. Both sides are made negative, since the least int64 cannot be made positive."""
    a, b = core.cast(x, to=i64), core.cast(y, to=i64)
    size = _quotient_by_bits(core.minimum(a, core.neg(a)), core.minimum(b, core.neg(b)))
    is_negative = core.logical_xor(core.less(a, 0), core.less(b, 0))
    return core.cast(core.select(is_negative, core.neg(size), size), to=x.element)


def _power_of_two(exponent: Value) -> Value:
    powers = (1 << np.arange(exponent.element.bits, dtype=np.uint64)).astype(exponent.element.dtype)
    return core.gather(core.const(powers, exponent.element), core.cast(exponent, to=i32), axis=0)


@emits(core.shift_left, expands=True)
def shift_left(x: Value, amount: Value) -> Value:
    return core.mul(x, _power_of_two(amount))


@emits(core.shift_right, where=[lambda op: held(op.result.element) is i64], expands=True)
def wide_shift_right(x: Value, amount: Value) -> Value:
    """A division by a power of two. 2**63 is no int64, but a shift by 63 leaves only the sign."""
    if amount.constant is not None and amount.constant.max() < 63:
        return core.floor_div(x, _power_of_two(amount))
    shifted = core.floor_div(x, _power_of_two(core.minimum(amount, 62)))
    return core.select(core.equal(amount, 63), core.clamp(x, low=-1, high=0), shifted)


emits(core.bitwise_not, expands=True)(not_by_subtraction)


@emits(
    core.bitwise_and, core.bitwise_or, core.bitwise_xor, where=[lambda op: op.result.element.bits == 64], expands=True
)
def by_halves(*operands: Value) -> Value:
    halves = [operator("BITCAST", [x], [TensorType(i32, (*x.shape, 2))]).result for x in operands]
    return operator("BITCAST", [same_op(*halves)], [result_type()]).result


@emits(core.bitwise_and, core.bitwise_or, expands=True)
def and_or(x: Value, y: Value) -> Value:
    """LiteRT has only exclusive or. x + y is (x ^ y) + 2 * (x & y), and halving each term first avoids overflow."""
    different = core.bitwise_xor(x, y)
    halves = [core.shift_right(each, 1) for each in (x, y, different)]
    both_odd = core.mul(*(core.sub(each, core.add(half, half)) for each, half in zip((x, y), halves)))
    both = core.add(core.sub(core.add(halves[0], halves[1]), halves[2]), both_odd)
    return both if source_op().name == core.bitwise_and.name else core.add(both, different)
