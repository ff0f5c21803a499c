"""Slices and padding."""

from __future__ import annotations

from tensorferry import ops as core
from tensorferry.errors import Invalid
from tensorferry.ir import Shape, Size, Value
from tensorferry.ir.sizes import larger, product, smaller
from tensorferry.ir.types import i32
from tensorferry.lowering.table import lowers
from tensorferry.ops.operands import zero
from tensorferry.ops.shapes import merged
from tensorferry.ops.slicing import Cut, if_negative, position, python_slice


@lowers("tf.Slice", "tfl.SLICE")
def slice_(x: Value, begin: Value, size: Value) -> Value:
    """A size of -1 means the rest of the axis."""
    starts = core.entries(begin)
    x = core.with_rank(x, len(starts))
    axes = zip(x.shape, starts, core.entries(size), strict=True)
    counts = [count + if_negative(count, length - start + 1) for length, start, count in axes]
    return core.slice_(x, starts, counts, axes=tuple(range(x.rank)))


@lowers("tf.StridedSlice")
def strided_slice(
    x: Value,
    begin: core.Sizes,
    end: core.Sizes,
    strides: Value,
    *,
    begin_mask: int,
    end_mask: int,
    ellipsis_mask: int,
    new_axis_mask: int,
    shrink_axis_mask: int,
    offset: bool = False,
) -> Value:
    """Each entry of the operands is one item of a Python subscript, and the masks say which kind.

    Only LiteRT has `offset`. With it, `end` counts from the start, after that has been brought into range.
    """
    items = list(zip(core.entries(begin), core.entries(end), core.entries(strides), strict=True))
    named_axes = sum(not (ellipsis_mask | new_axis_mask) >> item & 1 for item in range(len(items)))
    if named_axes > x.rank or ellipsis_mask.bit_count() > 1:
        raise Invalid(f"its indices do not fit {x.type!r}")
    cuts: list[Cut] = []
    picked: dict[int, Size] = {}
    added: list[int] = []
    axis = 0
    for item, (start, stop, step) in enumerate(items):
        if ellipsis_mask >> item & 1:
            axis += x.rank - named_axes
            continue
        if new_axis_mask >> item & 1:
            added.append(axis - len(picked) + len(added))
            continue
        if step == 0:
            raise Invalid("one of its strides is 0")
        if shrink_axis_mask >> item & 1:
            picked[axis] = position(start, x.shape[axis])
        else:
            if offset:
                size, back = x.shape[axis], if_negative(step, 1)
                stop += smaller(larger(start + if_negative(start, size), -back), size - back)
            cuts.append((axis, None if begin_mask >> item & 1 else start, None if end_mask >> item & 1 else stop, step))
        axis += 1
    x = core.slice_(x, list(picked.values()), [1] * len(picked), axes=tuple(picked))
    return core.unsqueeze(core.squeeze(python_slice(x, cuts), axes=tuple(picked)), axes=tuple(added))


@lowers("tfl.STRIDED_SLICE")
def lite_strided_slice(x: Value, begin: Value, end: Value, strides: Value, *, offset: bool, **masks: int) -> Value:
    """Unlike TensorFlow, LiteRT applies the begin mask to a single index too."""
    items = enumerate(zip(core.entries(begin), core.entries(strides), strict=True))
    starts = [if_negative(step, -1) if masks["begin_mask"] >> item & 1 else start for item, (start, step) in items]
    return strided_slice(x, starts, end, strides, offset=offset, **masks)


@lowers("tf.XlaDynamicSlice")
def dynamic_slice(x: Value, start: core.Sizes, sizes: core.Sizes) -> Value:
    """A start that would put the slice out of range is moved."""
    counts = core.entries(sizes)
    rooms = [size - count for size, count in zip(x.shape, counts)]
    starts = [room and smaller(larger(at, 0), room) for at, room in zip(core.entries(start), rooms)]
    return core.slice_(x, starts, counts, axes=tuple(range(x.rank)))


@lowers("tf.XlaDynamicUpdateSlice", "tfl.DYNAMIC_UPDATE_SLICE")
def dynamic_update_slice(x: Value, update: Value, start: core.Sizes) -> Value:
    """A start that would put the update out of range is moved.

    The rows that are scattered are as long as they can be: the last axes, which the update covers whole, stay together.
    """
    depth = max((axis + 1 for axis in range(x.rank) if update.shape[axis] != x.shape[axis]), default=0)
    if not depth:
        return update
    positions = core.const([0], i32)
    for axis, wanted in enumerate(core.entries(start)[:depth]):
        room = x.shape[axis] - update.shape[axis]
        along = core.add(
            core.iota([update.shape[axis]]), core.size_value(room and smaller(larger(wanted, 0), room), i32)
        )
        outer = core.unsqueeze(core.mul(positions, core.size_value(x.shape[axis], i32)), axes=(1,))
        positions = core.reshape(core.add(outer, along), [product(update.shape[: axis + 1])])
    rows, updates = merged(x, 0, depth), merged(update, 0, depth)
    return core.reshape(core.scatter(rows, positions, updates, unique=True), x.shape)


def paired(amounts: Value) -> tuple[Shape, Shape]:
    """The two columns of an operand that has a row for each axis: before the data, and after it."""
    listed = core.entries(amounts)
    return listed[0::2], listed[1::2]


@lowers("tf.Pad", "tf.PadV2", "tfl.PAD", "tfl.PADV2")
def pad(x: Value, amounts: Value, fill: Value | None = None) -> Value:
    before, after = paired(amounts)
    fill = zero(x.element) if fill is None else core.reshape(fill, ())
    return core.pad(core.with_rank(x, len(before)), before, after, fill)


@lowers("tf.MirrorPad", "tfl.MIRROR_PAD")
def mirror_pad(x: Value, amounts: Value, *, mode: str) -> Value:
    before, after = paired(amounts)
    return core.mirror_pad(core.with_rank(x, len(before)), before, after, repeat_edge=mode == "SYMMETRIC")
