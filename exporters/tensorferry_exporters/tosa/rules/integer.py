"""The fixed-point ops, which have TOSA's own definitions."""

from __future__ import annotations

from typing import Any

import numpy as np

from tensorferry import ops as core
from tensorferry.errors import Unsupported
from tensorferry.ir import Array, Element, Value
from tensorferry.ir.types import i8, i16, i32
from tensorferry.rewrite.translator import chosen_npu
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
    if len(multipliers) not in (1, *x.shape[-1:]):
        raise Unsupported("TOSA cannot reshape its 48-bit sums")
    unsigned = uses_sign_bit(operand_element()), uses_sign_bit(to)
    result = tosa.rescale(
        x, storage(to), multipliers, shifts, zero_points, double_round=double_round, unsigned=unsigned
    )
    return tosa.reshape(result, result_shape())


def _table(x: Value, entries: Array) -> Value:
    return tosa.emit("table", (x, tosa.const(entries, x.element)), i32 if x.element is i16 else i8, x.shape)


@legalizes("core.interpolate")
def interpolate(x: Value, samples: Value) -> Value:
    return tosa.rescale(_table(x, core.constant(samples)), i16, shifts=(37,))


def _table_of_int16(x: Value, entries: Array) -> Value:
    """One lookup for an NPU, all of which have the extension for it, and else one for each byte."""
    samples = np.interp(np.arange(513) / 2, np.arange(256), entries).astype(np.int32)
    if chosen_npu() and np.diff(samples).max() <= i16.bounds[1]:
        return interpolate(tosa.rescale(x, i16, shifts=(22,)), tosa.const(samples, i16))
    high = tosa.rescale(_table(x, entries >> 8), i32, shifts=(22,))
    low = tosa.rescale(_table(x, (entries & 255) - 128), i32, zero_points=(-128, 0))
    return tosa.rescale(tosa.binary("add", high, low), i16)


@legalizes("core.table")
def table(x: Value, entries: Value) -> Any:
    """TOSA's entries have the type of the index, so an int32 is looked up in halves. NPUs have no fast gather."""
    array = core.constant(entries)
    if entries.element is i8:
        return _table(x, array)
    least = int(array.min())
    rises = array.astype(np.int64) - least
    if rises.max() >> 31 or least + (1 << 30) > i32.bounds[1]:
        return NotImplemented
    high, low = _table_of_int16(x, (rises >> 15) - 32768), _table_of_int16(x, rises & 32767)
    return tosa.binary("add", tosa.binary("sub", tosa.mul(low, 1), tosa.mul(high, -32768)), least + (1 << 30))


@legalizes("core.leading_zeros")
def leading_zeros(x: Value) -> Value:
    return tosa.unary("clz", x)


@legalizes("core.mul_shift")
def mul_shift(x: Value, y: Value, *, shift: int) -> Value:
    return tosa.mul(x, y, shift)


@legalizes("core.rounding_shift")
def rounding_shift(x: Value, amount: Value) -> Value:
    return tosa.binary("arithmetic_right_shift", x, amount, round=True)
