"""Tensors whose rank depends on a size or a number that is known only when the model runs."""

from __future__ import annotations

from collections.abc import Callable

from tensorferry import ops as core
from tensorferry.ir import Shape, TensorType, Value
from tensorferry.ops.definition import core_op
from tensorferry.ops.selection import nonzero


def without_sizes(x: Value, dropped: Value) -> Value:
    """The sizes of `x`, without those where `dropped` is true."""
    return core.gather(core.shape_of(x), core.squeeze(nonzero(core.logical_not(dropped)), axes=(1,)), axis=0)


@core_op
def squeeze_where(x: Value, dropped: Value, *, usually: tuple[int, ...] = ()) -> TensorType:
    """Drop the axes, all of size 1, for which `dropped` is true. `usually` lists the axes dropped in most runs."""
    return x.type.with_shape(None)


@squeeze_where.shortcut
def _known_axes(x: Value, dropped: Value, *, usually: tuple[int, ...]) -> Value | None:
    flags = dropped.constant
    return None if flags is None else core.squeeze(x, axes=tuple(axis for axis, flag in enumerate(flags) if flag))


@squeeze_where.decomposition
def _squeeze_by_reshape(x: Value, dropped: Value, *, usually: tuple[int, ...]) -> Value:
    return core.reshape(x, without_sizes(x, dropped))


def usual_shape(x: Value) -> Shape | None:
    """The shape that `x` has in most runs, if it comes from a `squeeze_where` through elementwise ops."""
    while x.op and x.op.name != squeeze_where.name:
        tensors = {operand for operand in x.op.operands if operand.type.shape != ()}
        if len(tensors) != 1 or (x := tensors.pop()).type.shape is not None:
            return None
    if x.op is None or (shape := x.op.operands[0].type.shape) is None:
        return None
    return tuple(size for axis, size in enumerate(shape) if axis not in x.op.attrs["usually"])


def by_rows(x: Value, compute: Callable[[Value], Value]) -> Value:
    """Apply a function that treats all axes after the first alike, also where their number is not known."""
    if x.type.shape is not None:
        return compute(x)
    sizes = core.shape_of(x)
    (rows,), inner = core.entries(core.narrow(sizes, 0, 0, 1)), core.narrow(sizes, 0, 1, sizes.shape[0] - 1)
    result = compute(core.reshape(x, (rows, *core.entries(core.reduce_product(inner, axes=(0,))))))
    return core.reshape(result, core.concat(core.vector(result.shape[:1]), inner, axis=0))
