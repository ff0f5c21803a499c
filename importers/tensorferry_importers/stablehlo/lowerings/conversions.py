"""Changing the element type or the precision of a tensor."""

from __future__ import annotations

from tensorferry import ops as core
from tensorferry.errors import Unsupported
from tensorferry.ir import Element, Value
from tensorferry.ir.types import bf16, f16, f32, f64
from tensorferry.lowering.table import lowers
from tensorferry.ops.bits import reinterpreted
from tensorferry.ops.complex import parts
from tensorferry.rewrite.translator import result_type
from tensorferry_importers.shared._casts import wrapping_cast
from tensorferry_importers.stablehlo.attributes import require
from tensorferry_importers.stablehlo.broadcasts import elementwise


def _saturated(x: Value, to: Element) -> Value:
    """XLA takes a float that is out of range to the nearest integer that there is, and NaN to zero."""
    least, greatest = to.bounds
    x = core.cast(x, to=f32) if x.element.bits < 32 else x
    x = core.select(core.equal(x, x), x, core.scalar(0, like=x))
    digits = 53 if x.element is f64 else 24
    spare = max(greatest.bit_length() - digits, 0)
    inside = core.cast(core.clamp(x, low=float(least), high=float(greatest >> spare << spare)), to=to)
    if not spare or to.bits == 64:  # TOSA has no room for the greatest int64, and nothing else comes near it
        return inside
    return core.select(core.greater_equal(x, float(greatest + 1)), core.scalar(greatest, to), inside)


def converted(x: Value, to: Element) -> Value:
    if x.element is to:
        return x
    if any(each.kind == "opaque" or 1 < each.bits < 8 for each in (x.element, to)) and x.constant is None:
        raise Unsupported(f"it converts {x.element!r} to {to!r}, and the targets lack one of these types")
    if x.element.kind == "complex" and to.kind != "complex":
        x = parts(x).real
    return _saturated(x, to) if x.element.is_float and to.is_integer else wrapping_cast(x, to)


@lowers("stablehlo.convert", "tfl.STABLEHLO_CONVERT", limits="not float8, and int4 only for constants")
def convert(x: Value) -> Value:
    return x if x.element is result_type().element else elementwise(converted, x, to=result_type().element)


@lowers("stablehlo.bitcast_convert", limits="of the float types only float32, except for constants")
def bitcast_convert(x: Value) -> Value:
    return reinterpreted(x, result_type().element)


_FLOAT_FORMATS = {f16: (5, 10), bf16: (8, 7), f32: (8, 23), f64: (11, 52)}


@lowers("stablehlo.reduce_precision", "tf.XlaReducePrecision", limits="only to the mantissa of a narrower float")
def reduce_precision(x: Value, *, exponent_bits: int, mantissa_bits: int) -> Value:
    require(x.element in _FLOAT_FORMATS, "type")
    own_exponent, own_mantissa = _FLOAT_FORMATS[x.element]
    if exponent_bits >= own_exponent and mantissa_bits >= own_mantissa:
        return x
    for element, (exponent, mantissa) in _FLOAT_FORMATS.items():
        if (exponent, mantissa) == (exponent_bits, mantissa_bits):
            rounded = core.cast(core.cast(x, to=element), to=x.element)
            is_denormal = core.less(core.abs_(x), 2.0 ** (2 - (1 << exponent - 1)) * (1 - 2.0 ** -(mantissa + 2)))
            return core.select(is_denormal, core.mul(x, 0), rounded)
    raise Unsupported(f"no float type has {exponent_bits} bits of exponent and {mantissa_bits} of mantissa")
