"""Ops that only move entries. Each has a twin, named dynamic, that takes its sizes from operands."""

from __future__ import annotations

from collections.abc import Sequence

from tensorferry import ops as core
from tensorferry.ir import Array, Size, Symbol, TensorType, Value
from tensorferry.ir.sizes import ceil_div, larger
from tensorferry.ir.types import i32, i64
from tensorferry.lowering.table import lowers
from tensorferry.rewrite.constraints import splat_of
from tensorferry.rewrite.translator import result_type
from tensorferry_importers.shared import slicing
from tensorferry_importers.stablehlo.attributes import Amounts, Axes, other_axes, require, steps
from tensorferry_importers.stablehlo.broadcasts import stretched, unstretched

_POSITIONS = (TensorType(i32, ()), TensorType(i64, ()))


def _declared_shape() -> tuple[int, ...]:
    shape = result_type().shape
    require(shape is not None, "result's type")
    return tuple(map(int, shape or ()))


@lowers("stablehlo.constant")
def constant(*, value: Array) -> Value:
    return core.const(value, result_type().element)


@lowers("stablehlo.get_dimension_size")
def get_dimension_size(x: Value, *, dimension: int) -> Value:
    return core.size_value(x.shape[dimension], i32)


@lowers("stablehlo.dynamic_iota")
def dynamic_iota(shape: core.Sizes, *, iota_dimension: int) -> Value:
    sizes, element = core.entries(shape), result_type().element
    units = other_axes(len(sizes), [iota_dimension])
    line = core.cast(core.iota([sizes[iota_dimension]]), to=element)
    return stretched(core.unsqueeze(line, axes=tuple(units)), sizes)


@lowers("stablehlo.iota", "tfl.STABLEHLO_IOTA")
def iota(*, iota_dimension: int) -> Value:
    return dynamic_iota(_declared_shape(), iota_dimension=iota_dimension)


@lowers("stablehlo.dynamic_broadcast_in_dim")
def dynamic_broadcast_in_dim(x: Value, shape: core.Sizes, *, broadcast_dimensions: Axes) -> Value:
    """`broadcast_dimensions` has the axis of the result that each axis of `x` becomes."""
    sizes = core.entries(shape)
    require(len(broadcast_dimensions) == x.rank, "axes")
    added = other_axes(len(sizes), broadcast_dimensions)
    if x.rank:
        x = core.transpose(unstretched(x), order=tuple(sorted(range(x.rank), key=broadcast_dimensions.__getitem__)))
        x = core.unsqueeze(x, axes=tuple(added))
    return stretched(x, sizes)


@lowers("stablehlo.broadcast_in_dim", "tfl.STABLEHLO_BROADCAST_IN_DIM")
def broadcast_in_dim(x: Value, *, broadcast_dimensions: Axes) -> Value:
    return dynamic_broadcast_in_dim(x, _declared_shape(), broadcast_dimensions=broadcast_dimensions)


@lowers("stablehlo.broadcast")
def broadcast(x: Value, *, broadcast_sizes: Sequence[int]) -> Value:
    return stretched(x, (*broadcast_sizes, *x.shape))


@lowers("stablehlo.dynamic_reshape")
def dynamic_reshape(x: Value, shape: Value) -> Value:
    sizes, added = core.entries(shape), x.defined_by(core.unsqueeze.name)
    return core.reshape(added.operands[0] if added else x, sizes)


@lowers("stablehlo.reshape", "tfl.STABLEHLO_RESHAPE")
def reshape(x: Value) -> Value:
    return core.reshape(x, _declared_shape())


@lowers("stablehlo.transpose", "tfl.STABLEHLO_TRANSPOSE")
def transpose(x: Value, *, permutation: Axes) -> Value:
    return core.transpose(x, order=tuple(permutation))


@lowers("stablehlo.reverse")
def reverse(x: Value, *, dimensions: Axes) -> Value:
    return core.reverse(x, axes=tuple(sorted(dimensions)))


@lowers("stablehlo.concatenate", "tfl.STABLEHLO_CONCATENATE")
def concatenate(*parts: Value, dimension: int) -> Value:
    return core.concat(*parts, axis=core.axis_of(dimension, parts[0].rank))


@lowers("stablehlo.slice", "tfl.STABLEHLO_SLICE")
def slice_(x: Value, *, start_indices: Sequence[Size], limit_indices: Sequence[Size], strides: Sequence[int]) -> Value:
    require(x.rank == len(start_indices) == len(limit_indices), "bounds")
    strides = steps(strides, x.rank)
    counts = [ceil_div(limit - start, step) for start, limit, step in zip(start_indices, limit_indices, strides)]
    return core.slice_(x, start_indices, counts, axes=tuple(range(x.rank)), steps=strides)


def _clamped_start(starts: Value, x: Value) -> list[Value] | None:
    """The starts before clamping, if JAX has clamped them to read one row. It does that when sizes are open."""
    top = starts.defined_by(core.minimum.name)
    floor = top.operands[0].defined_by(core.maximum.name) if top else None
    listed = floor.operands[0].defined_by(core.concat.name) if floor and splat_of(floor.operands[1]) == 0 else None
    if top is None or listed is None or core.entries(top.operands[1])[0] != x.shape[0] - 1:
        return None
    return [core.reshape(each, ()) for each in listed.operands] if len(listed.operands) == x.rank else None


