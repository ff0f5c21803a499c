"""TensorFlow 1's TensorArray ops. The `flow` operand orders the accesses, so it carries the contents here."""

from __future__ import annotations

from tensorferry import ops as core
from tensorferry.ir import Element, ShapeAttr, Value
from tensorferry.ir.types import i32
from tensorferry.lowering.lists import Kind, TensorList, as_list, blank, split_into
from tensorferry.lowering.table import lowers
from tensorferry_importers.tensorflow.lowerings.lists import RAGGED, List


def _versions(kind: str) -> tuple[str, str]:
    return f"tf.TensorArray{kind}V2", f"tf.TensorArray{kind}V3"


def _contents(handle: List, flow: List) -> TensorList:
    first = as_list(handle).standing_for(flow) if isinstance(flow, Value) else None
    return first or as_list(flow)


@lowers(*_versions(""), ignores=["clear_after_read", "tensor_array_name"])
def tensor_array(
    length: Value,
    *,
    dtype: Element,
    element_shape: ShapeAttr,
    dynamic_size: bool,
    identical_element_shapes: bool = False,
) -> list[TensorList]:
    length = core.reshape(length, ())
    return [blank(Kind(dtype, element_shape.sizes, dynamic_size, identical_element_shapes, length), length)] * 2


@lowers(*_versions("Read"))
def read(handle: List, index: Value, flow: List) -> Value:
    return _contents(handle, flow).get(index)


@lowers(*_versions("Write"), limits=RAGGED)
def write(handle: List, index: Value, item: Value, flow: List) -> TensorList:
    return _contents(handle, flow).set(index, item)


@lowers(*_versions("Gather"))
def gather(handle: List, indices: Value, flow: List, *, element_shape: ShapeAttr) -> Value:
    return _contents(handle, flow).picked(indices).stacked(element_shape.sizes)


@lowers(*_versions("Scatter"))
def scatter(handle: List, indices: Value, x: Value, flow: List) -> TensorList:
    return _contents(handle, flow).scattered(indices, x)


@lowers(*_versions("Concat"), ignores=["element_shape_except0"])
def concat(handle: List, flow: List) -> list[Value]:
    return _contents(handle, flow).concatenated()


@lowers(*_versions("Split"))
def split(handle: List, x: Value, lengths: Value, flow: List) -> TensorList:
    return split_into(_contents(handle, flow), x, lengths)


@lowers(*_versions("Size"))
def size(handle: List, flow: List) -> Value:
    return core.size_value(_contents(handle, flow).length, i32)


@lowers(*_versions("Close"))
def close(handle: List) -> None:
    """It only frees memory."""
