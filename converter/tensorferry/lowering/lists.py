"""TensorArrays and TensorLists, as tensors.

A list is blank until something is written to it, and then one tensor with a row for each element. Only when its
elements may differ in shape does it become ragged, which needs sizes that depend on the data.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from tensorferry import ops as core
from tensorferry.errors import Invalid, NotKnown, Unsupported
from tensorferry.ir import Element, Shape, Size, Symbol, Value
from tensorferry.ir.sizes import larger, product, smaller
from tensorferry.ir.types import i32, i64
from tensorferry.ops.operands import zero
from tensorferry.rewrite.bundles import Bundle


class Kind(NamedTuple):
    """The properties that a list is declared with."""

    element: Element
    shape: Shape | None = None  # of an element, with -1 for a size that it does not give
    grows: bool = False  # when an element past its end is written
    is_uniform: bool = False  # all elements have one shape
    first_length: Value | None = None


def _zeros(shape: Sequence[Size], element: Element) -> Value:
    return core.broadcast_to(zero(element), shape)


def _resized(x: Value, length: Size) -> Value:
    """The first rows of `x`, and rows of zeros after them if it has too few."""
    if not x.rank:
        raise Invalid("its operand is not a list")
    kept = core.narrow(x, 0, 0, smaller(x.shape[0], length))
    longer = core.concat(kept, _zeros((larger(length - x.shape[0], 0), *x.shape[1:]), x.element), axis=0)
    return core.reshape(longer, (length, *x.shape[1:]))


def _counts_to(indices: Value, length: Size) -> bool:
    if indices.shape != (length,):
        return False
    if indices.constant is None:
        return bool(indices.defined_by(core.iota.name))
    return np.array_equal(indices.constant, np.arange(len(indices.constant)))


class TensorList(Bundle):
    """Indices are 1-D int32 tensors. An element that was never written reads as zeros."""

    __slots__ = ("kind", "tensors")

    def __init__(self, kind: Kind, *tensors: Value) -> None:
        self.kind = kind
        self.tensors = tensors

    def parts(self) -> Sequence[Value]:
        return self.tensors

    def with_parts(self, parts: Sequence[Value]) -> TensorList:
        return type(self)(self.kind, *parts)

    def standing_for(self, value: Value) -> TensorList | None:
        """The first flow of a TensorArrayV2 is a plain zero: it is the array as it was made."""
        is_first_flow = value.constant is not None and not value.rank
        return Blank(self.kind, self.kind.first_length) if is_first_flow and self.kind.first_length else None

    @property
    def length(self) -> Size:
        return self.tensors[-1].shape[0]

    def resized(self, length: Size) -> TensorList:
        return self.with_parts([_resized(self.tensors[0], length)])

    def stacked(self, shape: Shape | None = None) -> Value:
        """All elements along a new first axis. `shape` is what the reader says of one, for a list that is blank."""
        raise NotImplementedError

    def picked(self, indices: Value) -> TensorList:
        raise NotImplementedError

    def written(self, indices: Value, rows: Value) -> TensorList:
        raise NotImplementedError

    def ragged(self, rank: int) -> Ragged:
        raise NotImplementedError

    def blank(self, length: Value) -> TensorList | None:
        """An empty list of the same form, if this kind of list is made of other lists. Otherwise None."""
        return None

    def concatenated(self, shape: Shape | None = None) -> list[Value]:
        """All elements joined along their own first axis, and the length that each has there."""
        rows = self.stacked(shape)
        count, length, *rest = rows.shape
        return [core.reshape(rows, (count * length, *rest)), core.broadcast_to(core.size_value(length), [count])]

    def get(self, index: Value, shape: Shape | None = None) -> Value:
        return core.squeeze(self.picked(core.reshape(index, [1])).stacked(shape), axes=(0,))

    def set(self, index: Value, element: Value, *, grow: bool = False) -> TensorList:
        return self.scattered(core.reshape(index, [1]), core.unsqueeze(element, axes=(0,)), grow=grow)

    def scattered(self, indices: Value, rows: Value, *, grow: bool = False) -> TensorList:
        if not grow and not self.kind.grows:
            return self.written(indices, rows)
        if _counts_to(indices, rows.shape[0]):
            needed = rows.shape[0]
        else:
            last = indices if indices.shape == (1,) else core.reduce_max(core.pad_axis(indices, 0, 1, 0, -1), axes=(0,))
            needed = core.entries(last)[0] + 1
        return self.resized(larger(self.length, needed)).written(indices, rows)


class Blank(TensorList):
    """Its one part is its length."""

    __slots__ = ()

    @property
    def length(self) -> Size:
        return core.entries(self.tensors[0])[0]

    def resized(self, length: Size) -> TensorList:
        return Blank(self.kind, core.size_value(length, i32))

    def stacked(self, shape: Shape | None = None) -> Value:
        sizes = shape if self.kind.shape is None else self.kind.shape
        if sizes is not None and shape is not None:
            sizes = tuple(given if own == -1 else own for own, given in zip(sizes, shape, strict=True))
        if sizes is None or -1 in sizes:
            raise NotKnown("nothing is written to its list, and the shape of the elements is not given")
        return _zeros((self.length, *sizes), self.kind.element)

    def picked(self, indices: Value) -> TensorList:
        return self.resized(indices.shape[0])

    def written(self, indices: Value, rows: Value) -> TensorList:
        return self._filled(rows.shape[1:]).written(indices, rows)

    def _filled(self, shape: Shape) -> Stacked:
        return Stacked(self.kind, _zeros((self.length, *shape), self.kind.element))

    def ragged(self, rank: int) -> Ragged:
        empty, length = _zeros([0], self.kind.element), self.length
        return Ragged(self.kind._replace(shape=None), empty, _zeros([length, rank], i32), _zeros([length], i32))

    def joined(self, other: Bundle) -> Bundle:
        if isinstance(other, Stacked):
            try:
                return self._filled(other.rows.shape[1:])
            except NotKnown:  # its sizes are known only where it is written
                return self.ragged(other.rows.rank - 1).joined(other)
        if isinstance(other, Ragged):
            return self.ragged(other.rank).joined(other)
        blank = other.blank(self.tensors[0]) if isinstance(other, TensorList) else None
        return self if blank is None else blank.joined(other)


class Stacked(TensorList):
    __slots__ = ()

    @property
    def rows(self) -> Value:
        return self.tensors[0]

    def stacked(self, shape: Shape | None = None) -> Value:
        return self.rows

    def picked(self, indices: Value) -> TensorList:
        return self if _counts_to(indices, self.length) else Stacked(self.kind, core.gather(self.rows, indices, axis=0))

    def get(self, index: Value, shape: Shape | None = None) -> Value:
        return core.gather(self.rows, core.reshape(index, ()), axis=0)

    def written(self, indices: Value, rows: Value) -> TensorList:
        if _counts_to(indices, self.length) or self.length == rows.shape[0] == 1:
            return Stacked(self.kind, rows)
        if rows.shape[1:] != self.rows.shape[1:] and not self.kind.is_uniform:
            return self.ragged(rows.rank - 1).written(indices, rows)
        return Stacked(self.kind, core.scatter(self.rows, indices, rows, unique=indices.shape == (1,)))

    def ragged(self, rank: int) -> Ragged:
        blank = Blank(self.kind, core.size_value(self.length, i32))
        return blank.ragged(rank).written(core.iota([self.length]), self.rows)

    def joined(self, other: Bundle) -> Bundle:
        return self.ragged(other.rank).joined(other) if isinstance(other, Ragged) else self


class Ragged(TensorList):
    """Its parts are a pool of all entries that were written, and each element's shape and start in the pool.

    `kind.shape` has the sizes that all written elements share, or is None while there are none.
    """

    __slots__ = ()

    @property
    def rank(self) -> int:
        return int(self.tensors[1].shape[1])

    def form(self) -> Hashable:
        return Ragged, self.kind.shape

    def ragged(self, rank: int) -> Ragged:
        return self

    def _holding(self, shape: Shape | None) -> Kind:
        if shape is None:
            return self.kind
        if len(shape) != self.rank:
            raise Unsupported("the elements of its list differ in rank")
        pairs = zip(shape if self.kind.shape is None else self.kind.shape, shape)
        return self.kind._replace(shape=tuple(a if a == b and not isinstance(a, Symbol) else -1 for a, b in pairs))

    def joined(self, other: Bundle) -> Bundle:
        shape = other.rows.shape[1:] if isinstance(other, Stacked) else None
        return Ragged(self._holding(other.kind.shape if isinstance(other, Ragged) else shape), *self.tensors)

    def resized(self, length: Size) -> TensorList:
        pool, *tables = self.tensors
        return self.with_parts([pool, *(_resized(table, length) for table in tables)])

    def picked(self, indices: Value) -> TensorList:
        pool, *tables = self.tensors
        return self.with_parts([pool, *(core.gather(table, indices, axis=0) for table in tables)])

    def written(self, indices: Value, rows: Value) -> Ragged:
        (pool, shapes, starts), count, shape = self.tensors, rows.shape[0], rows.shape[1:]
        kind = self._holding(shape)
        offsets = core.mul(core.iota([count]), core.size_value(product(shape), i32))
        return Ragged(
            kind,
            core.concat(pool, core.reshape(rows, [product(rows.shape)]), axis=0),
            core.scatter(shapes, indices, core.broadcast_to(core.cast(core.vector(shape), to=i32), [count, self.rank])),
            core.scatter(starts, indices, core.add(offsets, core.size_value(pool.shape[0], i32))),
        )

    def _greatest_shape(self) -> Shape:
        measured = core.entries(core.reduce_max(core.pad_axis(self.tensors[1], 0, 1, 0), axes=(0,)))
        return tuple(size if known == -1 else known for size, known in zip(measured, self.kind.shape or measured))

    def stacked(self, shape: Shape | None = None) -> Value:
        (pool, shapes, starts), shape = self.tensors, self._greatest_shape()
        is_written = core.greater(core.reduce_product(shapes, axes=(1,)), 0)
        starts = core.select(is_written, starts, core.size_value(pool.shape[0], i32))
        positions = core.add(core.unsqueeze(starts, axes=(1,)), core.iota([product(shape)]))
        pool = core.concat(pool, _zeros([product(shape)], pool.element), axis=0)
        return core.reshape(core.gather(pool, positions, axis=0), (self.length, *shape))

    def concatenated(self, shape: Shape | None = None) -> list[Value]:
        pool, shapes, starts = self.tensors
        lengths = core.squeeze(core.narrow(shapes, 1, 0, 1), axes=(1,))
        counts = core.reduce_product(shapes, axes=(1,))
        shape = (*core.entries(core.reduce_sum(lengths, axes=(0,))), *self._greatest_shape()[1:])
        # An entry lies in the pool at a distance from its place in the result that changes where an element begins.
        begins = core.sub(core.cumsum(counts, axis=0), counts)
        distances = core.sub(starts, begins)
        changes = core.sub(distances, core.narrow(core.pad_axis(distances, 0, 1, 0), 0, 0, self.length))
        steps = core.scatter(_zeros([product(shape) + 1], i32), begins, changes, combine="add")
        moved = core.narrow(core.cumsum(steps, axis=0), 0, 0, product(shape))
        positions = core.add(moved, core.iota([product(shape)]))
        return [core.reshape(core.gather(pool, positions, axis=0), shape), core.cast(lengths, to=i64)]


def blank(kind: Kind, length: Value | int) -> Blank:
    return Blank(kind, core.const(length, i32) if isinstance(length, int) else core.reshape(length, ()))


def as_list(item: TensorList | Value) -> TensorList:
    if isinstance(item, Value):
        raise NotKnown("its list is not made inside the model", "choose tensors as inputs with --input")
    return item


def split_into(empty: TensorList, x: Value, lengths: Value) -> TensorList:
    """Write consecutive pieces of `x` to the first elements of a list."""
    sizes = core.entries(lengths)
    if len(set(sizes)) == 1:
        return empty.scattered(core.iota([len(sizes)]), core.reshape(x, (len(sizes), sizes[0], *x.shape[1:])))
    start: Size = 0
    for position, size in enumerate(sizes):
        empty, start = empty.set(core.const(position, i32), core.narrow(x, 0, start, size)), start + size
    return empty
