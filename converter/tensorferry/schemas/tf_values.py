"""TensorFlow's data types, shapes, tensors and attribute values, as the IR holds them."""

from __future__ import annotations

from functools import cache
from itertools import accumulate, pairwise
from math import prod
from typing import Any

import numpy as np

from tensorferry.errors import Invalid
from tensorferry.ir import Array, Element, Enum, FunctionRef, ShapeAttr, types
from tensorferry.ir.sizes import shape_text
from tensorferry.limits import MAX_GROWN_BYTES, MAX_RANK
from tensorferry.schemas.tf_protos import parse
from tensorferry.schemas.wire import Bytes, merged, split, varint

# Each DataType that has an element of its own, and the field of a TensorProto that lists its values.
_DATA_TYPES = {
    0: (types.unknown, ""),
    1: (types.f32, "float_val"),
    2: (types.f64, "double_val"),
    3: (types.i32, "int_val"),
    4: (types.u8, "int_val"),
    5: (types.i16, "int_val"),
    6: (types.i8, "int_val"),
    7: (types.string, "string_val"),
    8: (types.c64, "scomplex_val"),
    9: (types.i64, "int64_val"),
    10: (types.boolean, "bool_val"),
    11: (types.qint8, "int_val"),
    12: (types.quint8, "int_val"),
    13: (types.qint32, "int_val"),
    14: (types.bf16, "half_val"),
    15: (types.qint16, "int_val"),
    16: (types.quint16, "int_val"),
    17: (types.u16, "int_val"),
    18: (types.c128, "dcomplex_val"),
    19: (types.f16, "half_val"),
    20: (types.resource, ""),
    21: (types.variant, ""),
    22: (types.u32, "uint32_val"),
    23: (types.u64, "uint64_val"),
}
DATA_TYPE_OF = {element: number for number, (element, _) in _DATA_TYPES.items()}
_OTHER_DATA_TYPE = "!tf_type.dtype"  # and then its number: references, 8-bit floats and whatever is added later
PLACEHOLDER = "tf_type.placeholder"  # the kind of Enum that stands for `$T` in a function's body
LIBRARY_MAIN = "library main"  # what a library function called "main" is called in the module
_BYTECODE = b"ML\xefR"  # MLIR's, which may hold all the weights of a model, and so is left as bytes
LARGE = 4096  # bytes, from which a tensor is left on the mapped file

_TENSOR, _TENSOR_CONTENT = 8, 4  # field numbers, of AttrValue and of TensorProto


@cache
def element_of_data_type(number: int) -> Element:
    return _DATA_TYPES[number][0] if number in _DATA_TYPES else types.element_named(f"{_OTHER_DATA_TYPE}{abs(number)}")


def data_type_of(element: Element) -> int:
    if element.name.startswith(_OTHER_DATA_TYPE):
        return int(element.name.removeprefix(_OTHER_DATA_TYPE))
    return DATA_TYPE_OF[element]


def values_field(element: Element) -> str:
    """The field of a TensorProto that lists such values, if they have a NumPy type."""
    return _DATA_TYPES.get(data_type_of(element), (element, ""))[1]


def function_name(name: str) -> str:
    return LIBRARY_MAIN if name == "main" else name


def read_shape(shape: Any) -> ShapeAttr:
    if shape.unknown_rank:
        return ShapeAttr(None)
    return ShapeAttr(tuple([max(dim.size, -1) for dim in shape.dim]))


def checked_shape(shape: Any) -> tuple[int, ...]:
    """The shape of a tensor whose entries are in the file."""
    sizes = tuple([dim.size for dim in shape.dim])
    if len(sizes) > MAX_RANK:
        raise Invalid(f"its rank is {len(sizes)}, past the limit of {MAX_RANK}")
    if min(sizes, default=0) < 0 or prod(filter(None, sizes)) >= 1 << 58:
        raise Invalid(f"no tensor can have the shape {shape_text(sizes)}")
    return sizes


def array_on(content: Bytes, element: Element, shape: tuple[int, ...]) -> Array:
    """A view on little-endian numbers."""
    dtype = element.dtype
    if len(content) != (size := prod(shape) * dtype.itemsize):
        raise Invalid(f"it has {len(content):,} bytes of data, but {element}{shape_text(shape)} takes {size:,}")
    return np.frombuffer(content, dtype).reshape(shape)


