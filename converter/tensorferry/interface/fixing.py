"""An input that --fix makes a constant."""

from __future__ import annotations

import numpy as np

from tensorferry.errors import BadInput
from tensorferry.interface.names import Endpoint
from tensorferry.interface.rewiring import feed
from tensorferry.ir import Array, Element, Module, Op, Origin, TensorType
from tensorferry.ir.sizes import shape_text
from tensorferry.ir.types import string


def fix(module: Module, port: Endpoint, type: TensorType, literal: object) -> tuple[str, Array]:
    """Put a constant of the module's own dialect in the tensor's place. Give that tensor's name, and its value."""
    array = _shaped(port.name, _typed(port.name, literal, type.element), type)
    body, source = module.main.body, port.value.source
    tensor = source.name if source else port.name
    dialect = next((op.dialect for op in body if op.dialect in ("tf", "tfl")), "core")
    name, attrs = ("tf.Const", {"dtype": type.element}) if dialect == "tf" else (f"{dialect}.const", {})
    # The constant takes the node's name, unless the node stays for the sake of its other outputs.
    stays = port.value.op is not None and len(port.value.op.results) > 1
    origin = Origin("Const", f"{tensor.replace(':', '_')}/fixed" if stays else tensor)
    op = body.prepend(Op(name, (), [type.with_shape(array.shape)], {**attrs, "value": array}, (), origin))
    feed(port.value, op.result)
    return tensor, array


def _typed(name: str, literal: object, element: Element) -> Array:
    misfit = BadInput(f"--fix gives {name!r} a value that is not {element}: {str(literal)[:60]}")
    try:
        array = np.asarray(literal, object if element is string else None)
        if element is string:
            entries = [entry if isinstance(entry, bytes) else str.encode(entry) for entry in array.flat]
            return np.array(entries, object).reshape(array.shape)
    except (TypeError, ValueError):
        raise misfit from None
    if element.kind == "opaque" or (array.dtype.kind not in "biuf" and array.dtype != element.dtype):
        raise misfit
    with np.errstate(all="ignore"):
        converted = array.astype(element.dtype)
    if element.kind in ("bool", "int", "uint") and not np.array_equal(converted, array):
        raise misfit
    return converted


def _shaped(name: str, array: Array, type: TensorType) -> Array:
    shape = type.shape
    if shape is None:
        return array
    if not array.ndim and type.is_static:
        return np.broadcast_to(array, tuple(map(int, shape)))
    if not array.ndim:
        raise BadInput(
            f"one value cannot fill {name!r}, whose shape {shape_text(shape)} is open",
            "give all of its values, or give its shape with --input",
        )
    if array.ndim != len(shape) or any(isinstance(size, int) and size != got for size, got in zip(shape, array.shape)):
        raise BadInput(f"--fix gives {name!r} the shape {shape_text(array.shape)}, but it has {shape_text(shape)}")
    return array
