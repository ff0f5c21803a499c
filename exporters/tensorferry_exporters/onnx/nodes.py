"""Building ONNX ops. If a kernel lacks an element type, the casts around it are added here and nowhere else.

A result's shape is left unknown here. The walk fills it in for the values that stand for those of core ops.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np

from tensorferry.ir import Element, TensorType, Value, build
from tensorferry.ir.attributes import stored
from tensorferry.ir.types import f64, i32, i64, none, type_of
from tensorferry.rewrite.translator import translator
from tensorferry.schemas.onnx import storage
from tensorferry_exporters.onnx.bounds import fits
from tensorferry_exporters.onnx.kernels import KERNELS, OVERFLOWING, computed_in
from tensorferry_exporters.onnx.table import opset


class Pending(Protocol):
    def plain(self) -> Value: ...


Operand: TypeAlias = Value | Pending | list[int] | None  # a list is an int64 constant, and None is left out


def constant(array: Any, element: Element | None = None) -> Value:
    array = np.asarray(array, element.dtype if element else None)
    return build("onnx.Constant", (), (type_of(array),), {"value": array}).result


def value_of(operand: Operand) -> Value:
    if isinstance(operand, Value):
        return operand
    if operand is None:
        return build("onnx.NoValue", (), (TensorType(none, ()),)).result
    return constant(operand, i64) if isinstance(operand, list) else operand.plain()


def cast(operand: Operand, to: Element) -> Value:
    x, to = value_of(operand), storage(to)
    if x.element is to:
        return x
    if x.constant is not None:
        return constant(np.broadcast_to(stored(x.constant).astype(to.dtype), x.constant.shape))
    if (earlier := x.defined_by("onnx.Cast")) and fits(earlier.operands[0], x.element):
        return cast(earlier.operands[0], to)
    return build("onnx.Cast", (x,), (x.type.with_element(to),), {"to": to}).result


def wrapped(x: Value, to: Element) -> Value:
    """A cast that wraps integers around. OpenVINO's Cast to 8 or 16 bits may not, so arithmetic does it there."""
    to = storage(to)
    if not (x.element.is_integer and to.is_integer) or to.bits > 16 or x.constant is not None or fits(x, to):
        return cast(x, to)
    wide, count, least = cast(x, i32 if x.element.bits < 32 else x.element), 1 << to.bits, to.bounds[0]
    if least and wide.element.kind == "uint":
        wide = cast(wide, i64)
    rest = low_bits(wide, constant(count, wide.element))
    if least:
        rest = low_bits(node("Sub", rest, constant(least, rest.element)), constant(count, rest.element))
        rest = node("Add", rest, constant(least, rest.element))
    return cast(rest, to)


def low_bits(x: Value, power: Value) -> Value:
    """`x` modulo a power of two. BitwiseAnd is much faster than Mod, and OpenVINO does not take it through floats."""
    if opset() < 18:
        return node("Mod", x, power)
    mask = node("Sub", power, constant(1, x.element)) if power.constant is None else constant(power.constant - 1)
    return node("BitwiseAnd", x, mask)


def node(kind: str, *operands: Operand, gives: Element | None = None, **attrs: Any) -> Value:
    """An op with one result, which has the operands' element type unless it `gives` another."""
    return nodes(kind, *operands, gives=[gives], **attrs)[0]


def nodes(kind: str, *operands: Operand, gives: Sequence[Element | None], **attrs: Any) -> list[Value]:
    while operands and operands[-1] is None:
        operands = operands[:-1]
    values = [value_of(operand) for operand in operands]
    own = wide = values[0].element
    if kernel := KERNELS.get(kind):
        typed = kernel.operands or range(len(values))
        own = values[typed[0]].element
        if (wide := computed_in(kind, own)) is not own:
            values = [cast(value, wide) if at in typed else value for at, value in enumerate(values)]
            if own is f64:
                translator().module.note(f"{kind} is computed in float32, since ONNX Runtime has none for float64")
    results = build(f"onnx.{kind}", values, [TensorType(element or wide, None) for element in gives], attrs).results
    narrowed = wrapped if kind in OVERFLOWING else cast
    return [each if element or wide is own else narrowed(each, own) for each, element in zip(results, gives)]
