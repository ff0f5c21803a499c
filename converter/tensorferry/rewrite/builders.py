"""What the body of a pattern builds with. Every op goes in at the current place, ahead of the pattern's root."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from tensorferry.errors import Unsupported
from tensorferry.ir import IntArray, Op, TensorType, Value, build
from tensorferry.ir.builder import current
from tensorferry.ir.types import Element, element_of, f32, i32


def tf_constant(array: Any, element: Element | None = None) -> Value:
    """A `tf.Const`. For the core dialect there are `ops.const` and `ops.scalar`."""
    array = np.asarray(array, element.dtype if element else None)
    element = element or element_of(array.dtype)
    return typed_op("tf.Const", (), TensorType(element, array.shape), dtype=element, value=array)


def scalar_constant(number: float, element: Element | None = None) -> Value:
    """A `tf.Const` of rank 0: float32 for a float and int32 for an integer, unless `element` is given."""
    return tf_constant(number, element or (f32 if isinstance(number, float) else i32))


def vector_constant(numbers: Iterable[float], element: Element | None = None) -> Value:
    """A `tf.Const` of rank 1: float32 if any number is a float and int32 if not, unless `element` is given."""
    array = np.asarray(numbers if isinstance(numbers, np.ndarray) else list(numbers)).reshape(-1)
    return tf_constant(array, element or (f32 if array.dtype.kind == "f" and array.size else i32))


def int_array_attr(numbers: Iterable[int]) -> IntArray:
    """An attribute that lists integers."""
    return IntArray(numbers)


def string_attr(text: str | bytes) -> str:
    """An attribute that holds a string. Bytes that are not UTF-8 are kept."""
    return text if isinstance(text, str) else text.decode(errors="surrogateescape")


def type_of(value: Value) -> TensorType:
    """A value's type."""
    return value.type


def float32_type_of(value: Value) -> TensorType:
    """A value's shape, with float32 elements."""
    return value.type.with_element(f32)


def typed_op(name: str, operands: Iterable[Value], type: TensorType, /, **attrs: Any) -> Value:
    """The result of a new op of any dialect, with the type given and not inferred."""
    return build(name, operands, [type], attrs).result


def cloned(op: Op, *operands: Value, **attrs: Any) -> Op:
    """A copy of an op with one result or many, on other operands if any are given, with these attributes changed."""
    copy, builder = op.clone(), current()
    copy.set_operands(operands or op.operands)
    copy.attrs |= attrs
    for result in copy.results:
        result.source = result.partial = None  # it may compute something else now
    return builder.block.insert(copy, builder.before)


def rebuilt_as(op: Op, name: str, *operands: Value, after: Sequence[Op] = (), **attrs: Any) -> Op:
    """Another kind of op in the place of a node, with its name, device, attributes and control inputs.

    It also waits for whatever the ops `after` wait for, so that their control inputs are not lost when they go.
    """
    new = cloned(op, *operands, **attrs)
    new.name = name
    new.set_awaits(awaited for each in (op, *after) for awaited in each.awaits)
    return new


def tf_op(kind: str, *inputs: Value | Sequence[Value], **attrs: Any) -> Op:
    """A TensorFlow op, with a sequence for each list input. What the inputs imply, such as T, is filled in."""
    from tensorferry.schemas.tf_ops import op_schema

    schema = op_schema(kind)
    if schema is None:
        raise Unsupported(f"TensorFlow has no op {kind}")
    operands: list[Value] = []
    for declared, given in zip(schema.inputs, inputs, strict=True):
        values = [given] if isinstance(given, Value) else list(given)
        operands += values
        if declared.type_list_attr:
            attrs[declared.type_list_attr] = tuple(value.element for value in values)
        if declared.number_attr:
            attrs[declared.number_attr] = len(values)
        if declared.type_attr:
            attrs.setdefault(declared.type_attr, values[0].element)
    given_attrs = schema.defaults | attrs
    types = [TensorType(element, None) for declared in schema.outputs for element in declared.elements(given_attrs)]
    return build(f"tf.{kind}", operands, types, attrs)
