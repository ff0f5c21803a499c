"""Reductions, running sums and searches along an axis."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from tensorferry import ops as core
from tensorferry.errors import Unsupported
from tensorferry.ir import Value
from tensorferry.ir.types import boolean, f32, f64, i32
from tensorferry.lowering.table import lowers
from tensorferry.ops.reductions import Reduction, running
from tensorferry.rewrite.translator import result_type
from tensorferry_importers.shared._axes import along, over, without


def reduced_axes(x: Value, axes: Value) -> tuple[int, ...]:
    return core.axes_of(core.integers(axes, "its axes"), x.rank)


def reduced(reduction: Reduction, x: Value, axes: Value, keep: bool) -> Value:
    if axes.constant is not None:
        return reduction(x, axes=reduced_axes(x, axes), keep=keep)
    if reduction is core.mean and x.element.is_integer:
        raise Unsupported("for a mean of integers, its axes must be a constant")
    kept = over(x, axes, lambda x, named: reduction(x, axes=named, keep=True))
    return kept if keep or 0 in axes.shape else without(kept, axes)


def _reducing(reduction: Reduction) -> Callable[..., Value]:
    def lowering(x: Value, axes: Value, *, keep_dims: bool) -> Value:
        return reduced(reduction, x, axes, keep_dims)

    return lowering


lowers("tf.Sum", "tfl.SUM")(_reducing(core.reduce_sum))
lowers("tf.Mean", "tfl.MEAN", limits="on integers, its axes must be constants")(_reducing(core.mean))
lowers("tf.Prod", "tfl.REDUCE_PROD")(_reducing(core.reduce_product))
lowers("tf.Max", "tfl.REDUCE_MAX")(_reducing(core.reduce_max))
lowers("tf.Min", "tfl.REDUCE_MIN")(_reducing(core.reduce_min))
lowers("tf.Any", "tfl.REDUCE_ANY")(_reducing(core.reduce_any))
lowers("tf.All", "tfl.REDUCE_ALL")(_reducing(core.reduce_all))


def true_count(flags: Value) -> Value:
    """How many are true along the last axis."""
    return core.reduce_sum(core.cast(flags, to=i32), axes=(flags.rank - 1,))


def _position_of_extreme(x: Value, axis: Value, smallest: bool) -> Value:
    x = core.cast(x, to=i32) if x.element is boolean else x
    return along(axis, x.rank, lambda at: core.argmax(x, axis=at, smallest=smallest, element=result_type().element))


@lowers("tf.ArgMax", "tfl.ARG_MAX", ignores=["output_type"])
def argmax(x: Value, axis: Value) -> Value:
    return _position_of_extreme(x, axis, smallest=False)


@lowers("tf.ArgMin", "tfl.ARG_MIN", ignores=["output_type"])
def argmin(x: Value, axis: Value) -> Value:
    return _position_of_extreme(x, axis, smallest=True)


@lowers("tf.Cumsum", "tfl.CUMSUM")
def cumsum(x: Value, axis: Value, *, exclusive: bool, reverse: bool) -> Value:
    return along(axis, x.rank, lambda at: running(x, at, partial(core.cumsum, axis=at), 0, exclusive, reverse))


@lowers("tf.TopKV2", "tfl.TOPK_V2", ignores=["sorted", "index_type"], limits="the result is always sorted")
def top_k(x: Value, count: Value) -> list[Value]:
    values, positions = core.top_k(x, core.entries(count))
    return [values, core.cast(positions, to=result_type(1).element)]


@lowers("tf.Bucketize", "tfl.BUCKETIZE")
def bucketize(x: Value, *, boundaries: tuple[float, ...]) -> Value:
    """Count from the top, which puts NaN in the last bucket."""
    x = x if x.element is f64 else core.cast(x, to=f32)
    above = core.less(core.unsqueeze(x, axes=(x.rank,)), core.cast(core.const(boundaries, f32), to=x.element))
    return core.sub(len(boundaries), true_count(above))
