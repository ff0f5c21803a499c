"""Types, constants and options, as the tables of a .tflite file."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache

import numpy as np

from tensorferry.ir import Array, Element, FunctionRef, Op, Quantization, Symbol, TensorType
from tensorferry.ir.types import boolean, string
from tensorferry.schemas.tflite import OPTION_ENUMS, OPTION_TABLES, TABLES, enum_cases, tensor_element
from tensorferry_exporters.shared.flatbuffer import Field, Table


def table(kind: str, /, **fields: Field) -> Table:
    return Table(TABLES[kind], **fields)


@cache
def enum_numbers(enum: str) -> Mapping[str, int]:
    return {case: number for number, case in enum_cases(enum).items()}


@cache
def element_numbers() -> Mapping[Element, int]:
    return {tensor_element(number): number for number in enum_cases("TensorType")}


def tensor_table(name: str, type: TensorType, stored_shape: tuple[int, ...] | None = None) -> Table:
    """`stored_shape` is the shape that LiteRT starts with. Without it each open size starts as 1."""
    sizes = [-1 if isinstance(size, Symbol) else int(size) for size in type.shape or ()]
    is_open = -1 in sizes
    return table(
        "Tensor",
        shape=stored_shape if is_open and stored_shape else [abs(size) for size in sizes],
        shape_signature=sizes if is_open else None,
        has_rank=type.shape is not None,
        type=element_numbers()[type.element],
        name=name,
        quantization=_quantization_table(type.quantization) if type.quantization else None,
    )


def _quantization_table(quantization: Quantization) -> Table:
    scales, zero_points, axis = quantization
    return table("QuantizationParameters", scale=scales, zero_point=zero_points, quantized_dimension=axis)


def stored_entries(array: Array, element: Element) -> Array:
    """An array whose bytes are those that the file holds for a constant."""
    if element is string:  # their count, where each starts, where the last ends, and then their text
        bounds = np.cumsum([4 * (array.size + 2), *map(len, array.flat)])
        return np.frombuffer(np.array([array.size, *bounds], "<i4").tobytes() + b"".join(array.flat), np.uint8)
    if element.bits < 8 and element is not boolean:  # the first entry goes in the lowest bits
        bits = np.unpackbits(array.astype(np.uint8).reshape(-1, 1), axis=1, count=element.bits, bitorder="little")
        return np.packbits(bits, bitorder="little")
    return array.astype(element.dtype, copy=False)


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
