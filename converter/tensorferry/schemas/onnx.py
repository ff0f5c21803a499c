"""ONNX's versions, element types and message classes. The classes come from a pool of our own."""

from __future__ import annotations

import os
from functools import cache
from typing import Any

from tensorferry.ir import Element
from tensorferry.ir.types import element_of

OPSET = "onnx.opset"  # on the module
DEFAULT = "onnx.default"  # on an argument of @main: the array that stands in when the caller gives none
SIGNATURE_KEYS = "tensorferry.signature_keys"  # in a file's metadata: JSON, from each side's keys to its names
SOURCES = "tensorferry.sources"  # in a file's metadata: JSON, from a value's name to the fields of its `SourceTensor`

# For each opset, the oldest version of the file format that has it.
IR_VERSIONS = {17: 8, 18: 8, 19: 9, 20: 9, 21: 10, 22: 10, 23: 11, 24: 12, 25: 13, 26: 13, 27: 13, 28: 14}
# For each opset after 21, the oldest ONNX Runtime that has it.
RUNTIME_VERSIONS = {22: (1, 21), 23: (1, 23), 24: (1, 24), 25: (1, 24), 26: (1, 25), 27: (1, 32), 28: (1, 32)}

DATA_TYPES = {
    "float32": 1, "uint8": 2, "int8": 3, "uint16": 4, "int16": 5, "int32": 6, "int64": 7, "string": 8, "bool": 9,
    "float16": 10, "float64": 11, "uint32": 12, "uint64": 13, "complex64": 14, "complex128": 15, "bfloat16": 16,
}  # fmt: skip


@cache
def storage(element: Element) -> Element:
    """The type that holds it in ONNX: int64 for int48, uint8 for quint8."""
    return element_of(element.dtype) if element.is_integer else element


def data_type(element: Element) -> int:
    return DATA_TYPES.get(storage(element).label, 0)


@cache
def message_classes() -> dict[str, Any]:
    """By name, such as "ModelProto"."""
    from google.protobuf import descriptor_pool, message_factory

    with open(os.path.join(os.path.dirname(__file__), "onnx.binpb"), "rb") as file:
        messages = descriptor_pool.DescriptorPool().AddSerializedFile(file.read()).message_types_by_name
    return {name: message_factory.GetMessageClass(message) for name, message in messages.items()}
