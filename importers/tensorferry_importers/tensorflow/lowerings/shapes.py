"""Ops on shapes and layouts that only TensorFlow has."""

from __future__ import annotations

from tensorferry import ops as core
from tensorferry.errors import Invalid
from tensorferry.ir import Value
from tensorferry.ir.sizes import is_static, larger
from tensorferry.ir.types import i32
from tensorferry.lowering.table import lowers
from tensorferry.ops.measuring import entry_count
from tensorferry.ops.operands import zero
from tensorferry.ops.shapes import merged
from tensorferry.rewrite.translator import result_type
from tensorferry_importers.shared.shapes import CONSTANT_AXES, joined_along
from tensorferry_importers.shared.slicing import strided_slice


@lowers("tf.ShapeN", ignores=["out_type"])
def shape_n(*tensors: Value) -> list[Value]:
    return [core.cast(core.shape_of(x), to=result_type().element) for x in tensors]


@lowers("tf.Size", ignores=["out_type"])
def size(x: Value) -> Value:
    return core.size_value(entry_count(x), result_type().element)


@lowers("tf.ConcatV2")
def concat_v2(*operands: Value) -> Value:
    return joined_along(operands[:-1], operands[-1])


@lowers("tf.Concat")
def concat(axis: Value, *parts: Value) -> Value:
    return joined_along(parts, axis)


@lowers("tf.OnesLike")
def ones_like(x: Value) -> Value:
    return core.full(core.shape_of(x), 1, like=x)


@lowers("tf.Empty", ignores=["init"], limits="the result is always zeros")
def empty(shape: Value) -> Value:
    return core.broadcast_to(zero(result_type().element), shape)


@lowers("tf.LinSpace")
def lin_space(start: Value, stop: Value, num: Value) -> Value:
    """The last entry is `stop` itself, unless it is also the first."""
    (count,) = core.entries(num)
    steps, gaps = core.cast(core.iota([count]), to=start.element), core.size_value(larger(count - 1, 1), start.element)
    spaced = core.add(core.mul(steps, core.div(core.sub(stop, start), gaps)), start)
    return core.select(core.equal(steps, gaps), stop, spaced)


@lowers("tf.InvertPermutation")
def invert_permutation(order: Value) -> Value:
    return core.scatter(order, order, core.iota(order.shape, element=order.element), unique=True)


@lowers("tf.Reverse", limits=CONSTANT_AXES)
def reverse(x: Value, flags: Value) -> Value:
    return core.reverse(x, axes=tuple(axis for axis, flag in enumerate(core.integers(flags, "its axes")) if flag))


@lowers("tf.Roll", limits=CONSTANT_AXES)
def roll(x: Value, shifts: Value, axes: Value) -> Value:
    for shift, named in zip(core.entries(shifts), core.integers(axes, "its axes"), strict=True):
        axis = core.axis_of(named, x.rank)
        length = x.shape[axis]
        moved = shift % larger(length, 1)
        if is_static([moved]):
            kept = length - moved
            x = core.concat(core.narrow(x, axis, kept, moved), core.narrow(x, axis, 0, kept), axis=axis)
        else:  # the two pieces would have open sizes
            x = core.narrow(core.concat(x, x, axis=axis), axis, length - moved, length)
    return x


@lowers("tf.TensorStridedSliceUpdate")
def strided_slice_update(x: Value, begin: Value, end: Value, strides: Value, update: Value, **masks: int) -> Value:
    """Slicing the positions of the entries shows where the update goes."""
    flat = merged(x, 0, x.rank)
    masks = {name: mask for name, mask in masks.items() if name.endswith("_mask")}  # not T, Index or the device
    positions = strided_slice(core.reshape(core.iota(flat.shape), x.shape), begin, end, strides, offset=False, **masks)
    update = core.broadcast_to(update, positions.shape)
    positions, update = (merged(each, 0, each.rank) for each in (positions, update))
    return core.reshape(core.scatter(flat, positions, update, unique=True), x.shape)


@lowers("tf.UnravelIndex")
def unravel_index(positions: Value, shape: Value) -> Value:
    coordinates: list[Value] = []
    for size in core.entries(shape)[::-1]:
        divisor = core.size_value(size, positions.element)
        coordinates.insert(0, core.remainder(positions, divisor))
        positions = core.div(positions, divisor)
    return core.stack(coordinates, 0)


def _format_order(source: str, destination: str) -> list[int]:
    if sorted(source) != sorted(destination):
        raise Invalid(f"{source!r} is not an order of the axes of {destination!r}")
    return [source.index(letter) for letter in destination]


@lowers("tf.DataFormatVecPermute")
def data_format_vec_permute(x: Value, *, src_format: str, dst_format: str) -> Value:
    if int(x.shape[0]) < len(src_format):  # then it lists only the spatial axes
        src_format, dst_format = (text.replace("N", "").replace("C", "") for text in (src_format, dst_format))
    return core.gather(x, core.const(_format_order(src_format, dst_format), i32), axis=0)


@lowers("tf.DataFormatDimMap")
def data_format_dim_map(axes: Value, *, src_format: str, dst_format: str) -> Value:
    places = core.const(_format_order(dst_format, src_format), axes.element)
    return core.gather(places, core.floor_mod(axes, len(src_format)), axis=0)
