"""The element types that LiteRT's kernels take on tensors without a scale.

A type is listed only if old releases take it too, and treat it as plain numbers. Many kernels assume that any 8-bit
tensor is quantized.
"""

from __future__ import annotations

from tensorferry.errors import Unsupported
from tensorferry.ir import Element

# isort: off
from tensorferry.ir.types import (
    bf16, boolean, f16, f32, f64, i2, i4, i8, i16, i32, i48, i64, qint8, qint16, qint32, quint8, quint16, string, u4,
    u8, u16, u32, u64,
)  # fmt: skip
# isort: on

_WIDE = (f32, i32, i64)
_NUMBERS = (*_WIDE, i8, i16, u8)
_MOVED = (*_NUMBERS, boolean)
_BY_KINDS: dict[str, tuple[Element, ...]] = {
    "ADD SUB MUL NEG FLOOR_MOD GREATER GREATER_EQUAL SUM REDUCE_PROD REDUCE_MAX REDUCE_MIN CUMSUM": _WIDE,
    "ABS DIV POW FLOOR_DIV SIGN ARG_MAX ARG_MIN": (f32, i32),
    "UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_MIN UNSORTED_SEGMENT_PROD": (f32, i32),
    "MAXIMUM MINIMUM ONE_HOT SCATTER_ND MIRROR_PAD": _WIDE,
    "EQUAL": (*_WIDE, boolean, string),
    "LOGICAL_AND LOGICAL_OR LOGICAL_NOT REDUCE_ANY REDUCE_ALL WHERE NOT_EQUAL": (boolean,),
    "BITWISE_XOR RIGHT_SHIFT": (i8, i16, i32, u8, u16, u32),
    "SPLIT SPLIT_V PAD PADV2 TOPK_V2 UNIQUE": _NUMBERS,
    "SPACE_TO_DEPTH DEPTH_TO_SPACE": (*_WIDE, i8, u8),
    "CONCATENATION REVERSE_V2 SELECT_V2 TRANSPOSE BROADCAST_TO": _MOVED,
    "DYNAMIC_UPDATE_SLICE": (*_WIDE, i8, boolean),
    "GATHER GATHER_ND SLICE STRIDED_SLICE TILE FILL": (*_MOVED, string),
    "CAST": (*_MOVED, u16, u32, f16, bf16, f64),
    "RESHAPE SQUEEZE EXPAND_DIMS SHAPE": (*_MOVED, u16, u32, u64, f16, bf16, f64, string),
}
_ELEMENTS = {kind: elements for kinds, elements in _BY_KINDS.items() for kind in kinds.split()}
# Each of these holds every value of the narrow type. Casting back wraps an integer around, and rounds a float.
_WIDER = {boolean: i32, i8: i32, i16: i32, u8: i32, u16: i32, u32: i64, i32: i64, f16: f32, bf16: f32}
_HELD = {i2: i8, i4: i8, u4: u8, i48: i64, qint8: i8, qint16: i16, qint32: i32, quint8: u8, quint16: u16}


def held(element: Element) -> Element:
    """The type itself, or the plain integer type that holds it if LiteRT does not compute in it."""
    return _HELD.get(element, element)


def carrier(kind: str, element: Element) -> Element | None:
    """The type in which a builtin op can work on such entries: their own or a wider one. Most ops have only float32."""
    taken = _ELEMENTS.get(kind, (f32,))
    return element if element in taken else _WIDER[element] if _WIDER.get(element) in taken else None


def kernel_element(kind: str, element: Element) -> Element:
    if (found := carrier(kind, element)) is None:
        raise Unsupported(f"LiteRT has no builtin op for it on {element!r} tensors")
    return found
