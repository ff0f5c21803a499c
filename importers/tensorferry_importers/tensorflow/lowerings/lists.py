"""TensorFlow 2's TensorList ops."""

from __future__ import annotations

from typing import TypeAlias

from tensorferry import ops as core
from tensorferry.errors import NotKnown
from tensorferry.ir import Element, Shape, ShapeAttr, Value
from tensorferry.ir.types import i32
from tensorferry.lowering.lists import Blank, Kind, Stacked, TensorList, as_list, blank, split_into
from tensorferry.lowering.table import lowers

List: TypeAlias = TensorList | Value  # a plain value is an input of the model, or comes from an op that is blocked
RAGGED = "elements of different shapes, and a length that changes in a loop, need open sizes"


def _shape(operand: Value) -> Shape | None:
    """The scalar -1 is an unknown rank."""
    return core.entries(operand) if operand.type.is_static and operand.rank == 1 else None


@lowers("tf.TensorListReserve")
def reserve(shape: Value, length: Value, *, element_dtype: Element) -> TensorList:
    return blank(Kind(element_dtype, _shape(shape)), length)


@lowers("tf.EmptyTensorList")
def empty(shape: Value, most: Value, *, element_dtype: Element) -> TensorList:
    return blank(Kind(element_dtype, _shape(shape)), 0)


@lowers("tf.TensorListFromTensor")
def from_tensor(x: Value, shape: Value) -> TensorList:
    return Stacked(Kind(x.element, _shape(shape)), x)


@lowers("tf.TensorListStack", ignores=["num_elements"])
def stack(items: List, shape: Value) -> Value:
    return as_list(items).stacked(_shape(shape))


@lowers("tf.TensorListGetItem")
def get_item(items: List, index: Value, shape: Value) -> Value:
    return as_list(items).get(index, _shape(shape))


@lowers("tf.TensorListSetItem", limits=RAGGED)
def set_item(items: List, index: Value, item: Value, *, resize_if_index_out_of_bounds: bool) -> TensorList:
    return as_list(items).set(index, item, grow=resize_if_index_out_of_bounds)


@lowers("tf.TensorListPushBack", limits=RAGGED)
def push_back(items: List, item: Value) -> TensorList:
    length = as_list(items).length
    return as_list(items).resized(length + 1).set(core.size_value(length, i32), item)


@lowers("tf.TensorListPopBack", limits=RAGGED)
def pop_back(items: List, shape: Value) -> list[List]:
    last = as_list(items).length - 1
    return [as_list(items).resized(last), as_list(items).get(core.size_value(last, i32), _shape(shape))]


@lowers("tf.TensorListLength")
def length(items: List) -> Value:
    return core.size_value(as_list(items).length, i32)


@lowers("tf.TensorListResize")
def resize(items: List, length: Value) -> TensorList:
    return as_list(items).resized(core.entries(length)[0])


@lowers("tf.TensorListElementShape", limits="the list is blank, or was made with the rank of its elements")
def element_shape(items: List, *, shape_type: Element) -> Value:
    shape = as_list(items).kind.shape
    if shape is None and not isinstance(items, Blank):
        raise NotKnown("the list was made without a shape for its elements")
    return core.const(-1, shape_type) if shape is None else core.cast(core.vector(shape), to=shape_type)


@lowers("tf.TensorListGather")
def gather(items: List, indices: Value, shape: Value) -> Value:
    return as_list(items).picked(indices).stacked(_shape(shape))


@lowers("tf.TensorListScatter", "tf.TensorListScatterV2")
def scatter(x: Value, indices: Value, shape: Value, length: Value | None = None) -> TensorList:
    """A length of -1, or none, is as long as the indices need."""
    is_given = length is not None and core.entries(length) != (-1,)
    items = blank(Kind(x.element, _shape(shape)), length if length is not None and is_given else 0)
    return items.scattered(indices, x, grow=not is_given)


@lowers("tf.TensorListScatterIntoExistingList")
def scatter_into(items: List, x: Value, indices: Value) -> TensorList:
    return as_list(items).scattered(indices, x, grow=True)


@lowers("tf.TensorListSplit")
def split(x: Value, shape: Value, lengths: Value) -> TensorList:
    return split_into(blank(Kind(x.element, _shape(shape)), int(lengths.shape[0])), x, lengths)


@lowers("tf.TensorListConcat")
def concat(items: List, *, element_shape: ShapeAttr) -> list[Value]:
    return as_list(items).concatenated(element_shape.sizes)


@lowers("tf.TensorListConcatV2")
def concat_v2(items: List, shape: Value, leading_sizes: Value) -> list[Value]:
    return as_list(items).concatenated(_shape(shape))
