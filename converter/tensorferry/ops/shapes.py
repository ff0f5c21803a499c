"""Ops that only move entries. Sizes that can vary are operands, so one op serves fixed and open shapes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from tensorferry.errors import Invalid
from tensorferry.ir import Array, Element, Shape, Size, Symbol, TensorType, Value
from tensorferry.ir.sizes import agreed, broadcast_shapes, is_static, product, shape_text, total
from tensorferry.ir.types import i32, i64
from tensorferry.limits import MAX_RANK
from tensorferry.ops.definition import MOST_FOLLOWED, Sizes, composite, core_op, partial_of
from tensorferry.ops.operands import common_element, entries, scalar


def checked_shape(sizes: Sequence[Size]) -> Shape:
    if len(sizes) > MAX_RANK:
        raise Invalid(f"rank {len(sizes)} is past the limit of {MAX_RANK}")
    for size in sizes:
        if not isinstance(size, Symbol) and size < 0:
            raise Invalid(f"its result would have the shape {shape_text(sizes)}")
    return tuple(sizes)


def replaced(shape: Sequence[Size], axis: int, *sizes: Size) -> Shape:
    """The shape with the size at `axis` replaced by `sizes`. With no sizes, that axis is dropped."""
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


def _numbers(sizes: Array) -> list[int]:
    return [int(size) for size in sizes.reshape(-1)]


@core_op
def assume_shape(x: Value, *, shape: tuple[int, ...]) -> TensorType:
    """The same value, known to have this shape. -1 leaves a size as it is."""
    known = x.type.shape if x.type.shape is not None else tuple(Symbol() for _ in shape)
    if len(known) != len(shape):
        raise Invalid(f"it needs an operand of rank {len(shape)}, not {shape_text(known)}")
    return x.type.with_shape(tuple(old if new < 0 else agreed((old, new)) for old, new in zip(known, shape)))


@assume_shape.shortcut
def _already_known(x: Value, *, shape: tuple[int, ...]) -> Value | None:
    known = x.type.shape
    if (op := x.defined_by("core.squeeze_where")) and len(whole := op.operands[0].type.shape or ()) == len(shape):
        return assume_shape(op.operands[0], shape=shape) if whole else None  # no axis can have been dropped
    same = known is not None and len(known) == len(shape) and all(new in (-1, old) for old, new in zip(known, shape))
    return x if same else None


def with_rank(x: Value, rank: int) -> Value:
    """Assume that `x` has this rank. It is for ops that accept no other, in graphs that do not state ranks."""
    return x if x.type.shape is not None and x.rank == rank else assume_shape(x, shape=(-1,) * rank)


@core_op
def reshape(x: Value, shape: Sizes) -> TensorType:
    """The same entries in another shape. One size may be -1, and 0 means 0."""
    if isinstance(shape, Value) and not shape.type.is_static:
        return x.type.with_shape(None)
    sizes = entries(shape)
    count = Symbol() if x.type.shape is None else product(x.shape)
    if -1 in sizes:
        rest = product(size for size in sizes if size != -1) or 1
        sizes = replaced(sizes, sizes.index(-1), count // rest)
    elif not isinstance(count, Symbol) and sum(isinstance(size, Symbol) for size in sizes) == 1:
        if rest := math.prod(size for size in sizes if not isinstance(size, Symbol)):
            sizes = tuple(count // rest if isinstance(size, Symbol) else size for size in sizes)
    if is_static((count, *sizes)) and count != product(sizes):
        raise Invalid(f"{shape_text(x.shape)} cannot be reshaped to {shape_text(entries(shape))}")
    return x.type.with_shape(checked_shape(sizes))


@reshape.shortcut
def _simpler_reshape(x: Value, shape: Sizes) -> Value | None:
    assert reshape.infer
    sizes = reshape.infer(x, shape).shape
    if sizes is None:
        return None
    if sizes == x.type.shape:
        return x
    if earlier := x.defined_by(reshape.name):
        if earlier.operands[0].type.shape == sizes:
            return earlier.operands[0]
        if is_static(sizes):
            return reshape(earlier.operands[0], sizes)
    # With one open size the shape need not be computed at all.
    if sum(isinstance(size, Symbol) for size in sizes) <= 1 and (is_static(sizes) or 0 not in sizes):
        listed = tuple(-1 if isinstance(size, Symbol) else size for size in sizes)
        if listed != entries(shape):
            result = reshape(x, listed)
            if result.defined_by(reshape.name) and not result.users:
                result.type = result.type.with_shape(sizes)
            return result
    return None


@reshape.movement
def _reshape(x: Array, shape: Array) -> Array:
    return x.reshape(_numbers(shape))


@core_op
def shape_of(x: Value) -> TensorType:
    """The sizes of `x`."""
    return TensorType(i64, (Symbol() if x.type.shape is None else x.rank,))


def merged(x: Value, start: int, stop: int) -> Value:
    """Merge the axes from `start` up to, but not including, `stop` into one."""
    return reshape(x, (*x.shape[:start], product(x.shape[start:stop]), *x.shape[stop:]))


def _squeezed(x: Value, axes: tuple[int, ...]) -> Shape:
    for axis in axes:
        agreed((x.shape[axis], 1))
    return tuple(size for axis, size in enumerate(x.shape) if axis not in axes)


def _unsqueezed(x: Value, axes: tuple[int, ...]) -> Shape:
    if not all(0 <= axis < x.rank + len(axes) for axis in axes):
        raise Invalid(f"an operand of rank {x.rank} has too few axes")
    sizes = iter(x.shape)
    return tuple(1 if axis in axes else next(sizes) for axis in range(x.rank + len(axes)))


@composite
def squeeze(x: Value, *, axes: tuple[int, ...]) -> Value:
    """Drop axes of size 1."""
    return reshape(x, _squeezed(x, axes))


@squeeze.shortcut
def _static_squeeze(x: Value, *, axes: tuple[int, ...]) -> Value | None:
    return reshape(x, _squeezed(x, axes)) if x.type.is_static or not axes else None


@composite
def unsqueeze(x: Value, *, axes: tuple[int, ...]) -> Value:
    """Add axes of size 1. `axes` are their places in the result."""
    return reshape(x, _unsqueezed(x, axes))


@unsqueeze.shortcut
def _static_unsqueeze(x: Value, *, axes: tuple[int, ...]) -> Value | None:
    return reshape(x, _unsqueezed(x, axes)) if x.type.is_static or not axes else None


@core_op
def transpose(x: Value, *, order: tuple[int, ...]) -> TensorType:
    """Axis i of the result is axis `order[i]` of `x`."""
    shape = x.type.shape if x.type.shape is not None else tuple(Symbol() for _ in order)
    if sorted(order) != list(range(len(shape))):
        raise Invalid(f"{list(order)} is not an order of the axes of {shape_text(shape)}")
    return x.type.with_shape(tuple(shape[axis] for axis in order))


@transpose.shortcut
def _simpler_transpose(x: Value, *, order: tuple[int, ...]) -> Value | None:
    if x.type.shape is None or sorted(order) != list(range(x.rank)):
        return None
    if earlier := x.defined_by(transpose.name):
        return transpose(earlier.operands[0], order=tuple(earlier.attrs["order"][axis] for axis in order))
    return x if list(order) == sorted(order) else None


@transpose.movement
def _transpose(x: Array, *, order: tuple[int, ...]) -> Array:
    return x.transpose(order)


def move_axis(x: Value, source: int, destination: int) -> Value:
    order = list(range(x.rank))
    order.insert(destination % x.rank, order.pop(source))
    return transpose(x, order=tuple(order))


@core_op
def broadcast_to(x: Value, shape: Sizes) -> TensorType:
    """Repeat `x` along new leading axes and along axes of size 1."""
    if isinstance(shape, Value) and not shape.type.is_static:
        return x.type.with_shape(None)
    sizes = checked_shape(entries(shape))
    both = broadcast_shapes(x.type.shape or (), sizes)
    shrinks = any(size == 1 and is_static([other]) and other != 1 for size, other in zip(sizes, both))
    if len(both) != len(sizes) or shrinks:
        raise Invalid(f"{shape_text(x.shape)} cannot be broadcast to {shape_text(sizes)}")
    return x.type.with_shape(tuple(size if isinstance(other, Symbol) else other for size, other in zip(sizes, both)))


@broadcast_to.shortcut
def _no_broadcast(x: Value, shape: Sizes) -> Value | None:
    return x if (not isinstance(shape, Value) or shape.type.is_static) and entries(shape) == x.type.shape else None


@broadcast_to.movement
def _broadcast_to(x: Array, shape: Array) -> Array:
    return np.broadcast_to(x, _numbers(shape))


def full(shape: Sizes, number: float, like: Value | Element) -> Value:
    return broadcast_to(scalar(number, like), shape)


@core_op
def tile(x: Value, multiples: Sizes) -> TensorType:
    """Repeat all of `x` along each axis."""
    counts = entries(multiples)
    if len(counts) != x.rank:
        raise Invalid(f"{shape_text(x.shape)} needs {x.rank} multiples, not {len(counts)}")
    return x.type.with_shape(checked_shape([size * count for size, count in zip(x.shape, counts)]))


@tile.shortcut
def _no_tile(x: Value, multiples: Sizes) -> Value | None:
    return x if entries(multiples) == (1,) * x.rank else None


@tile.movement
def _tile(x: Array, multiples: Array) -> Array:
    return np.tile(x, _numbers(multiples))


@core_op
def concat(*parts: Value, axis: int) -> TensorType:
    """Join tensors along `axis`. Every other size must agree."""
    ranked = [part.shape for part in parts if part.type.shape is not None] or [parts[0].shape]
    if len({len(shape) for shape in ranked}) > 1:
        raise Invalid(f"it joins tensors of different ranks: {', '.join(map(shape_text, ranked))}")
    length = total(shape[axis] for shape in ranked) if len(ranked) == len(parts) else Symbol()
    shape = tuple(length if at == axis else agreed(sizes) for at, sizes in enumerate(zip(*ranked)))
    return TensorType(common_element(parts), shape)


@concat.shortcut
def _simpler_concat(*parts: Value, axis: int) -> Value | None:
    filled = [part for part in parts if part.type.shape is None or part.shape[axis : axis + 1] != (0,)] or [parts[0]]
    if len(filled) < len(parts) or len(parts) == 1:
        return filled[0] if len(filled) == 1 else concat(*filled, axis=axis)
    small = all(part.element in (i32, i64) and part.type.is_static and part.rank <= 2 for part in parts)
    if small and sum(math.prod(part.static_shape) for part in parts) <= MOST_FOLLOWED:
        if any(partial_of(part) is not None for part in parts):  # this may be a shape: keep what is known of it
            for part in parts:
                entries(part)
    return None


@concat.evaluation
@concat.size_evaluation
def _concat(*parts: Array, axis: int) -> Array:
    return np.concatenate(parts, axis)


def stack(parts: Sequence[Value], axis: int) -> Value:
    return concat(*(unsqueeze(part, axes=(axis,)) for part in parts), axis=axis)


@core_op
def slice_(x: Value, starts: Sizes, counts: Sizes, *, axes: tuple[int, ...], steps: tuple[int, ...] = ()) -> TensorType:
    """On each of `axes`, take `counts` entries from `starts` on, all in range. Steps are positive, 1 if left out."""
    shape = list(x.shape)
    for axis, start, count, step in zip(axes, entries(starts), entries(counts), steps or (1,) * len(axes), strict=True):
        size = shape[axis]
        if is_static((start, count, size)) and count and (start < 0 or start + (count - 1) * step >= size):
            raise Invalid(f"it slices {count} entries from {start} on, but axis {axis} has {size}")
        shape[axis] = count
    return x.type.with_shape(checked_shape(shape))


@slice_.shortcut
def _simpler_slice(
    x: Value, starts: Sizes, counts: Sizes, *, axes: tuple[int, ...], steps: tuple[int, ...]
) -> Value | None:
    rows = zip(axes, entries(starts), entries(counts), steps or (1,) * len(axes), strict=True)
    cuts = [(axis, start, count, 1 if count == 1 else step) for axis, start, count, step in rows]
    cuts = [cut for cut in cuts if cut[1:] != (0, x.shape[cut[0]], 1)]
    if not cuts:
        return x
    new_axes, new_starts, new_counts, new_steps = zip(*cuts)
    new_steps = new_steps if set(new_steps) != {1} else ()
    same = (new_axes, new_steps) == (axes, steps)
    return None if same else slice_(x, new_starts, new_counts, axes=new_axes, steps=new_steps)


@slice_.movement
def _slice(x: Array, starts: Array, counts: Array, *, axes: tuple[int, ...], steps: tuple[int, ...]) -> Array:
    where = [slice(None)] * x.ndim
    for axis, start, count, step in zip(axes, _numbers(starts), _numbers(counts), steps or (1,) * len(axes)):
        where[axis] = slice(start, start + count * step, step)
    return x[tuple(where)]


def narrow(x: Value, axis: int, start: Size, count: Size) -> Value:
    """A slice along one axis."""
    return slice_(x, [start], [count], axes=(axis,))


@composite
def split(x: Value, *, axis: int, sizes: tuple[int, ...]) -> list[Value]:
    """Cut `x` into pieces of these sizes."""
    agreed((x.shape[axis], sum(sizes)))
    return [narrow(x, axis, start, size) for start, size in zip(accumulate(sizes, initial=0), sizes)]


@split.shortcut
def _split_of_sizes(x: Value, *, axis: int, sizes: tuple[int, ...]) -> list[Value] | None:
    assert split.decompose
    return split.decompose(x, axis=axis, sizes=sizes) if x.partial is not None or len(sizes) == 1 else None


@core_op
def reverse(x: Value, *, axes: tuple[int, ...]) -> TensorType:
    return x.type


@reverse.shortcut
def _no_reverse(x: Value, *, axes: tuple[int, ...]) -> Value | None:
    return x if all(x.shape[axis] == 1 for axis in axes) else None


@reverse.movement
def _reverse(x: Array, *, axes: tuple[int, ...]) -> Array:
    return np.flip(x, axes)


@core_op
def pad(x: Value, before: Sizes, after: Sizes, fill: Value) -> TensorType:
    """Put `fill`, which has rank 0, around `x`. No amount is negative."""
    first, last = checked_shape(entries(before)), checked_shape(entries(after))
    if not x.rank == len(first) == len(last):
        raise Invalid(f"{shape_text(x.shape)} needs paddings for {x.rank} axes, not {len(first)}")
    return TensorType(common_element((x, fill)), tuple(a + size + b for a, size, b in zip(first, x.shape, last)))


@pad.shortcut
def _no_pad(x: Value, before: Sizes, after: Sizes, fill: Value) -> Value | None:
    return x if entries(before) == entries(after) == (0,) * x.rank else None


@pad.evaluation
def _pad(x: Array, before: Array, after: Array, fill: Array) -> Array:
    return np.pad(x, list(zip(_numbers(before), _numbers(after))), constant_values=fill)


def pad_axis(x: Value, axis: int, before: Size, after: Size, fill: float | bytes = 0) -> Value:
    zeros = (0,) * x.rank
    return pad(x, replaced(zeros, axis, before), replaced(zeros, axis, after), scalar(fill, like=x))


@composite
def mirror_pad(x: Value, before: Sizes, after: Sizes, *, repeat_edge: bool) -> Value:
    """Pad with the mirror image of the entries at each edge."""
    skip = 0 if repeat_edge else 1
    for axis, (first, last) in enumerate(zip(entries(before), entries(after), strict=True)):
        head = [reverse(narrow(x, axis, skip, first), axes=(axis,))] if first != 0 else []
        tail = [reverse(narrow(x, axis, x.shape[axis] - skip - last, last), axes=(axis,))] if last != 0 else []
        x = concat(*head, x, *tail, axis=axis)
    return x
