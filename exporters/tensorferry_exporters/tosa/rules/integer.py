"""The fixed-point ops, which have TOSA's own definitions."""

from __future__ import annotations

import numpy as np

from tensorferry.errors import Unsupported
from tensorferry.ir import Element, Enum, Value
from tensorferry.ir.types import i8, i16, i32, i48
from tensorferry_exporters.tosa import builders as tosa
from tensorferry_exporters.tosa.storage import storage, uses_sign_bit
from tensorferry_exporters.tosa.table import legalizes, operand_element, result_shape


@legalizes("core.rescale")
def rescale(
    x: Value,
    *,
    multipliers: tuple[int, ...],
    shifts: tuple[int, ...],
    zero_points: tuple[int, int],
    double_round: bool,
    to: Element,
) -> Value:
    """TOSA cannot reshape an i48, so it still has the shape of the op that made it, until it is rescaled here."""
    per_channel, scale32 = len(multipliers) > 1, x.element is not i48
    if per_channel and x.shape[-1] != len(multipliers):
        raise Unsupported("TOSA cannot reshape its 48-bit sums")
    operands = (
        x,
        tosa.const(np.array(multipliers), i32 if scale32 else i16),
        tosa.const(np.array(shifts), i8),
        tosa.full(zero_points[0], x.element),
        tosa.full(zero_points[1], storage(to)),
    )
    result = tosa.emit(
        "rescale",
        operands,
        storage(to),
        x.shape,
        scale32=scale32,
        rounding_mode=Enum(
            "DOUBLE_ROUND" if double_round and max(shifts) > 31 else "SINGLE_ROUND", "tosa.rounding_mode"
        ),
        per_channel=per_channel,
        input_unsigned=uses_sign_bit(operand_element()),
        output_unsigned=uses_sign_bit(to),
    )
    return tosa.reshape(result, result_shape())


@legalizes("core.table")
def table(x: Value, entries: Value) -> Value:
    return tosa.emit("table", (x, entries), x.element, x.shape)


@legalizes("core.leading_zeros")
def leading_zeros(x: Value) -> Value:
    return tosa.unary("clz", x)


@legalizes("core.mul_shift")
def mul_shift(x: Value, y: Value, *, shift: int) -> Value:
    return tosa.mul(x, y, shift)


@legalizes("core.rounding_shift")
def rounding_shift(x: Value, amount: Value) -> Value:
    return tosa.binary("arithmetic_right_shift", x, amount, round=True)
