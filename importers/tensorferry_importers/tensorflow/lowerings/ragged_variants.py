"""Ragged tensors in loops, as `tf.map_fn` makes them. TensorFlow packs each row in a variant, and lists those.

A packed ragged tensor is the row lengths of each of its ragged axes and then its values. So a list of them is one
ordinary list for each of those tensors.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from itertools import islice

from tensorferry import ops as core
from tensorferry.errors import NotKnown, Unsupported
from tensorferry.ir import Element, Op, Size, Symbol, Value
from tensorferry.ir.sizes import product
from tensorferry.ir.types import i32, variant
from tensorferry.lowering.lists import Blank, Kind, Ragged, TensorList
from tensorferry.lowering.state import Item
from tensorferry.lowering.table import lowers
from tensorferry.rewrite.bundles import Bundle
from tensorferry_importers.shared.rows import lengths_of, splits_of
from tensorferry_importers.shared.selection import NOT_FOR_TOSA


class Packed(Bundle):
    """One ragged tensor in a variant."""

    __slots__ = ("tensors",)

    def __init__(self, tensors: Sequence[Value]) -> None:
        self.tensors = tuple(tensors)

    def parts(self) -> Sequence[Value]:
        return self.tensors

    def with_parts(self, parts: Sequence[Value]) -> Packed:
        return Packed(parts)


class PackedRows(TensorList):
    """A list or a vector of packed ragged tensors. Both are held in the same way."""

    __slots__ = ("lists",)

    def __init__(self, lists: Sequence[TensorList]) -> None:
        super().__init__(Kind(variant, ()), *(part for each in lists for part in each.parts()))
        self.lists = tuple(lists)

    def with_parts(self, parts: Sequence[Value]) -> PackedRows:
        rest = iter(parts)
        return self.each(lambda own: own.with_parts(list(islice(rest, len(own.parts())))))

    def each(self, change: Callable[[TensorList], TensorList]) -> PackedRows:
        return PackedRows(list(map(change, self.lists)))

    def form(self) -> Hashable:
        return tuple(each.form() for each in self.lists)

    @property
    def length(self) -> Size:
        return self.lists[0].length

    def resized(self, length: Size) -> PackedRows:
        return self.each(lambda own: own.resized(length))

    def picked(self, indices: Value) -> PackedRows:
        return self.each(lambda own: own.picked(indices))

    def stacked(self, shape: object = None) -> Value:
        raise Unsupported("its list holds ragged tensors")

    def blank(self, length: Value) -> PackedRows:
        return self.each(lambda own: Blank(Kind(own.kind.element), length))

    def joined(self, other: Bundle) -> Bundle:
        if not isinstance(other, PackedRows):
            return self
        lists = [own.joined(theirs) for own, theirs in zip(self.lists, other.lists)]
        return PackedRows([each for each in lists if isinstance(each, TensorList)])


def _cut(x: Value, splits: Value) -> Ragged:
    """The list of the pieces of `x`."""
    splits, inner = core.cast(splits, to=i32), x.shape[1:]
    lengths = core.unsqueeze(lengths_of(splits), axes=(1,))
    sizes = core.broadcast_to(core.cast(core.vector(inner), to=i32), (lengths.shape[0], len(inner)))
    starts = core.mul(core.narrow(splits, 0, 0, lengths.shape[0]), core.size_value(product(inner), i32))
    kind = Kind(x.element, (-1, *(-1 if isinstance(size, Symbol) else size for size in inner)))
    return Ragged(kind, core.merged(x, 0, x.rank), core.concat(lengths, sizes, axis=1), starts)


@lowers("tf.RaggedTensorToVariant", ignores=["Tsplits"], limits=NOT_FOR_TOSA)
def pack(*operands: Value, batched_input: bool) -> Bundle:
    *levels, values = operands
    if not batched_input:
        return Packed([*map(lengths_of, levels), values])
    if not levels:
        raise Unsupported("it packs the rows of a tensor that is not ragged")
    bounds, lists = levels[0], []
    for splits in levels[1:]:
        lists.append(_cut(lengths_of(splits), bounds))
        bounds = core.gather(splits, bounds, axis=0)
    return PackedRows([*lists, _cut(values, bounds)])


@lowers("tf.RaggedTensorFromVariant", ignores=["Tvalues"], limits=f"{NOT_FOR_TOSA}; one variant, or a vector of them")
def unpack(packed: Item, *, Tsplits: Element) -> list[Value]:
    if isinstance(packed, Packed):
        *levels, values = packed.tensors
    elif isinstance(packed, PackedRows):
        joined = [each.concatenated() for each in packed.lists]
        *levels, values = joined[0][1], *(whole for whole, _ in joined)
    else:
        raise NotKnown("its variants are not made inside the model", "choose tensors as inputs with --input")
    return [*(splits_of(core.cast(lengths, to=Tsplits)) for lengths in levels), values]


def _of_variants(op: Op) -> bool:
    return op.attrs.get("element_dtype") is variant


@lowers("tf.TensorListFromTensor", "tf.TensorListStack", where=[_of_variants], ignores=["num_elements"])
def same_rows(rows: Item, shape: Value) -> Item:
    return rows if isinstance(rows, PackedRows) else NotImplemented


@lowers("tf.TensorListGetItem", where=[_of_variants])
def get_row(rows: Item, index: Value, shape: Value) -> Item:
    return Packed([each.get(index) for each in rows.lists]) if isinstance(rows, PackedRows) else NotImplemented


@lowers("tf.TensorListSetItem", where=[_of_variants])
def set_row(rows: Item, index: Value, row: Item) -> Item:
    if not isinstance(row, Packed) or not isinstance(rows, Blank | PackedRows):
        return NotImplemented  # type: ignore[no-any-return]
    lists = rows.lists if isinstance(rows, PackedRows) else [Blank(Kind(x.element), *rows.tensors) for x in row.tensors]
    return PackedRows([own.ragged(x.rank).set(index, x) for own, x in zip(lists, row.tensors)])


@lowers("tf.Shape", where=[lambda op: op.attrs.get("T") is variant])
def row_count(rows: Item, *, out_type: Element) -> Value:
    if not isinstance(rows, PackedRows):
        raise NotKnown("it measures a variant that is not a vector of ragged tensors")
    return core.cast(core.vector([rows.length]), to=out_type)
