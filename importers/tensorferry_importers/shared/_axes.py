"""Axes that an operand names. Where that is not a constant, the model branches on it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from tensorferry import ops as core
from tensorferry.errors import Invalid
from tensorferry.ir import Block, Builder, Size, Value
from tensorferry.ir.sizes import larger
from tensorferry.ir.types import i32
from tensorferry.lowering.flow import switch
from tensorferry.lowering.state import tensor
from tensorferry.ops.open_ranks import without_sizes


def _fits(compute: Callable[[int], object], axis: int) -> bool:
    scratch = Block()
    try:
        with Builder(scratch, nested=True):
            compute(axis)
    except Invalid:
        return False
    finally:
        scratch.clear()
    return True


def all_along(axis: Value, rank: int, compute: Callable[[int], Sequence[Value]]) -> list[Value]:
    """What `compute` builds for the one axis that is named, counted from the front."""
    if axis.constant is not None:
        return list(compute(core.axis_of(core.integer(axis, "its axis"), rank)))
    fitting = [each for each in range(rank) if _fits(compute, each)]
    if not fitting:
        raise Invalid("its operands do not fit on any axis")
    places = core.const([fitting.index(each) if each in fitting else 0 for each in range(rank)], i32)
    index = core.gather(places, core.floor_mod(core.cast(core.reshape(axis, ()), to=i32), rank), axis=0)
    return list(map(tensor, switch(index, [partial(lambda each, _: compute(each), each) for each in fitting], ())))


def along(axis: Value, rank: int, compute: Callable[[int], Value]) -> Value:
    return all_along(axis, rank, lambda each: [compute(each)])[0]


def named(axes: Value, rank: Size) -> Value:
    """For each axis, whether it is among these."""
    listed = core.floor_mod(core.cast(core.reshape(axes, [-1]), to=i32), core.size_value(larger(rank, 1), i32))
    listed = listed if listed.type.is_static else core.pad_axis(listed, 0, 1, 0, -1)  # some runtimes fail on none
    return core.reduce_any(core.equal(core.unsqueeze(core.iota([rank]), axes=(1,)), listed), axes=(1,))


def over(x: Value, axes: Value, compute: Callable[[Value, tuple[int, ...]], Value]) -> Value:
    """What `compute` builds for the axes that are named. It must keep the rank, and be able to take them one by one."""
    if axes.constant is not None or 0 in axes.shape:
        return compute(x, core.axes_of(() if 0 in axes.shape else core.integers(axes), x.rank))
    # Slicing chooses between the two results, since OpenVINO can lose a tensor that a chain of branches hands on.
    for axis, is_named in enumerate(core.entries(core.cast(named(axes, x.rank), to=i32))):
        size, computed = x.shape[axis], compute(x, (axis,))
        own = computed.shape[axis]
        x = core.narrow(core.concat(x, computed, axis=axis), axis, is_named * size, size + is_named * (own - size))
    return x


def without(x: Value, axes: Value) -> Value:
    """Drop the axes that are named, which have size 1. None may be named twice."""
    sizes = without_sizes(x, named(axes, x.rank))
    if axes.type.is_static:
        sizes = core.reshape(sizes, [max(x.rank - len(core.entries(axes)), 0)])
    return core.reshape(x, sizes)
