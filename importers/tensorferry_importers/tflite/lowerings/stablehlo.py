"""The StableHLO builtins that LiteRT has kernels for, and DILATE. Their arithmetic is with the elementwise ops."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import reduce

from tensorferry import ops as core
from tensorferry.errors import Unsupported
from tensorferry.ir import FunctionRef, Shape, Value
from tensorferry.ir.sizes import larger, product
from tensorferry.ir.types import boolean
from tensorferry.lowering.table import lowers
from tensorferry.ops.elementwise import Binary
from tensorferry.ops.indexing import Combine
from tensorferry.ops.shapes import merged
from tensorferry.rewrite.translator import translator


@lowers("tfl.STABLEHLO_AND")
def and_(x: Value, y: Value) -> Value:
    return core.logical_and(x, y) if x.element is boolean else core.bitwise_and(x, y)


@lowers("tfl.STABLEHLO_SHIFT_LEFT")
def shift_left(x: Value, y: Value) -> Value:
    """A shift by the whole width or more leaves nothing."""
    amount = core.clamp(y, low=0, high=y.element.bits - 1)
    return core.select(core.equal(amount, y), core.shift_left(x, amount), core.scalar(0, like=x))


def _spread(x: Value, gaps: Sequence[int], fill: Value) -> Value:
    """Put as many fill values between neighbours as `gaps` says for each axis."""
    for axis, gap in enumerate(gaps):
        if gap:
            zeros = (0,) * (x.rank + 1)
            padded = core.pad(core.unsqueeze(x, axes=(axis + 1,)), zeros, core.replaced(zeros, axis + 1, gap), fill)
            x = core.narrow(merged(padded, axis, axis + 2), axis, 0, larger(x.shape[axis] * (gap + 1) - gap, 0))
    return x


@lowers("tfl.DILATE")
def dilate(x: Value, dilations: Value, fill: Value) -> Value:
    return _spread(x, [step - 1 for step in core.integers(dilations, "its dilations")], core.reshape(fill, ()))


def _padded(x: Value, fill: Value, before: Sequence[int], after: Sequence[int], gaps: Sequence[int]) -> Value:
    """A negative amount cuts entries off."""
    x = _spread(x, gaps, fill)
    counts = [size + first + last for size, first, last in zip(x.shape, before, after, strict=True)]
    x = core.pad(x, [max(first, 0) for first in before], [max(last, 0) for last in after], fill)
    return core.slice_(x, [max(-first, 0) for first in before], counts, axes=tuple(range(x.rank)))


@lowers("tfl.STABLEHLO_PAD")
def pad(
    x: Value,
    fill: Value,
    *,
    edge_padding_low: Sequence[int],
    edge_padding_high: Sequence[int],
    interior_padding: Sequence[int],
) -> Value:
    return _padded(x, core.reshape(fill, ()), edge_padding_low, edge_padding_high, interior_padding)


_COMBINERS = {
    "ADD": core.add, "MUL": core.mul, "MULTIPLY": core.mul, "MAXIMUM": core.maximum, "MINIMUM": core.minimum,
    "LOGICAL_AND": core.logical_and, "LOGICAL_OR": core.logical_or,
}  # fmt: skip
_ONE_OP = "its subgraph must be one sum, product, maximum or minimum"


def _combiner(subgraph: FunctionRef) -> Binary | None:
    """The one op that a subgraph applies to its two arguments. LiteRT looks at nothing else of it either."""
    kinds = [op.kind.removeprefix("STABLEHLO_") for op in translator().module.functions[subgraph.name].body.ops()[:-1]]
    if len(kinds) > 1 or not set(kinds) <= _COMBINERS.keys():
        raise Unsupported(_ONE_OP)
    return _COMBINERS[kinds[0]] if kinds else None


@lowers("tfl.STABLEHLO_REDUCE_WINDOW", limits=_ONE_OP)
def reduce_window(
    x: Value,
    initial: Value,
    *,
    window_dimensions: Sequence[int],
    window_strides: Sequence[int],
    base_dilations: Sequence[int],
    window_dilations: Sequence[int],
    padding: Sequence[int],
    body_subgraph_index: FunctionRef,
) -> Value:
    combine, initial, ones = _combiner(body_subgraph_index), core.reshape(initial, ()), (1,) * x.rank
    if combine is None:
        raise Unsupported(_ONE_OP)
    padding = padding or (0, 0) * x.rank
    x = _padded(x, initial, padding[::2], padding[1::2], [step - 1 for step in base_dilations or ones])
    return _reduced(x, initial, combine, zip(window_dimensions, window_strides or ones, window_dilations or ones))


@lowers("tfl.REDUCE_WINDOW", limits="its window must be a constant")
def plain_reduce_window(x: Value, initial: Value, *window: Value, reduce_function: str) -> Value:
    combine = _COMBINERS[{"ALL": "LOGICAL_AND", "ANY": "LOGICAL_OR"}.get(reduce_function, reduce_function)]
    return _reduced(x, core.reshape(initial, ()), combine, zip(*(core.integers(each, "its window") for each in window)))


def _reduced(x: Value, initial: Value, combine: Binary, window: Iterable[Sequence[int]]) -> Value:
    """The window is a box, so it is reduced one axis after the other."""
    for axis, (cells, stride, gap) in enumerate(window):
        count = larger((x.shape[axis] - (cells - 1) * gap - 1) // stride + 1, 0)
        x = reduce(combine, [core.slice_(x, [at * gap], [count], axes=(axis,), steps=(stride,)) for at in range(cells)])
    return combine(x, initial)


def _coordinates(
    x: Value, indices: Value, vector_axis: int, indexed: Sequence[int], window: Shape, clip: bool
) -> list[Value]:
    """For each axis of `x`, where the entries of all windows lie. They broadcast to [*batch of `indices`, *window]."""
    indices = core.unsqueeze(indices, axes=(vector_axis,)) if vector_axis == indices.rank else indices
    vectors = core.move_axis(indices, vector_axis, -1)
    batch, coordinates = vectors.shape[:-1], []
    for axis, size in enumerate(window):
        along = core.unsqueeze(core.iota([size], element=indices.element), axes=tuple(range(1, x.rank - axis)))
        if axis in indexed:
            start = core.reshape(core.narrow(vectors, len(batch), indexed.index(axis), 1), (*batch, *(1,) * x.rank))
            if clip:
                start = core.minimum(core.maximum(start, 0), core.size_value(x.shape[axis] - size, start.element))
            along = core.add(start, along)
        coordinates.append(along)
    return coordinates


def _flat(coordinates: Sequence[Value], shape: Shape) -> Value:
    position = coordinates[0]
    for along, size in zip(coordinates[1:], shape[1:]):
        position = core.add(core.mul(position, core.size_value(size, along.element)), along)
    return position


def _batch_first(rank: int, window_axes: Sequence[int]) -> tuple[int, ...]:
    return (*(axis for axis in range(rank) if axis not in window_axes), *window_axes)


@lowers("tfl.STABLEHLO_GATHER", ignores=["indices_are_sorted"])
def gather(
    x: Value,
    indices: Value,
    *,
    offset_dims: Sequence[int],
    collapsed_slice_dims: Sequence[int],
    start_index_map: Sequence[int],
    index_vector_dim: int,
    slice_sizes: Sequence[int],
) -> Value:
    """A window that would be out of range is moved."""
    coordinates = _coordinates(x, indices, index_vector_dim, start_index_map, tuple(slice_sizes), clip=True)
    windows = core.gather(merged(x, 0, x.rank), _flat(coordinates, x.shape), axis=0)
    windows = core.squeeze(windows, axes=tuple(windows.rank - x.rank + axis for axis in collapsed_slice_dims))
    return core.transpose(windows, order=tuple(map(_batch_first(windows.rank, offset_dims).index, range(windows.rank))))


@lowers("tfl.STABLEHLO_SCATTER", ignores=["indices_are_sorted", "unique_indices"], limits=_ONE_OP)
def scatter(
    x: Value,
    indices: Value,
    updates: Value,
    *,
    update_window_dims: Sequence[int],
    inserted_window_dims: Sequence[int],
    scatter_dims_to_operand_dims: Sequence[int],
    index_vector_dim: int,
    update_computation_subgraph_index: FunctionRef,
) -> Value:
    """An update that is out of range goes to one more entry, which is then dropped."""
    modes: dict[Binary | None, Combine] = {
        None: "replace", core.add: "add", core.mul: "mul", core.maximum: "max", core.minimum: "min"
    }  # fmt: skip
    batch_rank = updates.rank - len(update_window_dims)
    updates = core.transpose(updates, order=_batch_first(updates.rank, update_window_dims))
    updates = core.unsqueeze(updates, axes=tuple(batch_rank + axis for axis in inserted_window_dims))
    window = updates.shape[batch_rank:]
    coordinates = _coordinates(x, indices, index_vector_dim, scatter_dims_to_operand_dims, window, clip=False)
    last = [core.size_value(size - 1, indices.element) for size in x.shape]
    clipped = [core.minimum(core.maximum(along, 0), end) for along, end in zip(coordinates, last)]
    inside = reduce(core.logical_and, map(core.equal, clipped, coordinates))
    count = product(x.shape)
    positions = core.select(inside, _flat(clipped, x.shape), core.size_value(count, indices.element))
    positions, updates, flat = (merged(each, 0, each.rank) for each in (positions, updates, x))
    combine = modes[_combiner(update_computation_subgraph_index)]
    scattered = core.scatter(core.pad_axis(flat, 0, 0, 1), positions, updates, combine=combine)
    return core.reshape(core.narrow(scattered, 0, 0, count), x.shape)
