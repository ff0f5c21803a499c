"""Reading and writing windows at computed positions.

Both ops move whole rows where they can: only the axes that an index chooses along get positions of their own.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

from tensorferry import ops as core
from tensorferry.ir import Shape, Size, Value
from tensorferry.ir.sizes import product
from tensorferry.ir.types import boolean, i32
from tensorferry.lowering.flow import Body, own_region
from tensorferry.lowering.table import lowers
from tensorferry.ops.indexing import Combine, as_indices
from tensorferry_importers.stablehlo.attributes import Axes, numbers_in, other_axes, require
from tensorferry_importers.stablehlo.broadcasts import stretched
from tensorferry_importers.stablehlo.computations import Computation
from tensorferry_importers.stablehlo.lowerings.shapes import within


class Indexing(NamedTuple):
    """How the axes of a tensor, of its indices and of the windows go together."""

    window_axes: Axes = ()  # of the windows: those that run within one. The others are the batch axes of the indices.
    dropped: Axes = ()  # of the tensor: those on which a window has one entry, and no axis
    indexed: Axes = ()  # of the tensor: the one that each entry of an index is a start on
    vector_axis: Axes = ()  # of the indices: the one that lists the entries of an index. Left out, it is 0.
    batched: Axes = ()  # of the tensor: those that go with an axis of the indices
    batched_with: Axes = ()  # of the indices: those axes

    @staticmethod
    def of(text: str, *names: str) -> Indexing:
        fields = numbers_in(text)
        return Indexing(*(fields.get(name, ()) for name in names))

    def vectors(self, x: Value, indices: Value) -> tuple[Value, list[int]]:
        """The indices with the entries of each on the last axis, and which axes `batched_with` are there."""
        (axis,) = self.vector_axis[-1:] or (0,)
        require(indices.element.is_integer and 0 <= axis <= indices.rank, "indices")
        if indices.element.kind == "uint" and indices.element.bits >= 32:
            indices = core.cast(core.minimum(indices, i32.bounds[1]), to=i32)
        indices = core.unsqueeze(indices, axes=(axis,)) if axis == indices.rank else indices
        other_axes(indices.rank, self.batched_with, [axis])
        other_axes(x.rank, self.indexed, self.batched)
        require(indices.shape[axis] == len(self.indexed) and len(self.batched) == len(self.batched_with), "indices")
        require(len(other_axes(x.rank, self.dropped, self.batched)) == len(self.window_axes), "axes")
        return core.move_axis(as_indices(indices), axis, -1), [each - (each > axis) for each in self.batched_with]

    def start(self, vectors: Value, axis: int, added: int) -> Value:
        """Where each window starts on this axis of the tensor, with `added` more axes of size 1."""
        last = vectors.rank - 1
        start = core.squeeze(core.narrow(vectors, last, list(self.indexed).index(axis), 1), axes=(last,))
        return core.unsqueeze(start, axes=tuple(range(last, last + added)))


def _counting(size: Size, later_axes: int, like: Value) -> Value:
    return core.unsqueeze(core.iota([size], element=like.element), axes=tuple(range(1, later_axes + 1)))


def _flat(coordinates: Sequence[Value], shape: Shape) -> Value:
    position = coordinates[0]
    for along, size in zip(coordinates[1:], shape[1:]):
        position = core.add(core.mul(position, core.size_value(size, along.element)), along)
    return position


def gathered(x: Value, indices: Value, how: Indexing, sizes: Sequence[Size]) -> Value:
    """A window that would be out of range is moved."""
    vectors, shared = how.vectors(x, indices)
    require(len(sizes) == x.rank, "sizes")
    batch = vectors.rank - 1
    batch_order = [*shared, *other_axes(batch, shared)]
    vectors = core.transpose(vectors, order=(*batch_order, batch))
    chosen = [axis for axis in sorted(how.indexed) if sizes[axis] != x.shape[axis]]
    windowed = [axis for axis in chosen if axis not in how.dropped]
    coordinates = []
    for axis in chosen:
        along = within(how.start(vectors, axis, len(windowed)), x.shape[axis] - sizes[axis])
        if axis in windowed and sizes[axis] != 1:
            along = core.add(along, _counting(sizes[axis], len(windowed) - 1 - windowed.index(axis), along))
        coordinates.append(along)
    extents = tuple(x.shape[axis] for axis in chosen)
    positions = _flat(coordinates, extents) if chosen else core.full(vectors.shape[:-1], 0, like=i32)

    whole = other_axes(x.rank, chosen, how.batched)
    x = core.slice_(x, [0] * len(whole), [sizes[axis] for axis in whole], axes=tuple(whole))
    before = [axis for axis in whole if axis < min(chosen, default=0)]
    after, at = whole[len(before) :], len(shared) + len(before)
    x = core.merged(core.transpose(x, order=(*how.batched, *before, *chosen, *after)), at, at + len(chosen))
    picked = core.gather(x, positions, axis=at, batch_dims=len(shared))

    # Where each axis of `picked` belongs in the result. The dropped ones go last, and then away.
    rank = batch + len(how.window_axes)
    batch_places = other_axes(rank, how.window_axes)
    places = dict(zip(other_axes(len(sizes), how.dropped, how.batched), how.window_axes))
    of_batch = [batch_places[axis] for axis in batch_order]
    of_before, of_after = ([places.get(axis, rank) for axis in axes] for axes in (before, windowed + after))
    wanted = [*of_batch[: len(shared)], *of_before, *of_batch[len(shared) :], *of_after]
    picked = core.transpose(picked, order=tuple(sorted(range(picked.rank), key=wanted.__getitem__)))
    return core.squeeze(picked, axes=tuple(range(rank, picked.rank)))


@lowers("stablehlo.gather", "stablehlo.dynamic_gather")
def gather(
    x: Value, indices: Value, sizes: Value | None = None, *, dimension_numbers: str, slice_sizes: Sequence[int] = ()
) -> Value:
    how = Indexing.of(
        dimension_numbers, "offset_dims", "collapsed_slice_dims", "start_index_map", "index_vector_dim",
        "operand_batching_dims", "start_indices_batching_dims",
    )  # fmt: skip
    return gathered(x, indices, how, slice_sizes if sizes is None else core.entries(sizes))


def scattered(
    tensors: Sequence[Value],
    indices: Value,
    updates: Sequence[Value],
    how: Indexing,
    body: Body,
    *,
    unique: bool = False,
    drops_whole_windows: bool = True,
) -> list[Value]:
    """An update that is out of range goes to one more row, which is then cut off.

    Where a window is partly out of range, XLA drops all of it, and LiteRT only those entries.
    """
    x = tensors[0]
    vectors, shared = how.vectors(x, indices)
    batch = vectors.rank - 1
    require(len(other_axes(updates[0].rank, how.window_axes)) == batch, "updates")
    own_axes = dict(zip(other_axes(x.rank, how.dropped, how.batched), how.window_axes))
    sizes = [updates[0].shape[own_axes[axis]] if axis in own_axes else 1 for axis in range(x.rank)]
    whole = [axis for axis in own_axes if axis not in how.indexed and sizes[axis] == x.shape[axis]]
    chosen = other_axes(x.rank, whole)
    windowed = [axis for axis in chosen if axis in own_axes]
    coordinates, in_range = [], []
    for axis in chosen:
        along, size = core.scalar(0, like=vectors), x.shape[axis]
        if axis in how.batched:
            place = shared[list(how.batched).index(axis)]
            along = _counting(size, batch - 1 - place + len(windowed), vectors)
        elif axis in how.indexed:
            along = how.start(vectors, axis, len(windowed))
            if drops_whole_windows:
                along, wanted = within(along, size - sizes[axis]), along
                in_range.append(core.equal(along, wanted))
        if axis in windowed:
            along = core.add(along, _counting(sizes[axis], len(windowed) - 1 - windowed.index(axis), along))
        if axis in how.indexed and not drops_whole_windows:
            along, wanted = within(along, size - 1), along
            in_range.append(core.equal(along, wanted))
        coordinates.append(along)
    extents = tuple(x.shape[axis] for axis in chosen)
    count, positions = product(extents), _flat(coordinates, extents) if chosen else core.scalar(0, like=vectors)
    inside = reduce(core.logical_and, in_range) if in_range else core.const(True)
    spare = int(inside.constant is None or not inside.constant.all())
    if spare:
        positions = core.select(inside, positions, core.size_value(count, positions.element))
    listed = batch + len(windowed)
    positions = core.merged(stretched(positions, (*vectors.shape[:-1], *(sizes[axis] for axis in windowed))), 0, listed)

    order = (*chosen, *whole)
    update_order = (*other_axes(updates[0].rank, how.window_axes), *(own_axes[axis] for axis in windowed + whole))
    turned = [core.transpose(each, order=order) for each in tensors]
    rows = [core.pad_axis(core.merged(each, 0, len(chosen)), 0, 0, spare) for each in turned]
    news = [core.merged(core.transpose(each, order=update_order), 0, listed) for each in updates]
    rows = _updated(rows, positions, news, Computation.combining(body, tensors), unique)
    back = tuple(map(order.index, range(x.rank)))
    return [core.transpose(core.reshape(core.narrow(each, 0, 0, count), turned[0].shape), order=back) for each in rows]


_COMBINES: dict[str | None, Combine] = {
    "add": "add", "mul": "mul", "maximum": "max", "minimum": "min", "logical_or": "max", "logical_and": "min"
}  # fmt: skip


def _updated(rows: list[Value], positions: Value, news: list[Value], combine: Computation, unique: bool) -> list[Value]:
    """Each tensor with row `positions[i]` combined with row i of its updates."""
    if list(combine.results) == combine.arguments[len(rows) :]:
        return [core.scatter(x, positions, new) for x, new in zip(rows, news)]
    if combine.operator in _COMBINES:
        x, new = (core.cast(each, to=i32) if each.element is boolean else each for each in (*rows, *news))
        return [core.cast(core.scatter(x, positions, new, combine=_COMBINES[combine.operator]), to=rows[0].element)]

    def applied(rows: Sequence[Value], positions: Value, news: Sequence[Value]) -> list[Value]:
        results = combine.on_whole(*(core.gather(x, positions, axis=0) for x in rows), *news)
        return [core.scatter(x, positions, result) for x, result in zip(rows, results)]

    def one_update(at: Value, *rows: Value) -> list[Value]:
        position, *own = (core.gather(each, core.reshape(at, [1]), axis=0) for each in (positions, *news))
        return [core.add(at, 1), *applied(rows, position, own)]

    if unique:
        return applied(rows, positions, news)
    count = core.size_value(positions.shape[0], i32)
    return core.while_loop([core.const(0, i32), *rows], lambda at, *rows: core.less(at, count), one_update)[1:]


@lowers("stablehlo.scatter")
def scatter(*operands: Value, scatter_dimension_numbers: str, unique_indices: bool = False) -> list[Value]:
    how = Indexing.of(
        scatter_dimension_numbers, "update_window_dims", "inserted_window_dims", "scatter_dims_to_operand_dims",
        "index_vector_dim", "input_batching_dims", "scatter_indices_batching_dims",
    )  # fmt: skip
    count = len(operands) // 2
    return scattered(operands[:count], operands[count], operands[count + 1 :], how, own_region(), unique=unique_indices)