def strings_in(content: Bytes, shape: tuple[int, ...], *, gap: int = 0) -> Array:
    """Strings that are stored as all their lengths, then `gap` other bytes, then all their text."""
    lengths, at = [], 0
    for _ in range(prod(shape)):
        length, at = varint(content, at)
        lengths.append(length)
    bounds = list(accumulate(lengths, initial=at + gap))
    if bounds[-1] != len(content):
        raise Invalid("the lengths of its strings do not fit its data")
    return np.array([bytes(content[start:end]) for start, end in pairwise(bounds)], object).reshape(shape)


def read_tensor(tensor: Any, content: Bytes = b"") -> Array:
    """The array of a TensorProto, whose `tensor_content` may have been set apart.

    NumPy has no type for a variant and the like. Each entry of such an array is the whole serialized TensorProto.
    """
    shape = checked_shape(tensor.tensor_shape)
    element, field = _DATA_TYPES.get(tensor.dtype, (types.unknown, ""))
    if not field:
        if content:
            tensor.tensor_content = bytes(content)
        return np.broadcast_to(np.array(tensor.SerializeToString(), object), shape)
    if not (content := content or tensor.tensor_content):
        return _filled(_listed(getattr(tensor, field)[:], element), shape)
    return strings_in(content, shape) if element is types.string else array_on(content, element, shape)


def _listed(values: list[Any], element: Element) -> Array:
    if element.is_float and element.bits == 16:
        return np.array(values, np.int32).astype(np.uint16).view(element.dtype)
    if element.kind == "complex":
        return np.array(values[: len(values) & ~1], f"f{element.bits // 16}").view(element.dtype)
    if element.is_integer and element.bits < 32:
        return np.array(values, np.int32).astype(element.dtype)
    return np.array(values, element.dtype)


def _filled(values: Array, shape: tuple[int, ...]) -> Array:
    """A short list repeats its last value, and an empty one means zeros."""
    count = prod(shape)
    if len(values) == count:
        return values.reshape(shape)
    if len(values) > count:
        raise Invalid(f"it has {len(values):,} values, but the shape {shape_text(shape)}")
    if len(values) <= 1:
        zero = np.full((), b"" if values.dtype.hasobject else 0, values.dtype)
        return np.broadcast_to(values.reshape(()) if len(values) else zero, shape)
    if count * values.itemsize > max(16 * MAX_GROWN_BYTES, 16 * values.nbytes):
        raise Invalid(f"its {len(values):,} values are to fill the shape {shape_text(shape)}, which is too large")
    return np.pad(values, (0, count - len(values)), "edge").reshape(shape)


def _read_function(function: Any) -> FunctionRef:
    attrs = tuple([(name, read_attribute(function.attr[name])) for name in sorted(function.attr)])
    return FunctionRef(function_name(function.name), attrs)


_READERS: dict[str, Any] = {
    "s": lambda text: text if text.startswith(_BYTECODE) else text.decode(errors="surrogateescape"),
    "i": int,
    "f": float,
    "b": bool,
    "type": element_of_data_type,
    "shape": read_shape,
    "tensor": read_tensor,
    "func": _read_function,
    "placeholder": lambda name: Enum(name, PLACEHOLDER),
    "list": lambda lists: tuple([_READERS[kind.name](one) for kind, values in lists.ListFields() for one in values]),
}


def read_attribute(value: Any) -> Any:
    """An AttrValue as a plain value. One that holds nothing is an empty list, as in the first releases."""
    kind = value.WhichOneof("value")
    return _READERS[kind](getattr(value, kind)) if kind else ()


def read_serialized_attribute(data: Bytes) -> Any:
    """The same for an AttrValue that is not parsed yet. A large tensor stays a view on `data`."""
    if len(data) >= LARGE:
        tensors, rest = split(data, _TENSOR)
        if not rest:
            contents, header = split(merged(tensors), _TENSOR_CONTENT)
            return read_tensor(parse("TensorProto", header), contents[-1] if contents else b"")
    return read_attribute(parse("AttrValue", data))
