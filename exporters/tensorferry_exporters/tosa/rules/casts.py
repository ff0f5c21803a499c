"""Changes of element type, which the core does as C does."""

from __future__ import annotations

from tensorferry import ops as core
from tensorferry.ir import Element, Value
from tensorferry.ir.types import boolean, f32, i32, i48
from tensorferry.rewrite.translator import source_op
from tensorferry_exporters.shared.expansions import on_floats
from tensorferry_exporters.tosa import builders as tosa
from tensorferry_exporters.tosa.legalize import legalizer
from tensorferry_exporters.tosa.ranges import INT32
from tensorferry_exporters.tosa.rules.integer import rescale
from tensorferry_exporters.tosa.storage import narrowed, storage, uses_sign_bit, widened
from tensorferry_exporters.tosa.table import legalizes, operand_element

_WHOLE = ("core.floor", "core.ceil", "core.round_half_even", "core.floor_div")


def _is_whole(x: Value) -> bool:
    clamp = x.defined_by(core.clamp.name)
    if clamp and all(abs(end) == float("inf") or end == int(end) for end in (clamp.attrs["low"], clamp.attrs["high"])):
        x = clamp.operands[0]
    return x.defined_by(*_WHOLE) is not None


@legalizes(core.cast, where=[on_floats, lambda op: op.result.element.is_integer])
def truncating_cast(x: Value, *, to: Element) -> Value:
    """TOSA's cast rounds to the nearest integer and saturates, so drop the fraction and the high bits first."""
    source = source_op().operands[0]
    if not _is_whole(source):
        x = tosa.select(tosa.compare("greater", x, 0), tosa.unary("floor", x), tosa.unary("ceil", x))
    low, high = legalizer().ranges.of(source)
    if to.bounds[1] > INT32[1] and (low < INT32[0] or high > INT32[1]):
        x = _wrapped(tosa.cast(x, f32))
    return narrowed(tosa.cast(x, i32), to)


def _wrapped(x: Value) -> Value:
    """The whole number in int32's range that has the same low 32 bits. Past 2**55, those are all zero."""
    size, turns = tosa.unary("abs", x), tosa.unary("floor", tosa.binary("add", tosa.mul(x, 2.0**-32), 0.5))
    rest = tosa.select(tosa.compare("greater", size, 2.0**55), 0, tosa.binary("sub", x, tosa.mul(turns, 2.0**32)))
    return tosa.select(tosa.compare("greater_equal", size, 2.0**31), rest, x)


@legalizes(core.cast)
def cast(x: Value, *, to: Element) -> Value:
    element = operand_element()
    if not to.is_integer:
        legalizer().require_fit(source_op().operands[0])
    if element is i48:
        x, element = (
            rescale(x, multipliers=(1 << 14,), shifts=(14,), zero_points=(0, 0), double_round=False, to=i32),
            i32,
        )
    if not uses_sign_bit(element) or to is boolean or (to.is_integer and to.bits <= element.bits):
        return tosa.cast(x, storage(to))
    if x.element is i32 and to.is_float:  # each half is exact, so only their sum rounds
        high, low = tosa.binary("logical_right_shift", x, 16), tosa.binary("bitwise_and", x, 0xFFFF)
        return tosa.cast(tosa.binary("add", tosa.mul(tosa.cast(high, f32), 65536), tosa.cast(low, f32)), to)
    return narrowed(widened(x, element), to)
