"""Ops whose axes are an operand. If that is not a constant, the model computes each choice and picks one."""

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
    """Call `compute` with the axis, counted from the front. An axis that is not a constant gives a branch for each."""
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
    """A vector of `rank` bools that is true at each of `axes`."""
    listed = core.floor_mod(core.cast(core.reshape(axes, [-1]), to=i32), core.size_value(larger(rank, 1), i32))
    if not listed.type.is_static:  # it may be empty, which some runtimes fail on
        listed = core.pad_axis(listed, 0, 1, 0, -1)
    return core.reduce_any(core.equal(core.unsqueeze(core.iota([rank]), axes=(1,)), listed), axes=(1,))


def over(x: Value, axes: Value, compute: Callable[[Value, tuple[int, ...]], Value]) -> Value:
    """Apply `compute` to `x` on these axes. It must keep the rank, and give the same if it gets them one by one."""
    if axes.constant is not None or 0 in axes.shape:
        return compute(x, core.axes_of(() if 0 in axes.shape else core.integers(axes), x.rank))
    # A slice picks the old or the new tensor. Branches would do too, but OpenVINO can lose a tensor in a chain of them.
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
