"""Ops that move entries."""

from __future__ import annotations

from tensorferry import ops as core
from tensorferry.ir import Element, Value
from tensorferry.ir.types import i32, i64
from tensorferry.rewrite.builders import scalar_constant, tf_constant, tf_op, vector_constant
from tensorferry.rewrite.translator import result_type, source_op
from tensorferry_exporters.tensorflow.table import cast, emits, node, numbers, transposed

_SCATTERS = {"replace": "Update", "add": "Add", "min": "Min", "max": "Max"}


@emits(core.assume_shape)
def assume_shape(x: Value) -> Value:
    return x


@emits(core.shape_of)
def shape_of(x: Value) -> Value:
    return node("Shape", x, out_type=i64)


@emits(core.reshape, core.broadcast_to, core.tile)
def by_sizes(x: Value, sizes: Value) -> Value:
    return node(source_op().kind.title().replace("_", ""), x, sizes)


@emits(core.squeeze)
def squeeze(x: Value, *, axes: tuple[int, ...]) -> Value:
    return node("Squeeze", x, squeeze_dims=axes)


@emits(core.unsqueeze)
def unsqueeze(x: Value, *, axes: tuple[int, ...]) -> Value:
    for axis in sorted(axes):
        x = node("ExpandDims", x, scalar_constant(axis))
    return x


@emits(core.transpose)
def transpose(x: Value, *, order: tuple[int, ...]) -> Value:
    return transposed(x, order)


@emits(core.concat)
def concat(*parts: Value, axis: int) -> Value:
    return node("ConcatV2", parts, scalar_constant(axis))


@emits(core.split)
def split(x: Value, *, axis: int, sizes: tuple[int, ...]) -> list[Value]:
    return tf_op("SplitV", x, numbers(sizes), scalar_constant(axis), num_split=len(sizes)).results


@emits(core.slice_)
def slice_(x: Value, starts: Value, counts: Value, *, axes: tuple[int, ...], steps: tuple[int, ...]) -> Value:
    """StridedSlice lists every axis up to the last that is cut, and masks the others."""
    places = [axes.index(axis) if axis in axes else 0 for axis in range(max(axes) + 1)]
    whole = sum(1 << axis for axis in range(len(places)) if axis not in axes)
    strides = [steps[place] if steps and axis in axes else 1 for axis, place in enumerate(places)]
    step = vector_constant(strides, i64)
    if starts.constant is not None and counts.constant is not None:
        first = starts.constant[places]
        begin, end = vector_constant(first, i64), vector_constant(first + counts.constant[places] * strides, i64)
    else:
        begin, count = (
            node("GatherV2", cast(each, i64), numbers(places), scalar_constant(0)) for each in (starts, counts)
        )
        end = node("AddV2", begin, node("Mul", count, step))
    return node("StridedSlice", x, begin, end, step, begin_mask=whole, end_mask=whole)


@emits(core.reverse)
def reverse(x: Value, *, axes: tuple[int, ...]) -> Value:
    return node("ReverseV2", x, numbers(axes))


def _paddings(before: Value, after: Value) -> Value:
    if before.constant is None or after.constant is None:
        return node("Pack", [cast(before, i32), cast(after, i32)], axis=1)
    return tf_constant(list(zip(before.constant, after.constant)), i32)


@emits(core.pad)
def pad(x: Value, before: Value, after: Value, fill: Value) -> Value:
    return node("PadV2", x, _paddings(before, after), fill)


@emits(core.mirror_pad, where=[lambda op: op.result.rank <= 5])
def mirror_pad(x: Value, before: Value, after: Value, *, repeat_edge: bool) -> Value:
    return node("MirrorPad", x, _paddings(before, after), mode="SYMMETRIC" if repeat_edge else "REFLECT")


@emits("core.space_to_depth", "core.depth_to_space", where=[lambda op: op.attrs["block"] > 1])
def blocks(x: Value, *, block: int) -> Value:
    return node(source_op().kind.title().replace("_", ""), x, block_size=block)


@emits(core.iota)
def iota(count: Value, *, element: Element) -> Value:
    limit = node("Reshape", cast(count, i32), numbers(()))
    return cast(node("Range", scalar_constant(0), limit, scalar_constant(1)), element)


@emits(core.gather)
def gather(x: Value, indices: Value, *, axis: int, batch_dims: int) -> Value:
    return node("GatherV2", x, indices, scalar_constant(axis), batch_dims=batch_dims)


@emits(core.gather_nd)
def gather_nd(x: Value, indices: Value) -> Value:
    return node("GatherNd", x, indices)


@emits(core.scatter)
def scatter(x: Value, indices: Value, updates: Value, *, combine: str) -> Value:
    if combine in _SCATTERS:
        return node(f"TensorScatter{_SCATTERS[combine]}", x, node("ExpandDims", indices, scalar_constant(1)), updates)
    rows = node("GatherV2", node("Shape", x), scalar_constant(0), scalar_constant(0))
    return node("Mul", x, node("UnsortedSegmentProd", updates, indices, rows))


@emits("core.nonzero")
def nonzero(x: Value) -> Value:
    return node("Where", x)


@emits("core.unique")
def unique(x: Value) -> list[Value]:
    return tf_op("UniqueWithCountsV2", x, numbers([0]), out_idx=i64).results


@emits("core.survivors")
def survivors(boxes: Value, scores: Value, *settings: Value) -> Value:
    limit, overlap, least = (node("Reshape", each, numbers(())) for each in settings)
    return cast(node("NonMaxSuppressionV3", boxes, scores, cast(limit, i32), overlap, least), result_type().element)