@lowers("stablehlo.real_dynamic_slice", limits="its strides must be constants")
def real_dynamic_slice(x: Value, starts: Value, limits: Value, strides: Value) -> Value:
    """A size that the result's type states is taken from there, since the bounds may not show it."""
    first, gaps = core.entries(starts), core.integers(strides, "its strides")
    rows = zip(first, core.entries(limits), gaps, result_type().shape or ())
    ends = [end if isinstance(size, Symbol) else start + size * step for start, end, step, size in rows]
    sizes = [end - start for start, end in zip(first, ends)]
    if set(gaps) == {1} and (moved := _clamped_start(starts, x)) and (position := _row(x, sizes, moved)) is not None:
        return core.unsqueeze(core.gather(x, position, axis=0), axes=(0,))
    return slice_(x, start_indices=first, limit_indices=ends, strides=gaps)


def _starts(x: Value, starts: Sequence[Value]) -> list[Size]:
    listed = [entry for start in starts for entry in core.entries(start)]
    require(len(listed) == x.rank, "starts")
    return listed


def within(start: Value, last: Size) -> Value:
    """A start that would put a window out of range is moved."""
    if isinstance(last, Symbol):
        return core.minimum(core.maximum(start, 0), core.size_value(last, start.element))
    return core.clamp(start, low=0, high=last)


def _row(x: Value, sizes: Sequence[Size], starts: Sequence[Value]) -> Value | None:
    """The position of a window that is one whole row, as each step of a scan reads and writes one."""
    is_row = x.rank and x.shape[0] not in (0, 1) and tuple(sizes) == (1, *x.shape[1:]) and len(starts) == x.rank
    return within(starts[0], x.shape[0] - 1) if is_row and starts[0].type in _POSITIONS else None


@lowers("stablehlo.dynamic_slice", "tfl.STABLEHLO_DYNAMIC_SLICE")
def dynamic_slice(x: Value, *starts: Value, slice_sizes: Sequence[int]) -> Value:
    require(len(slice_sizes) == x.rank, "sizes")
    if (position := _row(x, slice_sizes, starts)) is not None:
        return core.unsqueeze(core.gather(x, position, axis=0), axes=(0,))
    return slicing.dynamic_slice(x, _starts(x, starts), slice_sizes)


@lowers("stablehlo.dynamic_update_slice", "tfl.STABLEHLO_DYNAMIC_UPDATE_SLICE")
def dynamic_update_slice(x: Value, update: Value, *starts: Value) -> Value:
    require(update.rank == x.rank, "update")
    if (position := _row(x, update.shape, starts)) is not None:
        return core.scatter(x, core.reshape(position, [1]), update, unique=True)
    return slicing.dynamic_update_slice(x, update, _starts(x, starts))


def spread(x: Value, fill: Value, distances: Sequence[int]) -> Value:
    """Move neighbours as far apart as `distances` says for each axis, with `fill` between them."""
    for axis, distance in enumerate(steps(distances, x.rank)):
        if distance > 1:
            zeros, size = (0,) * (x.rank + 1), x.shape[axis]
            wide = core.pad(
                core.unsqueeze(x, axes=(axis + 1,)), zeros, core.replaced(zeros, axis + 1, distance - 1), fill
            )
            x = core.narrow(core.merged(wide, axis, axis + 2), axis, 0, larger((size - 1) * distance + 1, 0))
    return x


def padded(x: Value, fill: Value, amounts: Amounts) -> Value:
    """A negative amount cuts entries off."""
    require(len(amounts) == x.rank, "padding")
    counts = [first + size + last for size, (first, last) in zip(x.shape, amounts)]
    before, after = ([larger(pair[side], 0) for pair in amounts] for side in (0, 1))
    x = core.pad(x, before, after, fill)
    return core.slice_(x, [larger(-first, 0) for first, _ in amounts], counts, axes=tuple(range(x.rank)))


@lowers("stablehlo.pad", "tfl.STABLEHLO_PAD")
def pad(
    x: Value,
    fill: Value,
    *,
    edge_padding_low: Sequence[Size],
    edge_padding_high: Sequence[Size],
    interior_padding: Sequence[int],
) -> Value:
    fill = core.reshape(fill, ())
    x = spread(x, fill, [gap + 1 for gap in interior_padding])
    return padded(x, fill, list(zip(edge_padding_low, edge_padding_high)))


@lowers("stablehlo.dynamic_pad", "tf.XlaPad", limits="the padding between entries must be a constant")
def dynamic_pad(x: Value, fill: Value, before: Value, after: Value, between: Value) -> Value:
    gaps = core.integers(between, "the padding between its entries")
    return pad(
        x, fill, edge_padding_low=core.entries(before), edge_padding_high=core.entries(after), interior_padding=gaps
    )
