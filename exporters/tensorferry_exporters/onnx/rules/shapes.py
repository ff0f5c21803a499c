"""Ops that only move entries."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tensorferry import ops as core
from tensorferry.ir import Array, Shape, Symbol, Value
from tensorferry.ir.attributes import stored
from tensorferry.ir.sizes import is_static
from tensorferry.ir.types import i64, string
from tensorferry.ops.definition import partial_of
from tensorferry.rewrite.translator import result_type, source_op, translator
from tensorferry_exporters.onnx.layout import Axes, View, common_layout
from tensorferry_exporters.onnx.nodes import Operand, cast, constant, node, nodes
from tensorferry_exporters.onnx.table import legalizes

_END, _START = (1 << 63) - 1, -(1 << 63)  # Slice clamps these to the ends of an axis


def listed(sizes: View) -> Value:
    """An operand that holds sizes, as the int64 vector that ONNX wants."""
    value = sizes.plain() if sizes.rank == 1 else reshaped(sizes, [-1])
    narrowing = value.defined_by("onnx.Cast")
    return narrowing.operands[0] if narrowing and narrowing.operands[0].element is i64 else cast(value, i64)


def _per_stored_axis(sizes: Value, axes: Axes, rank: int, extra: int) -> Value:
    """Reorder one number for each axis of a tensor. `extra` is for the stored axes that the tensor does not have."""
    picks = [rank if axis is None else axis for axis in axes]
    if sizes.constant is not None:
        return constant(np.append(sizes.constant, extra)[picks])
    if picks == list(range(rank)):
        return sizes
    return node("Gather", node("Concat", sizes, [extra], axis=0) if rank in picks else sizes, picks)


@legalizes("core.const")
def const(*, value: Array) -> Value:
    return constant(value)


@legalizes(core.assume_shape)
def assume_shape(x: View) -> View | Value:
    return x.value if x.known_shape is None else x


@legalizes(core.transpose)
def transpose(x: View, *, order: tuple[int, ...]) -> View:
    return (View(x.value, range(len(order))) if x.known_shape is None else x).relabeled(order.index)


def _in_order(x: View) -> Value:
    """The entries in row-major order, in whatever shape."""
    return x.value if x.is_in_order else x.plain()


def reshaped(x: View, sizes: Sequence[int]) -> Value:
    value = _in_order(x)
    if (array := value.constant) is not None and stored(array).size == array.size:
        return constant(array.reshape(sizes))
    if earlier := value.defined_by("onnx.Reshape"):
        value = earlier.operands[0]
    return node("Reshape", value, list(sizes), allowzero=1) if 0 in sizes else node("Reshape", value, list(sizes))


@legalizes(core.squeeze)
def squeeze(x: View, *, axes: tuple[int, ...]) -> View:
    return x.relabeled(lambda axis: None if axis in axes else axis - sum(gone < axis for gone in axes))


@legalizes(core.unsqueeze)
def unsqueeze(x: View, *, axes: tuple[int, ...]) -> View:
    return x.relabeled([axis for axis in range(x.rank + len(axes)) if axis not in axes].__getitem__)


@legalizes(core.reshape)
def reshape(x: View, shape: View) -> View | Value:
    new = result_type().shape
    if new is None:
        return node("Reshape", _in_order(x), listed(shape), allowzero=1)
    if x.known_shape is not None:
        before, after = x.long(range(x.rank)), [axis for axis, size in enumerate(new) if size != 1]
        if [x.shape[axis] for axis in before] == [new[axis] for axis in after]:
            return x.relabeled(dict(zip(before, after)).get)
    open_axes = [axis for axis, size in enumerate(new) if isinstance(size, Symbol)]
    if not open_axes or (len(open_axes) == 1 and 0 not in new):
        return reshaped(x, _numbers(new, -1))
    if (
        x.known_shape is not None
        and 0 not in new
        and all(x.shape[axis : axis + 1] == (new[axis],) for axis in open_axes)
    ):
        return node("Reshape", x, _numbers(new, 0))  # 0 keeps the size that the axis has
    return node("Reshape", _in_order(x), listed(shape), allowzero=1)


def _numbers(sizes: Shape, for_open: int) -> list[int]:
    return [for_open if isinstance(size, Symbol) else size for size in sizes]


@legalizes(core.shape_of)
def shape_of(x: View) -> Value:
    sizes = node("Shape", x.value, gives=i64)
    if x.known_shape is None:
        return sizes
    places = tuple(x.axes.index(axis) if axis in x.axes else None for axis in range(x.rank))
    return _per_stored_axis(sizes, places, len(x.axes), 1)


@legalizes(core.broadcast_to)
def broadcast_to(x: View, shape: View) -> View | Value:
    if x.known_shape is None or shape.shape != (x.rank,) or x.value.constant is not None:
        return node("Expand", x, listed(shape))
    x = x.storing(range(x.rank))
    return x.holding(node("Expand", x.value, _per_stored_axis(listed(shape), x.axes, x.rank, 1)))


@legalizes(core.tile)
def tile(x: View, multiples: View) -> View:
    x = x.storing(range(x.rank))
    return x.holding(node("Tile", x.value, _per_stored_axis(listed(multiples), x.axes, x.rank, 1)))


@legalizes(core.concat)
def concat(*parts: View, axis: int) -> View | Value:
    if any(part.known_shape is None for part in parts):
        return node("Concat", *parts, axis=axis)
    axes = common_layout(parts, {axis}.union(*(part.long(part.axes) for part in parts)), parts[0].rank)
    return View(node("Concat", *(part.laid(axes) for part in parts), axis=axes.index(axis)), axes)


@legalizes(core.split)
def split(x: View, *, axis: int, sizes: tuple[int, ...]) -> list[View]:
    x = x.storing([axis])
    parts = nodes("Split", x.value, list(sizes), gives=[None] * len(sizes), axis=x.axes.index(axis))
    return [x.holding(part) for part in parts]


def _one_size(starts: View, counts: View) -> Value | None:
    """A size that is cut out of a shape is measured by itself, so that the layout does not matter."""
    measured = source_op().operands[0].defined_by(core.shape_of.name)
    if measured is None or starts.constant is None or counts.constant is None or counts.constant.item() != 1:
        return None
    x: View = translator().values[measured.operands[0]]
    if (axis := starts.constant.item()) not in x.axes:
        return None
    return node("Shape", x.value, gives=i64, start=x.axes.index(axis), end=x.axes.index(axis) + 1)


def _ends(x: View, starts: Value, counts: View, axes: tuple[int, ...], steps: tuple[int, ...]) -> Operand:
    known = [partial_of(operand) for operand in source_op().operands[1:]]
    if known[0] is not None and known[1] is not None:
        rows = zip(known[0].reshape(-1).tolist(), known[1].reshape(-1).tolist(), steps or (1,) * len(axes))
        ends = [start + count * step for start, count, step in rows]
        ends = [_END if end == x.shape[axis] else end for axis, end in zip(axes, ends)]
        if is_static(ends):
            return ends
    lengths = node("Mul", listed(counts), list(steps)) if steps else listed(counts)
    return lengths if starts.constant is not None and not starts.constant.any() else node("Add", starts, lengths)


@legalizes(core.slice_)
def slice_(x: View, starts: View, counts: View, *, axes: tuple[int, ...], steps: tuple[int, ...]) -> View | Value:
    if size := _one_size(starts, counts):
        return size
    x, first = x.storing(axes), listed(starts)
    places = [x.axes.index(axis) for axis in axes]
    return x.holding(node("Slice", x.value, first, _ends(x, first, counts, axes, steps), places, list(steps) or None))


@legalizes("core.clipped_slice")
def clipped_slice(
    x: View, *, axes: tuple[int, ...], starts: tuple[int, ...], stops: tuple[int, ...], steps: tuple[int, ...]
) -> View:
    x = x.storing(axes)
    return x.holding(
        node("Slice", x.value, list(starts), list(stops), [x.axes.index(axis) for axis in axes], list(steps))
    )


@legalizes(core.reverse)
def reverse(x: View, *, axes: tuple[int, ...]) -> View:
    places = [x.axes.index(axis) for axis in x.long(axes)]
    back = [-1] * len(places)
    return x.holding(node("Slice", x.value, back, [_START] * len(places), places, back))


def _padded(x: View, before: View, after: View, fill: Operand, **attrs: Any) -> View:
    shape = result_type().shape or ()
    x = x.storing(axis for axis, size in enumerate(shape) if size != 1)
    first, last = (_per_stored_axis(listed(amounts), x.axes, x.rank, 0) for amounts in (before, after))
    if first.constant is None or last.constant is None:
        amounts = node("Concat", first, last, axis=0)
    else:
        amounts = constant(np.concatenate([first.constant, last.constant]))
    return x.holding(node("Pad", x.value, amounts, fill, **attrs))


@legalizes(core.pad)
def pad(x: View, before: View, after: View, fill: View) -> View:
    return _padded(x, before, after, fill)


@legalizes(core.pad, where=[lambda op: op.result.element is string], expands=True)
def pad_by_joining(x: Value, before: Value, after: Value, fill: Value) -> Value:
    """ONNX Runtime's Pad takes no strings."""
    for axis, amounts in enumerate(zip(core.entries(before), core.entries(after))):
        head, tail = (core.broadcast_to(fill, core.replaced(x.shape, axis, amount)) for amount in amounts)
        x = core.concat(head, x, tail, axis=axis)
    return x


@legalizes(core.mirror_pad, where=[lambda op: op.result.element is not string])
def mirror_pad(x: View, before: View, after: View, *, repeat_edge: bool) -> Any:
    """ONNX has no mirror that repeats the edge. For a padding of one cell, its "edge" mode gives the same."""
    if repeat_edge and any(amounts.constant is None or amounts.constant.max() > 1 for amounts in (before, after)):
        return NotImplemented
    return _padded(x, before, after, None, mode="edge" if repeat_edge else "reflect")
