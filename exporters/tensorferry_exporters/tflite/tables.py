"""Types, constants and options, as the tables of a .tflite file."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping
from functools import cache, reduce
from typing import Any

import numpy as np

from tensorferry.ir import Element, FunctionRef, Op, Quantization, Shape, Size, Symbol, TensorType
from tensorferry.ir.attributes import attribute_key
from tensorferry.schemas.tflite import OPTION_ENUMS, OPTION_TABLES, TABLES, StoredOp, enum_cases, tensor_element
from tensorferry_exporters.shared.flatbuffer import Blob, Field, Table

_ARITHMETIC: dict[str, Callable[[int, int], int]] = {
    "add": operator.add,
    "mul": operator.mul,
    "floor_div": lambda a, b: a // (b or 1),
    "floor_mod": lambda a, b: a % (b or 1),
    "maximum": max,
    "minimum": min,
}


def table(kind: str, /, **fields: Field) -> Table:
    return Table(TABLES[kind], **fields)


@cache
def enum_numbers(enum: str) -> Mapping[str, int]:
    return {case: number for number, case in enum_cases(enum).items()}


@cache
def element_numbers() -> Mapping[Element, int]:
    return {tensor_element(number): number for number in enum_cases("TensorType")}


def _first_size(size: Size, known: dict[Size, int]) -> int:
    """The value of an open size if each size that it is computed from is 1. `known` caches the answers."""
    pending = [size]
    while pending:
        part = pending[-1]
        if not isinstance(part, Symbol) or not part.operands:
            known[pending.pop()] = 1 if isinstance(part, Symbol) else part
        elif missing := [operand for operand in part.operands if operand not in known]:
            pending += missing
        else:
            known[pending.pop()] = reduce(_ARITHMETIC[part.operator], map(known.__getitem__, part.operands))
    return known[size]


def first_shape(shape: Shape, stored: tuple[int, ...] | None, known: dict[Size, int]) -> list[int]:
    """The shape that LiteRT starts with, and that a microcontroller keeps. `stored` is that of a .tflite source."""
    if not stored or len(stored) != len(shape):
        return [max(_first_size(size, known), 1) if isinstance(size, Symbol) else size for size in shape]
    return [own if isinstance(size, Symbol) else size for size, own in zip(shape, stored)]


def tensor_table(name: str, type: TensorType, first: list[int] | None = None) -> Table:
    """A tensor with open sizes needs its `first` shape."""
    sizes = [-1 if isinstance(size, Symbol) else int(size) for size in type.shape or ()]
    return table(
        "Tensor",
        shape=first or sizes,
        shape_signature=first and sizes,
        has_rank=type.shape is not None,
        type=element_numbers()[type.element],
        name=name,
        quantization=_quantization_table(type.quantization) if type.quantization else None,
    )


def _quantization_table(quantization: Quantization) -> Table:
    scales, zero_points, axis = quantization
    return table("QuantizationParameters", scale=scales, zero_point=zero_points, quantized_dimension=axis)


def blockwise_table(blocks: Mapping[str, Any]) -> Table:
    kind = "BlockwiseQuantization"
    number = enum_number("QuantizationDetails", kind)
    return table("QuantizationParameters", details_type=number, details=copied_table(kind, blocks))


def copied_table(kind: str, plain: Mapping[str, Any]) -> Table:
    """Turn a dict from the reader back into the table that it came from."""
    fields: dict[str, Field] = {}
    for name, value in plain.items():
        _, form, inner, _ = TABLES[kind][name]
        if form == "tables":
            value = [copied_table(inner, each) for each in value]
        fields[name] = copied_table(*value) if form == "union" else None if value == () else value
    return table(kind, **fields)


def is_builtin(kind: str) -> bool:
    return kind in enum_numbers("BuiltinOperator")


def custom_options(op: Op, stored: StoredOp | None) -> dict[str, Field]:
    """The bytes that the op came with, unless its attributes have changed since."""
    attrs = {name: value for name, value in op.attrs.items() if name != "intermediates"}
    if stored and stored.content is not None and stored.attributes == attribute_key(attrs):
        content = bytes(stored.content)
    elif "custom_options" in attrs:
        content = attrs["custom_options"].tobytes()
    else:
        from flatbuffers import flexbuffers

        content = bytes(flexbuffers.Dumps(attrs)) if attrs else b""
    return {"custom_options": Blob(np.frombuffer(content, np.uint8)) if content else None}


def builtin_options(op: Op, subgraphs: Mapping[str, int]) -> dict[str, Field]:
    """The fields of an operator that hold its options. An option that the op does not state has its default."""
    kind = OPTION_TABLES.get(op.kind)
    if kind is None:
        return {}
    fields = {name: _option(name, op.attrs[name], subgraphs) for name in TABLES[kind] if name in op.attrs}
    if number := enum_numbers("BuiltinOptions").get(kind):
        return {"builtin_options_type": number, "builtin_options": table(kind, **fields)}
    return {"builtin_options2_type": enum_numbers("BuiltinOptions2")[kind], "builtin_options2": table(kind, **fields)}


def _option(name: str, value: Element | FunctionRef | Field, subgraphs: Mapping[str, int]) -> Field:
    if isinstance(value, Element):
        return element_numbers()[value]
    if isinstance(value, FunctionRef):
        return subgraphs[value.name]
    if isinstance(value, tuple):
        entries: tuple[FunctionRef | int, ...] = value
        return [subgraphs[entry.name] if isinstance(entry, FunctionRef) else entry for entry in entries]
    if isinstance(value, str) and name in OPTION_ENUMS:
        return enum_number(OPTION_ENUMS[name], value)
    return value.item() if isinstance(value, np.generic) else value


def enum_number(enum: str, case: str) -> int:
    """The reader names a case from a later release than ours by its number, as in `Padding_2`."""
    number = enum_numbers(enum).get(case)
    return int(case.removeprefix(f"{enum}_")) if number is None else number
