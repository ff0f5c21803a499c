"""Attribute values and tensors as TensorFlow's protos."""

from __future__ import annotations

from typing import Any

import numpy as np

from tensorferry.ir import Array, Element, Enum, FunctionRef, ShapeAttr
from tensorferry.ir.attributes import stored
from tensorferry.ir.types import element_of, string
from tensorferry.schemas.tf_protos import message_class
from tensorferry.schemas.tf_values import LIBRARY_MAIN, data_type_of, values_field
from tensorferry_exporters.shared.wire import Part, field

_TENSOR, _TENSOR_CONTENT = 8, 4  # field numbers, of AttrValue and of TensorProto


def stored_name(function: str) -> str:
    return "main" if function == LIBRARY_MAIN else function


def shape_proto(sizes: tuple[int, ...] | None) -> dict[str, Any]:
    return {"unknown_rank": True} if sizes is None else {"dim": [{"size": size} for size in sizes]}


def tensor_parts(array: Array, element: Element) -> list[Part]:
    """A TensorProto. A tensor of one repeated number stores it once, and any other is streamed."""
    if element.kind == "opaque":
        return [array.flat[0] if array.size else b""]  # it was never decoded
    tensor = message_class("TensorProto")(dtype=data_type_of(element), tensor_shape=shape_proto(array.shape))
    entries = stored(array).reshape(-1) if stored(array).size == 1 else None
    if element is string:
        tensor.string_val.extend(array.flat if entries is None else entries)
    elif entries is not None:
        as_listed = np.uint16 if element.is_float and element.bits == 16 else entries.real.dtype
        getattr(tensor, values_field(element)).extend(entries.copy().view(as_listed).tolist())
    elif array.size:
        return [tensor.SerializeToString(), field(_TENSOR_CONTENT, array)]
    return [tensor.SerializeToString()]


def _kind_and_value(value: Any) -> tuple[str, Any]:
    match value:
        case bool():
            return "b", value
        case int() | np.integer():
            return "i", int(value)
        case float() | np.floating():
            return "f", float(value)
        case Enum():
            return "placeholder", str(value)
        case str():
            return "s", value.encode(errors="surrogateescape")
        case bytes():
            return "s", value
        case Element():
            return "type", data_type_of(value)
        case ShapeAttr(sizes):
            return "shape", shape_proto(sizes)
        case FunctionRef(name, attrs):
            return "func", {"name": stored_name(name), "attr": {key: attribute_proto(each) for key, each in attrs}}
        case np.ndarray():
            head, *content = tensor_parts(value, element_of(value.dtype))
            tensor = message_class("TensorProto").FromString(head)
            tensor.tensor_content = value.tobytes() if content else b""
            return "tensor", tensor
    entries = list(map(_kind_and_value, value))
    return "list", {entries[0][0]: [entry for _, entry in entries]} if entries else {}


def attribute_proto(value: Any) -> Any:
    return message_class("AttrValue")(**dict([_kind_and_value(value)]))


def attribute_parts(value: Any, element: Element | None = None) -> list[Part]:
    """An AttrValue. `element` is that of a constant's array."""
    if isinstance(value, np.ndarray):
        return [field(_TENSOR, *tensor_parts(value, element or element_of(value.dtype)))]
    return [attribute_proto(value).SerializeToString(deterministic=True)]
