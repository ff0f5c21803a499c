"""Ops that measure, reshape, join, split and make tensors."""

from __future__ import annotations

from collections.abc import Sequence

from tensorferry import ops as core
from tensorferry.errors import Invalid
from tensorferry.ir import Shape, Size, Value
from tensorferry.ir.sizes import ceil_div, is_static, larger, product, total
from tensorferry.ir.types import i32, i64
from tensorferry.lowering.table import lowers
from tensorferry.ops.measuring import entry_count
from tensorferry.ops.open_ranks import squeeze_where
from tensorferry.ops.operands import common_element, is_read_from_data, zero
from tensorferry.ops.slicing import if_negative
from tensorferry.rewrite.translator import result_type
from tensorferry_importers.shared._axes import all_along, along, named, over
from tensorferry_importers.shared._row_writes import with_row_written

CONSTANT_AXES = "its axes must be constants"


@lowers("tf.Shape", "tfl.SHAPE", ignores=["out_type"])
def shape(x: Value) -> Value:
    return core.cast(core.shape_of(x), to=result_type().element)


@lowers("tf.Rank", "tfl.RANK")
def rank(x: Value) -> Value:
    return core.size_value(core.shape_of(x).shape[0], i32)


def _resolved(x: Value, sizes: Shape) -> Shape:
    """The sizes of a reshape. One that is read from data may be -1, so it is replaced by the size that -1 means."""
    unsure = [axis for axis, size in enumerate(sizes) if is_read_from_data(size)]
    if -1 in sizes or not unsure:
        return sizes
    if len(unsure) == 1 and is_static(rest := core.replaced(sizes, unsure[0])) and 0 not in rest:
        return core.replaced(sizes, unsure[0], -1)
    count = product(sizes)
    missing = entry_count(x) // larger(-count, 1)
    return tuple(larger(size, -size * missing) if axis in unsure else size for axis, size in enumerate(sizes))


@lowers("tf.Reshape")
def reshape(x: Value, sizes: Value) -> Value:
    if not sizes.type.is_static:
        return core.reshape(x, sizes)
    listed = core.entries(sizes)
    resolved = _resolved(x, listed)
    return core.reshape(x, sizes if resolved == listed and sizes.rank == 1 else resolved)


@lowers("tfl.RESHAPE")
def lite_reshape(x: Value, sizes: Value | None = None, *, new_shape: Sequence[int] | None = None) -> Value:
    """Old files have the shape only as an option, where [0] means a scalar."""
    if sizes is not None and sizes.rank == 1 and sizes.element is i32:
        return reshape(x, sizes)
    listed = tuple(new_shape or ())
    return core.reshape(x, () if listed == (0,) else listed)


@lowers("tf.Squeeze", "tfl.SQUEEZE", limits="with no axes named, an open size leaves the rank of its result open")
def squeeze(x: Value, *, squeeze_dims: Sequence[int] | None) -> Value:
    if squeeze_dims and x.type.shape is not None:
        return core.squeeze(x, axes=core.axes_of(squeeze_dims, x.rank))
    if squeeze_dims:
        return squeeze_where(x, named(core.const(squeeze_dims, i32), core.shape_of(x).shape[0]))
    if x.type.shape is not None:
        x = core.reshape(x, [size for size in x.shape if size != 1])
    return squeeze_where(x, core.equal(core.shape_of(x), 1))


@lowers("tf.ExpandDims", "tfl.EXPAND_DIMS")
def expand_dims(x: Value, axis: Value) -> Value:
    return along(axis, x.rank + 1, lambda at: core.unsqueeze(x, axes=(at,)))


@lowers("tf.Transpose", "tfl.TRANSPOSE", limits=CONSTANT_AXES)
def transpose(x: Value, order: Value) -> Value:
    axes = core.integers(order, "its order of axes")
    return core.transpose(x, order=tuple(core.axis_of(axis, len(axes)) for axis in axes))


def _ranked(parts: Sequence[Value]) -> list[Value]:
    """Tensors that must have one rank, which only some of them may be known to have."""
    known = next((part for part in parts if part.type.shape is not None), parts[0])
    return [core.with_rank(part, known.rank) for part in parts]


def joined(parts: Sequence[Value], axis: int) -> Value:
    parts = _ranked(parts)
    return core.concat(*parts, axis=core.axis_of(axis, parts[0].rank))


def joined_along(parts: Sequence[Value], axis: Value) -> Value:
    ranked = _ranked(parts)
    return along(axis, ranked[0].rank, lambda at: core.concat(*ranked, axis=at))


