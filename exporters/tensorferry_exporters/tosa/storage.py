"""How values of each element type are held in the few types that TOSA has.

An unsigned integer is the same bits in the signed type. A 64-bit integer is its low 32 bits: see `ranges`.
"""

from __future__ import annotations

from tensorferry.ir import Element, Value
from tensorferry.ir.types import bf16, boolean, f16, f32, i8, i16, i32, i48
from tensorferry_exporters.tosa import builders as tosa

_INTEGERS = {2: i8, 4: i8, 8: i8, 16: i16, 32: i32, 48: i48, 64: i32}


def storage(element: Element) -> Element:
    """The TOSA type that holds this one. If there is none, the type is returned as it is."""
    return _INTEGERS[element.bits] if element.is_integer else element


def can_store(element: Element) -> bool:
    return element.is_integer or element in (f32, boolean, f16, bf16)


def uses_sign_bit(element: Element) -> bool:
    """Whether large values of the type are stored as negative numbers."""
    return element.kind == "uint" and element.bits == storage(element).bits


def widened(x: Value, element: Element) -> Value:
    """An integer or a bool as the i32 of the same value, which is what TOSA computes in. A uint32 keeps its bits."""
    if element.is_float or x.element is i32:
        return x
    if not uses_sign_bit(element):
        return tosa.cast(x, i32)
    if x.constant is not None:
        return tosa.const(x.constant.view(element.dtype), i32)
    if x.element is i8:
        return tosa.rescale(tosa.rescale(x, i16, unsigned=(True, False)), i32)
    return tosa.binary("bitwise_and", tosa.cast(x, i32), element.bounds[1])


def narrowed(x: Value, element: Element) -> Value:
    """Back from a wider type. Integers wrap around."""
    return tosa.cast(x, storage(element))


def reordered(x: Value, element: Element) -> Value:
    """Shift unsigned values by half their range, so that they compare as signed ones. A second call undoes it."""
    if not uses_sign_bit(element):
        return x
    sign_bit = x.element.bounds[0]
    if x.constant is None and x.element is i8:
        return tosa.rescale(x, i8, zero_points=(0, -128), unsigned=(True, False))
    if x.constant is None:
        return tosa.binary("bitwise_xor", x, sign_bit)
    return tosa.const(tosa.mapped(x.constant, lambda entries: entries ^ sign_bit), x.element)


def comparable(x: Value, element: Element) -> Value:
    """In a type that TOSA can compare, and in the same order."""
    return x if element.is_float else tosa.cast(reordered(x, element), i32)
