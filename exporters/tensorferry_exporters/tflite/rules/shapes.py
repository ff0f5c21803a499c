"""Ops that move entries."""

from __future__ import annotations

from tensorferry import ops as core
from tensorferry.ir import Op, Size, Value
from tensorferry.ir.types import f32, i32, i64
from tensorferry.ops.slicing import END
from tensorferry.rewrite.translator import result_type, source_op
from tensorferry_exporters.shared.expansions import same_op
from tensorferry_exporters.tflite.rules.ranks import MOST_AXES
from tensorferry_exporters.tflite.table import (
    as_scalar,
    cast,
    cast_nodes,
    emits,
    has_kernel,
    keeps_whole_layers,
    measured,
    node,
    nodes,
    numbers,
    sizes_of,
    via_core,
)

_MOST_JOINED = 5


@emits(core.assume_shape)
def assume_shape(x: Value) -> Value:
    return node("RESHAPE", x, sizes_of(x)) if x.type.shape is None else x


@emits(core.shape_of)
def shape_of(x: Value) -> Value:
    """Delegates know only 32-bit sizes. A later pass takes the casts away."""
    return cast(sizes_of(x), i64)


def _listed(sizes: Value) -> Value:
    """The second operand of the op being translated, as an int32 vector."""
    is_vector = len(sizes.type.shape or ()) == 1
    return cast(sizes if is_vector else via_core(lambda x, own: core.reshape(own, [-1])), i32)


@emits(core.reshape)
def reshape(x: Value, sizes: Value) -> Value:
    return node("RESHAPE", x, _listed(sizes))


@emits(core.broadcast_to)
def broadcast_to(x: Value, sizes: Value) -> Value:
    return node("FILL", _listed(sizes), x) if x.type.shape == () else node("BROADCAST_TO", x, _listed(sizes))


@emits(core.tile)
def tile(x: Value, multiples: Value) -> Value:
    return node("TILE", x, _listed(multiples))


def _has_open_sizes(op: Op) -> bool:
    """With one open size or none, a reshape has a constant shape, and that is what delegates know best."""
    return (op.result.type.known_sizes or ()).count(None) > 1


@emits(core.squeeze, where=[_has_open_sizes])
def squeeze(x: Value, *, axes: tuple[int, ...]) -> Value:
    return node("SQUEEZE", x, squeeze_dims=axes)


@emits(core.unsqueeze, where=[_has_open_sizes, lambda op: len(op.attrs["axes"]) > 1], expands=True)
def unsqueeze_each(x: Value, *, axes: tuple[int, ...]) -> Value:
    for axis in sorted(axes):
        x = core.unsqueeze(x, axes=(axis,))
    return x


@emits(core.unsqueeze, where=[_has_open_sizes])
def unsqueeze(x: Value, *, axes: tuple[int, ...]) -> Value:
    return node("EXPAND_DIMS", x, numbers(axes[0]))


def _moves_nothing(op: Op) -> bool:
    shape = op.operands[0].type.shape
    long = [axis for axis in op.attrs["order"] if shape and shape[axis] != 1]
    return shape is not None and long == sorted(long) and not _has_open_sizes(op)


@emits(core.transpose, where=[_moves_nothing], expands=True)
def transpose_of_ones(x: Value) -> Value:
    return core.reshape(x, result_type().shape or ())


@emits(core.transpose)
def transpose(x: Value, *, order: tuple[int, ...]) -> Value:
    return node("TRANSPOSE", x, numbers(order))


def _joins_many_images(op: Op) -> bool:
    return (
        keeps_whole_layers(op)
        and op.result.element is f32
        and op.result.rank == 4
        and _MOST_JOINED < len(op.operands) < 2 * _MOST_JOINED
    )


@emits(core.concat, where=[_joins_many_images], expands=True)
def concat_in_two(*parts: Value, axis: int) -> Value:
    """The default delegate joins at most five tensors. A longer list would split the delegated graph in two."""
    return core.concat(core.concat(*parts[: -_MOST_JOINED + 1], axis=axis), *parts[-_MOST_JOINED + 1 :], axis=axis)


@emits(core.concat)
def concat(*parts: Value, axis: int) -> Value:
    return node("CONCATENATION", *parts, axis=axis)


