"""Reductions, running sums and searches along an axis."""

from __future__ import annotations

from collections.abc import Callable

from tensorferry import ops as core
from tensorferry.ir import Value
from tensorferry.ir.types import boolean, f32, f64, i32
from tensorferry.lowering.table import lowers
from tensorferry.ops.operands import axis_in
from tensorferry.ops.reductions import Reduction, running
from tensorferry.rewrite.translator import result_type
from tensorferry_importers.shared.shapes import CONSTANT_AXES


def reduced_axes(x: Value, axes: Value) -> tuple[int, ...]:
    return core.axes_of(core.integers(axes, "its axes"), x.rank)


def _reducing(reduction: Reduction) -> Callable[..., Value]:
    def lowering(x: Value, axes: Value, *, keep_dims: bool) -> Value:
        return reduction(x, axes=reduced_axes(x, axes), keep=keep_dims)

    return lowering


lowers("tf.Sum", "tfl.SUM", limits=CONSTANT_AXES)(_reducing(core.reduce_sum))
lowers("tf.Mean", "tfl.MEAN", limits=CONSTANT_AXES)(_reducing(core.mean))
lowers("tf.Prod", "tfl.REDUCE_PROD", limits=CONSTANT_AXES)(_reducing(core.reduce_product))
lowers("tf.Max", "tfl.REDUCE_MAX", limits=CONSTANT_AXES)(_reducing(core.reduce_max))
lowers("tf.Min", "tfl.REDUCE_MIN", limits=CONSTANT_AXES)(_reducing(core.reduce_min))
lowers("tf.Any", "tfl.REDUCE_ANY", limits=CONSTANT_AXES)(_reducing(core.reduce_any))
lowers("tf.All", "tfl.REDUCE_ALL", limits=CONSTANT_AXES)(_reducing(core.reduce_all))


def _position_of_extreme(x: Value, axis: Value, smallest: bool) -> Value:
    x = core.cast(x, to=i32) if x.element is boolean else x
    return core.argmax(x, axis=axis_in(x, axis), smallest=smallest, element=result_type().element)


@lowers("tf.ArgMax", "tfl.ARG_MAX", ignores=["output_type"], limits=CONSTANT_AXES)
def argmax(x: Value, axis: Value) -> Value:
    return _position_of_extreme(x, axis, smallest=False)


@lowers("tf.ArgMin", "tfl.ARG_MIN", ignores=["output_type"], limits=CONSTANT_AXES)
def argmin(x: Value, axis: Value) -> Value:
    return _position_of_extreme(x, axis, smallest=True)


@lowers("tf.Cumsum", "tfl.CUMSUM", limits=CONSTANT_AXES)
def cumsum(x: Value, axis: Value, *, exclusive: bool, reverse: bool) -> Value:
    along = axis_in(x, axis)
    return running(x, along, lambda terms: core.cumsum(terms, axis=along), 0, exclusive, reverse)


@lowers("tf.TopKV2", "tfl.TOPK_V2", ignores=["sorted", "index_type"], limits="the result is always sorted")
def top_k(x: Value, count: Value) -> list[Value]:
    values, positions = core.top_k(x, core.entries(count))
    return [values, core.cast(positions, to=result_type(1).element)]


@lowers("tf.Bucketize", "tfl.BUCKETIZE")
def bucketize(x: Value, *, boundaries: tuple[float, ...]) -> Value:
    """Count from the top, which puts NaN in the last bucket."""
    x = x if x.element is f64 else core.cast(x, to=f32)
    above = core.less(core.unsqueeze(x, axes=(x.rank,)), core.cast(core.const(boundaries, f32), to=x.element))
    return core.sub(len(boundaries), core.reduce_sum(core.cast(above, to=i32), axes=(x.rank,)))
