"""Attribute values that Python has no type for.

Most attributes are plain: bool, int, float, str, tuple, dict, a NumPy array, an `Element` or a `TensorType`. Bytes that
are not UTF-8 stand in a str as surrogate escapes. The subclasses here only say how MLIR text spells a plain value, so a
reader need not know about them.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple

import numpy as np

from tensorferry.ir.types import Array, Element, i64


class Integer(int):
    """`3 : i32`"""

    element: Element

    def __new__(cls, value: int, element: Element = i64) -> Integer:
        self = super().__new__(cls, value)
        self.element = element
        return self


class Real(float):
    """`0.5 : f16`. A plain float is an f32, as in TensorFlow and LiteRT."""

    element: Element

    def __new__(cls, value: float, element: Element) -> Real:
        self = super().__new__(cls, value)
        self.element = element
        return self


class IntArray(tuple[int, ...]):
    """`array<i64: 1, 2>`"""

    element: Element

    def __new__(cls, values: Iterable[int], element: Element = i64) -> IntArray:
        self = super().__new__(cls, map(int, values))
        self.element = element
        return self


class Enum(str):
    """`#tosa.nan_mode<IGNORE>`, or any other attribute of a dialect. It equals the text between the brackets."""

    kind: str

    def __new__(cls, case: str, kind: str = "") -> Enum:
        self = super().__new__(cls, case)
        self.kind = kind
        return self


class ShapeAttr(NamedTuple):
    """`#tf_type.shape<?x3>`: -1 is an open size, and None an unknown rank."""

    sizes: tuple[int, ...] | None


class FunctionRef(NamedTuple):
    """`@name`: a function of the module, with the attributes that it is instantiated with."""

    name: str
    attrs: tuple[tuple[str, Any], ...] = ()


def stored(array: Array) -> Array:
    """The part of an array that is really in memory: every axis that only repeats its first entry is cut to that."""
    if 0 not in array.strides:
        return array
    return array[tuple(slice(None if stride else 1) for stride in array.strides)]


def splat_value(array: Array) -> Any:
    """The one value that fills the array, or None. Entries are compared by their bits, so 0.0 is not -0.0."""
    array = stored(array)
    if not array.size:
        return None
    first = array.flat[0]
    if array.dtype.hasobject:
        return first if all(entry == first for entry in array.flat) else None
    if array.size == 1:
        return first
    if array.flat[-1].tobytes() != first.tobytes():  # settles it for weights without reading them
        return None
    return first if array.tobytes() == first.tobytes() * array.size else None


def attribute_key(value: Any) -> Hashable:
    """A hashable stand-in: equal keys mean equal attributes. A large array equals only views of the same memory."""
    if isinstance(value, np.ndarray):
        part = stored(value)
        if part.dtype.hasobject:
            return value.shape, part.shape, tuple(part.flat)
        if part.nbytes > 4096:
            return value.dtype, value.shape, value.strides, value.__array_interface__["data"][0]
        return value.dtype, value.shape, part.shape, part.tobytes()
    if isinstance(value, dict):
        return tuple((name, attribute_key(entry)) for name, entry in sorted(value.items()))
    if isinstance(value, tuple):
        return tuple(map(attribute_key, value))
    key: Hashable = value.hex() if isinstance(value, float) else value
    return key
