"""The type and the stored data of one tensor. What does not fit raises `Invalid`, and the caller names the tensor."""

from __future__ import annotations

from itertools import pairwise
from math import prod

import numpy as np

from tensorferry.errors import Invalid, Unsupported
from tensorferry.ir import Array, Element, Quantization, Shape, Symbol, TensorType
from tensorferry.ir.sizes import shape_text
from tensorferry.ir.types import boolean, string
from tensorferry.limits import MAX_RANK
from tensorferry.schemas.tflite import tensor_element
from tensorferry_importers.tflite.flatbuffer import Table
from tensorferry_importers.tflite.sparse import densified


def stored_type(tensor: Table) -> TensorType:
    """The type with the shape that LiteRT uses until it is told another."""
    element, shape = tensor_element(tensor["type"]), tensor["shape"]
    if len(shape) > MAX_RANK:
        raise Invalid(f"its rank is {len(shape)}, past the limit of {MAX_RANK}")
    if min(shape, default=0) < -1 or abs(prod(filter(None, shape))) >= 1 << 58:
        raise Invalid(f"no tensor can have the shape {shape_text(shape)}")
    # On a float tensor these are only the statistics of a calibration.
    parameters = tensor["quantization"] if element.is_integer else None
    return TensorType(element, shape, _quantization(parameters, shape) if parameters else None)


def declared_shape(tensor: Table, stored: Shape) -> Shape:
    """The shape with a symbol for each size that the model leaves open."""
    signature = tensor["shape_signature"]
    if len(signature) != len(stored):
        signature = stored
    return tuple([Symbol() if -1 in (size, declared) else size for size, declared in zip(stored, signature)])


def _quantization(parameters: Table, shape: tuple[int, ...]) -> Quantization | None:
    scales, zero_points = parameters["scale"], parameters["zero_point"]
    if not any(scales):
        return None
    if len(zero_points) not in (1, len(scales)):
        raise Invalid(f"it has {len(scales)} scales, but {len(zero_points)} zero points")
    if len(scales) == 1:
        return Quantization(scales, zero_points)
    axis = 0 if len(shape) == 1 else parameters["quantized_dimension"]  # old files give a bias its filter's axis
    if not 0 <= axis < len(shape) or shape[axis] != len(scales):
        raise Invalid(f"it has {len(scales)} scales for axis {axis} of the shape {shape_text(shape)}")
    return Quantization(scales, zero_points * (len(scales) // len(zero_points)), axis)


def stored_array(tensor: Table, type: TensorType, content: memoryview) -> Array:
    """The entries of a constant: a view on the file, unless they are packed in some way."""
    shape: tuple[int, ...] = tensor["shape"]
    if -1 in shape:
        raise Invalid(f"it has data, but the shape {shape_text(shape)}")
    if tensor["external_buffer"]:
        raise Unsupported("its data is in another file", "export the model with its weights inside")
    if type.element.kind == "opaque" and content:
        raise Unsupported(f"it is a constant of type {type.element}")
    if type.element.bits < 8:  # such entries are unpacked anew for each tensor that shares them
        tensor.file.spend(len(content) // 4)
    if sparsity := tensor["sparsity"]:
        return densified(sparsity, shape, lambda count: _entries(content, type.element, count))
    return _entries(content, type.element, prod(shape)).reshape(shape)


def _entries(content: memoryview, element: Element, count: int) -> Array:
    if not count and (not content or element is string):
        return np.empty(0, element.dtype)
    if element is string:
        return _strings(content, count)
    size = count if element is boolean else (count * element.bits + 7) // 8
    if len(content) != size:
        raise Invalid(f"it has {len(content):,} bytes of data, but {count:,} entries of {element} take {size:,}")
    if element is boolean:
        flags: Array = np.frombuffer(content, np.uint8) != 0
        return flags
    stored = np.frombuffer(content, element.dtype)
    if element.bits >= 8:
        return stored
    # The first entry is in the lowest bits. Each is moved to the top and back, which extends its sign.
    shifts = np.arange(8 - element.bits, -1, -element.bits, dtype=stored.dtype)
    unpacked: Array = (stored[:, None] << shifts) >> (8 - element.bits)
    return unpacked.reshape(-1)[:count]


def _strings(content: memoryview, count: int) -> Array:
    """They are stored as their count, where each starts, where the last ends, and then their text."""
    if len(content) >= (header := 4 * (count + 2)):
        stated, *bounds = np.frombuffer(content[:header], "<i4").tolist()
        if stated == count and all(a <= b for a, b in pairwise([header, *bounds, len(content)])):
            return np.array([bytes(content[start:end]) for start, end in pairwise(bounds)], object)
    raise Invalid("the lengths of its strings do not fit its data")