@emits(core.split, where=[has_kernel("SPLIT"), lambda op: op.result.rank <= MOST_AXES and 0 not in op.attrs["sizes"]])
def split(x: Value, *, axis: int, sizes: tuple[int, ...]) -> list[Value]:
    if len(set(sizes)) == 1:
        return nodes("SPLIT", numbers(axis), x, num_splits=len(sizes))
    return nodes("SPLIT_V", x, numbers(sizes), numbers(axis), num_splits=len(sizes))


def _on_axes(rank: int, axes: tuple[int, ...], entries: tuple[Size, ...], elsewhere: int) -> Value:
    own = dict(zip(axes, entries))
    return measured([own.get(axis, elsewhere) for axis in range(rank)])


def _strided(x: Value, axes: tuple[int, ...], *parts: tuple[Size, ...]) -> Value:
    starts, stops, steps = (_on_axes(x.rank, axes, part, elsewhere) for part, elsewhere in zip(parts, (0, 0, 1)))
    whole = sum(1 << axis for axis in range(x.rank) if axis not in axes)
    to_end = sum(1 << axis for axis, stop in zip(axes, parts[1]) if stop == END)
    return node("STRIDED_SLICE", x, starts, stops, steps, begin_mask=whole, end_mask=whole | to_end)


@emits(core.slice_)
def slice_(x: Value, *_: Value, axes: tuple[int, ...], steps: tuple[int, ...]) -> Value:
    starts, counts = map(core.entries, source_op().operands[1:])
    if steps or source_op().result.partial is not None:  # LiteRT works only this kind out while it prepares a model
        steps = steps or (1,) * len(axes)
        stops = tuple(start + count * step for start, count, step in zip(starts, counts, steps))
        return _strided(x, axes, starts, stops, steps)
    sizes = [size if isinstance(size, int) else -1 for size in x.shape]
    own = dict(zip(axes, counts))
    return node("SLICE", x, _on_axes(x.rank, axes, starts, 0), measured([own.get(*each) for each in enumerate(sizes)]))


@emits("core.clipped_slice", where=[lambda op: op.result.rank <= MOST_AXES])
def clipped_slice(
    x: Value, *, axes: tuple[int, ...], starts: tuple[int, ...], stops: tuple[int, ...], steps: tuple[int, ...]
) -> Value:
    return _strided(x, axes, *(tuple(max(min(each, END), -END) for each in part) for part in (starts, stops, steps)))


@emits(core.reverse, where=[lambda op: len(op.attrs["axes"]) > 1], expands=True)
def reverse_each(x: Value, *, axes: tuple[int, ...]) -> Value:
    """The kernel of most releases takes one axis."""
    for axis in axes:
        x = same_op(x, axes=(axis,))
    return x


@emits(core.reverse)
def reverse(x: Value, *, axes: tuple[int, ...]) -> Value:
    return node("REVERSE_V2", x, numbers(axes))


def _paddings() -> Value:
    def pairs(x: Value, before: Value, after: Value, *fill: Value) -> Value:
        return core.stack([core.cast(core.reshape(each, [-1]), to=i32) for each in (before, after)], 1)

    return via_core(pairs)


@emits(core.pad)
def pad(x: Value, before: Value, after: Value, fill: Value) -> Value:
    if fill.constant is not None and not any(fill.constant.tobytes()):
        return node("PAD", x, _paddings())
    return node("PADV2", x, _paddings(), fill)


@emits(core.mirror_pad, where=[has_kernel("MIRROR_PAD"), lambda op: op.result.rank <= MOST_AXES])
def mirror_pad(x: Value, before: Value, after: Value, *, repeat_edge: bool) -> Value:
    return node("MIRROR_PAD", x, _paddings(), mode="SYMMETRIC" if repeat_edge else "REFLECT")


@emits("core.space_to_depth", "core.depth_to_space", where=[has_kernel("SPACE_TO_DEPTH")])
def blocks(x: Value, *, block: int) -> Value:
    return node(source_op().kind.upper(), x, block_size=block)


@emits(core.iota)
def iota(count: Value) -> Value:
    return cast_nodes("RANGE", [numbers(0), as_scalar(0), numbers(1)], [i32])[0]