@lowers("tfl.CONCATENATION")
def concatenation(*parts: Value, axis: int) -> Value:
    return with_row_written(parts) or joined(parts, axis)


@lowers("tf.Pack", "tfl.PACK")
def pack(*parts: Value, axis: int) -> Value:
    ranked = _ranked(parts)
    return core.stack(ranked, core.axis_of(axis, ranked[0].rank + 1))


@lowers("tf.Unpack", "tfl.UNPACK")
def unpack(x: Value, *, num: int, axis: int) -> list[Value]:
    axis = core.axis_of(axis, x.rank)
    return [core.squeeze(piece, axes=(axis,)) for piece in _pieces(x, axis, (1,) * num)]


def _pieces(x: Value, axis: int, sizes: Sequence[Size]) -> list[Value]:
    if sizes and is_static(sizes):
        return core.split(x, axis=axis, sizes=tuple(map(int, sizes)))
    pieces = []
    start: Size = 0
    for size in sizes:
        pieces.append(core.narrow(x, axis, start, size))
        start += size
    return pieces


@lowers("tf.Split", "tfl.SPLIT")
def split(axis: Value, x: Value, *, num_split: int = 0, num_splits: int = 0) -> list[Value]:
    count = num_split or num_splits
    return all_along(axis, x.rank, lambda at: _pieces(x, at, (x.shape[at] // count,) * count))


@lowers("tf.SplitV", "tfl.SPLIT_V")
def split_v(x: Value, sizes: Value, axis: Value) -> list[Value]:
    """One size may be -1, which then takes what is left."""
    listed = core.entries(sizes)

    def pieces(at: int) -> list[Value]:
        left = x.shape[at] - total(listed)
        if -1 in listed:
            return _pieces(x, at, [left - 1 if size == -1 else size for size in listed])
        return _pieces(x, at, [size + if_negative(size, left) for size in listed])

    return all_along(axis, x.rank, pieces)


@lowers("tf.Tile", "tfl.TILE")
def tile(x: Value, multiples: Value) -> Value:
    return core.tile(core.with_rank(x, len(core.entries(multiples))), multiples)


lowers("tf.BroadcastTo", "tfl.BROADCAST_TO")(core.broadcast_to)


@lowers("tf.BroadcastArgs", "tfl.BROADCAST_ARGS")
def broadcast_args(first: Value, second: Value) -> Value:
    count = max(int(first.shape[0]), int(second.shape[0]))
    first, second = (core.pad_axis(sizes, 0, count - sizes.shape[0], 0, fill=1) for sizes in (first, second))
    return core.select(core.equal(first, 1), second, first)


@lowers("tf.Fill", "tfl.FILL")
def fill(sizes: Value, value: Value) -> Value:
    return core.broadcast_to(core.reshape(value, ()), sizes if sizes.rank == 1 else core.entries(sizes))


@lowers("tf.ZerosLike", "tfl.ZEROS_LIKE")
def zeros_like(x: Value) -> Value:
    return core.broadcast_to(zero(x.element), core.shape_of(x))


def _range_length(start: Value, limit: Value, delta: Value) -> Size:
    common_element([start, limit, delta])
    if delta.constant is not None and not delta.constant:
        raise Invalid("its delta is 0")
    if start.element.is_integer and delta.constant is not None:
        (first,), (end,), step = core.entries(start), core.entries(limit), core.integer(delta)
        return ceil_div(end - first if step > 0 else first - end, abs(step))
    size = limit.defined_by(core.cast.name)
    if size and size.operands[0].partial is not None and start.constant == 0 and delta.constant == 1:
        if limit.element.bits >= 32:  # float32 holds every size up to 16 million
            return core.entries(size.operands[0])[0]
    span = core.sub(limit, start)
    if start.element.is_integer:
        return -core.entries(core.floor_div(core.neg(span), delta))[0]
    return core.entries(core.cast(core.ceil(core.abs_(core.div(span, delta))), to=i64))[0]


@lowers("tf.Range", "tfl.RANGE")
def range_(start: Value, limit: Value, delta: Value) -> Value:
    start, limit, delta = (core.reshape(operand, ()) for operand in (start, limit, delta))
    counting = start.element if start.element is i64 else i32
    steps = core.cast(core.iota([_range_length(start, limit, delta)], element=counting), to=start.element)
    steps = steps if delta.constant == 1 else core.mul(steps, delta)
    return steps if start.constant == 0 else core.add(steps, start)


@lowers("tf.ReverseV2", "tfl.REVERSE_V2")
def reverse(x: Value, axes: Value) -> Value:
    return over(x, axes, lambda x, some: core.reverse(x, axes=some))
