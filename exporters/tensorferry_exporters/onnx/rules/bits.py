"""The bits of integers. ONNX shifts only unsigned types, and ONNX Runtime 1.18 has little else for uint64."""

from __future__ import annotations

from functools import partial

from tensorferry import ops as core
from tensorferry.ir import Op, Value
from tensorferry.ir.types import i32, i64, u32, u64
from tensorferry.rewrite.translator import source_op
from tensorferry_exporters.onnx.layout import View, elementwise
from tensorferry_exporters.onnx.nodes import node
from tensorferry_exporters.onnx.rules.elementwise import maps
from tensorferry_exporters.onnx.table import legalizes, opset, require_opset
from tensorferry_exporters.shared.expansions import not_by_subtraction

_FLOAT_DIGITS = 24


def _bitwise(kind: str, x: View, y: View) -> View | Value:
    require_opset(18)
    return elementwise(partial(node, kind), x, y)


for _kind in ("And", "Or", "Xor"):
    legalizes(f"core.bitwise_{_kind.lower()}")(partial(_bitwise, f"Bitwise{_kind}"))

maps("shift_left", "BitShift", direction="LEFT")
maps("shift_right", "BitShift", direction="RIGHT")


legalizes(core.bitwise_not, expands=True)(not_by_subtraction)


def low_bits(x: Value, power: Value | int) -> Value:
    """`x` modulo a power of two."""
    power = power if isinstance(power, Value) else core.scalar(power, like=x)
    return core.floor_mod(x, power) if opset() < 18 else core.bitwise_and(x, core.sub(power, 1))


def high_bits(x: Value, power: Value | int) -> Value:
    """`x` rounded down to a multiple of a power of two."""
    power = power if isinstance(power, Value) else core.scalar(power, like=x)
    return core.sub(x, core.floor_mod(x, power)) if opset() < 18 else core.bitwise_and(x, core.neg(power))


def _power_of_two(amount: Value) -> Value:
    bits = core.cast(amount, to=u64 if amount.element.bits > 32 else u32)
    return core.cast(core.shift_left(1, bits), to=amount.element)


def _is_signed(op: Op) -> bool:
    return op.operands[0].element.kind == "int"


@legalizes(core.shift_left, where=[_is_signed], expands=True)
def signed_shift_left(x: Value, amount: Value) -> Value:
    return core.mul(x, _power_of_two(amount))


@legalizes(core.shift_right, where=[_is_signed], expands=True)
def signed_shift_right(x: Value, amount: Value) -> Value:
    """A division by a power of two. The bits that are shifted out are cleared first, so that it is exact."""
    if x.element.bits < 32:
        return core.cast(core.shift_right(core.cast(x, to=i32), core.cast(amount, to=i32)), to=x.element)
    last = x.element.bits - 1
    least, most = (0, last) if amount.constant is None else (amount.constant.min(), amount.constant.max())
    power = _power_of_two(core.minimum(amount, last - 1))
    kept = high_bits(x, power)
    if x.element is i32 and least < last - _FLOAT_DIGITS:  # OpenVINO divides in float32, which holds each half
        shifted = core.add(core.div(high_bits(kept, 1 << 16), power), core.div(low_bits(kept, 1 << 16), power))
    else:
        shifted = core.div(kept, power)
    return core.select(core.equal(amount, last), core.clamp(x, low=-1, high=0), shifted) if most >= last else shifted


def _on_uint64(op: Op) -> bool:
    return op.operands[0].element is u64


@legalizes(core.greater, core.greater_equal, where=[_on_uint64], expands=True)
def uint64_order(x: Value, y: Value) -> Value:
    greatest = core.maximum(x, y)
    return core.not_equal(greatest, y) if source_op().name == core.greater.name else core.equal(greatest, x)


@legalizes(core.div, where=[_on_uint64], expands=True)
def uint64_division(x: Value, y: Value) -> Value:
    """Half of `x` fits a signed division. Twice that quotient is at most 1 too small."""
    is_huge = core.greater(y, i64.bounds[1])
    divisor = core.cast(core.select(is_huge, core.scalar(i64.bounds[1], like=y), y), to=i64)
    half = core.cast(core.div(core.cast(core.shift_right(x, 1), to=i64), divisor), to=u64)
    guess = core.select(is_huge, core.scalar(0, like=x), core.shift_left(half, 1))
    return core.add(guess, core.cast(core.greater_equal(core.sub(x, core.mul(guess, y)), y), to=u64))
