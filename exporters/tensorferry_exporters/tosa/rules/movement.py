"""Ops that only move entries."""

from __future__ import annotations

import math
from functools import reduce

import numpy as np

from tensorferry import ops as core
from tensorferry.ir import Element, Op, Symbol, Value
from tensorferry.ir.types import boolean, i32, i48
from tensorferry.ops.definition import partial_of
from tensorferry_exporters.tosa import builders as tosa
from tensorferry_exporters.tosa.table import legalizes, result_shape


@legalizes(core.reshape, core.assume_shape)
def reshape(x: Value, *sizes: Value) -> Value:
    return x if x.element is i48 else tosa.reshape(x, result_shape())


@legalizes(core.transpose)
def transpose(x: Value, *, order: tuple[int, ...]) -> Value:
    return tosa.transpose(x, order)


@legalizes(core.reverse)
def reverse(x: Value, *, axes: tuple[int, ...]) -> Value:
    return reduce(tosa.reverse, axes, x)


@legalizes(core.broadcast_to)
def broadcast_to(x: Value, sizes: Value) -> Value:
    return tosa.broadcast(x, result_shape())


@legalizes(core.tile)
def tile(x: Value, multiples: Value) -> Value:
    return tosa.tile(x, [new // old for new, old in zip(result_shape(), x.static_shape)])


@legalizes(core.concat)
def concat(*parts: Value, axis: int) -> Value:
    return tosa.concat([part for part in parts if part.shape[axis]], axis)


@legalizes(core.iota, expands=True)
def iota(count: Value, *, element: Element) -> Value:
    """A range that is too long to have been folded is built as the sum of a short column and a short row."""
    (size,) = result_shape()
    side = math.isqrt(size) + 1
    square = core.add(core.const(np.arange(side)[:, None] * side, i32), core.const(np.arange(side), i32))
    return core.cast(core.narrow(core.reshape(square, [-1]), 0, 0, size), to=element)


def _starts_vary(op: Op) -> bool:
    return op.operands[1].constant is None


@legalizes(core.slice_, where=[_starts_vary], expands=True)
def moving_slice(x: Value, starts: Value, counts: Value, *, axes: tuple[int, ...], steps: tuple[int, ...]) -> Value:
    """TOSA's slice starts at a constant, so an axis whose start is computed is gathered."""
    known, sizes = partial_of(starts), result_shape()
    for at, (axis, step) in enumerate(zip(axes, steps or (1,) * len(axes))):
        if known is None or isinstance(known[at], Symbol):
            offsets = core.mul(core.iota([sizes[axis]]), step)
            x = core.gather(x, core.add(core.narrow(core.cast(starts, to=i32), 0, at, 1), offsets), axis=axis)
        else:
            x = core.slice_(x, [known[at]], [sizes[axis]], axes=(axis,), steps=(step,))
    return x


@legalizes(core.slice_)
def slice_(x: Value, starts: Value, counts: Value, *, axes: tuple[int, ...], steps: tuple[int, ...]) -> Value:
    """TOSA's slice has no steps. A stepped axis is folded into rows of one step each, whose first column is taken."""
    first, spans, sizes = [0] * x.rank, list(x.static_shape), result_shape()
    steps = steps or (1,) * len(axes)
    for axis, start, step in zip(axes, core.integers(starts), steps):
        first[axis], spans[axis] = start, min(sizes[axis] * step, spans[axis] - start)
    x = tosa.slice_(x, first, spans)
    for axis, step in zip(axes, steps):
        if step > 1:
            count, shape = sizes[axis], x.shape
            x = tosa.pad(x, [(0, count * step - spans[axis] if at == axis else 0) for at in range(x.rank)])
            rows = tosa.reshape(x, core.replaced(shape, axis, count, step))
            column = tosa.slice_(rows, [0] * rows.rank, core.replaced(shape, axis, count, 1))
            x = tosa.reshape(column, core.replaced(shape, axis, count))
    return x


@legalizes(core.pad, where=[lambda op: 0 in op.operands[0].shape], expands=True)
def pad_of_nothing(x: Value, before: Value, after: Value, fill: Value) -> Value:
    return core.broadcast_to(fill, result_shape())


@legalizes(core.pad, where=[_starts_vary], expands=True)
def moving_pad(x: Value, before: Value, after: Value, fill: Value) -> Value:
    """Pad as far as either side could need, and cut the result out."""
    margins = [new - old for new, old in zip(result_shape(), x.static_shape)]
    starts = core.sub(core.const(margins, before.element), before)
    return core.slice_(core.pad(x, margins, margins, fill), starts, result_shape(), axes=tuple(range(x.rank)))


@legalizes(core.pad)
def pad(x: Value, before: Value, after: Value, fill: Value) -> Value:
    pads = [
        (first, new - old - first) for first, new, old in zip(core.integers(before), result_shape(), x.static_shape)
    ]
    if fill.constant is not None:
        return tosa.pad(x, pads, fill.constant.item())
    is_padding = tosa.pad(tosa.full(False, boolean, x.shape), pads, True)  # TOSA's own fill is a constant
    return tosa.select(is_padding, fill, tosa.pad(x, pads))
