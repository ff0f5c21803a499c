"""The table of rules, and what they build with."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from tensorferry.ir import Element, Value
from tensorferry.ir.types import i2, i4, i8, i32, i48, i64, u4, u8
from tensorferry.rewrite.builders import tf_constant, tf_op, vector_constant
from tensorferry.rewrite.rules import Rules

emits = Rules(lambda name: f"{name} to TensorFlow")


def held(element: Element) -> Element:
    """The type itself, or a wider one if TensorFlow lacks it."""
    return {i2: i8, i4: i8, u4: u8, i48: i64}.get(element, element)


def node(kind: str, *inputs: Value | Sequence[Value], **attrs: Any) -> Value:
    return tf_op(kind, *inputs, **attrs).result


def numbers(entries: Iterable[int]) -> Value:
    return vector_constant(entries, i32)


def cast(x: Value, to: Element) -> Value:
    if x.element is held(to):
        return x
    return node("Cast", x, DstT=held(to)) if x.constant is None else tf_constant(x.constant.astype(to.dtype), held(to))


def transposed(x: Value, order: Sequence[int]) -> Value:
    return (
        node("Transpose", x, numbers(order))
        if x.constant is None
        else tf_constant(x.constant.transpose(order), x.element)
    )
