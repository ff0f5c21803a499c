"""Ops on more axes than LiteRT's kernels take. Each is done on a view of its operands that has some axes merged."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import chain, groupby
from typing import Any

from tensorferry import ops as core
from tensorferry.ir import Op, Size, Value
from tensorferry.ir.sizes import product
from tensorferry.rewrite.translator import result_type, source_op
from tensorferry_exporters.shared.expansions import same_op
from tensorferry_exporters.tflite.table import emits

MOST_AXES = 5
_BROADCAST_FIVE = ("add", "sub", "mul", "div", "maximum", "minimum", "select")
_BROADCAST_FOUR = (
    "pow", "floor_div", "floor_mod", "equal", "greater", "greater_equal", "logical_and", "logical_or", "logical_xor",
    "bitwise_xor", "shift_right",
)  # fmt: skip


def _has_too_many_axes(op: Op) -> bool:
    return any(len(value.type.shape or ()) > MOST_AXES for value in (op.operands[0], op.result))


def _most_broadcast_axes(op: Op) -> int:
    return MOST_AXES if op.kind in _BROADCAST_FIVE else 4


def _broadcasts_too_many_axes(op: Op) -> bool:
    shape = op.result.type.shape or ()
    is_alike = len(shape) <= MOST_AXES and all(operand.type.shape == shape for operand in op.operands)
    return len(shape) > _most_broadcast_axes(op) and not is_alike


@emits(*(f"core.{kind}" for kind in _BROADCAST_FIVE + _BROADCAST_FOUR), where=[_broadcasts_too_many_axes], expands=True)
def elementwise(*operands: Value) -> Any:
    """Neighbouring axes merge where each operand has both or neither. If too many are left, it is spread out first."""
    sizes = result_type().shape or ()
    shapes = [(1,) * (len(sizes) - x.rank) + x.shape for x in operands]
    if any(size not in (1, full) for shape in shapes for size, full in zip(shape, sizes)):
        return NotImplemented  # only the runtime can tell which of two open sizes is 1
    axes = [axis for axis, size in enumerate(sizes) if size != 1]
    runs = [list(run) for _, run in groupby(axes, lambda axis: [shape[axis] == 1 for shape in shapes])]
    if len(runs) > _most_broadcast_axes(source_op()):
        views = [core.reshape(core.broadcast_to(x, sizes), [-1]) for x in operands]
    else:
        views = [core.reshape(x, _merged(shape, runs)) for x, shape in zip(operands, shapes)]
    return core.reshape(same_op(*views), sizes)


def _merged(shape: Sequence[Size], runs: Sequence[Sequence[int]]) -> list[Size]:
    return [product(shape[axis] for axis in run) for run in runs]


def _around(x: Value, axis: int) -> Value:
    return core.reshape(x, (product(x.shape[:axis]), x.shape[axis], product(x.shape[axis + 1 :])))


def _along(x: Value, axis: int, change: Callable[[Value], Value]) -> Value:
    """Let `change` work on the middle axis of three."""
    changed = change(_around(x, axis))
    return core.reshape(changed, core.replaced(x.shape, axis, changed.shape[1]))


@emits(core.concat, where=[_has_too_many_axes], expands=True)
def concat(*parts: Value, axis: int) -> Value:
    return core.reshape(core.concat(*(_around(part, axis) for part in parts), axis=1), result_type().shape or ())


@emits(core.slice_, where=[_has_too_many_axes], expands=True)
def slice_(x: Value, starts: Value, counts: Value, *, axes: tuple[int, ...], steps: tuple[int, ...]) -> Value:
    for axis, start, count, step in zip(axes, core.entries(starts), core.entries(counts), steps or (1,) * len(axes)):
        x = _along(x, axis, lambda view: core.slice_(view, [start], [count], axes=(1,), steps=(step,)))  # noqa: B023
    return x


@emits(core.pad, where=[_has_too_many_axes], expands=True)
def pad(x: Value, before: Value, after: Value, fill: Value) -> Value:
    for axis, (first, last) in enumerate(zip(core.entries(before), core.entries(after))):
        x = _along(x, axis, lambda view: core.pad(view, (0, first, 0), (0, last, 0), fill))  # noqa: B023
    return x


@emits(core.reverse, where=[_has_too_many_axes], expands=True)
def reverse(x: Value, *, axes: tuple[int, ...]) -> Value:
    for axis in axes:
        x = _along(x, axis, lambda view: core.reverse(view, axes=(1,)))
    return x


@emits(core.reduce_sum, core.reduce_max, core.reduce_min, core.mean, where=[_has_too_many_axes], expands=True)
def reduce(x: Value, *, axes: tuple[int, ...]) -> Value:
    kept = [axis for axis in range(x.rank) if axis not in axes]
    rows = core.reshape(core.transpose(x, order=(*kept, *axes)), _merged(x.shape, [kept, axes]))
    return core.reshape(same_op(rows, axes=(1,)), result_type().shape or ())


@emits(core.matmul, where=[_has_too_many_axes], expands=True)
def matmul(a: Value, b: Value, **attrs: Any) -> Value:
    shape = result_type().shape or ()
    stacks = [core.merged(core.broadcast_to(x, (*shape[:-2], *x.shape[-2:])), 0, len(shape) - 2) for x in (a, b)]
    return core.reshape(core.matmul(*stacks, **attrs), shape)


@emits(core.dense, where=[_has_too_many_axes], expands=True)
def dense(x: Value, *constants: Value, **attrs: Any) -> Value:
    return core.reshape(same_op(core.merged(x, 0, x.rank - 1), *constants, **attrs), result_type().shape or ())


@emits(core.transpose, where=[_has_too_many_axes], expands=True)
def transpose(x: Value, *, order: tuple[int, ...]) -> Value:
    """Axes that stay neighbours move as one. While there are still too many, the next is brought to the front."""
    sizes, axes = x.shape, [axis for axis in range(x.rank) if x.shape[axis] != 1]
    places = [axes.index(axis) for axis in order if axis in axes]
    wanted = [[axes[at] for _, at in run] for _, run in groupby(enumerate(places), lambda pair: pair[1] - pair[0])]
    present, placed = sorted(wanted), list[int]()
    while len(present) + bool(placed) > MOST_AXES:
        at = present.index(wanted.pop(0))
        groups = placed, [*chain(*present[:at])], present[at], [*chain(*present[at + 1 :])]
        x, placed = (
            core.transpose(core.reshape(x, _merged(sizes, groups)), order=(0, 2, 1, 3)),
            placed + present.pop(at),
        )
    present, wanted = ([placed, *runs] if placed else runs for runs in (present, wanted))
    moved = core.transpose(core.reshape(x, _merged(sizes, present)), order=tuple(map(present.index, wanted)))
    return core.reshape(moved, result_type().shape or ())
