"""Reductions, running results and searches that only TensorFlow has."""

from __future__ import annotations

import math
from collections.abc import Callable

from tensorferry import ops as core
from tensorferry.ir import Value
from tensorferry.ir.types import f64, i32
from tensorferry.lowering.table import lowers
from tensorferry.ops.complex import magnitude, parts
from tensorferry.ops.reductions import running
from tensorferry.rewrite.translator import result_type
from tensorferry_importers.shared._axes import along
from tensorferry_importers.shared.reductions import reduced, true_count


@lowers("tf.EuclideanNorm")
def euclidean_norm(x: Value, axes: Value, *, keep_dims: bool) -> Value:
    sizes = magnitude(parts(x)) if x.element.kind == "complex" else x
    squares = reduced(core.reduce_sum, core.square(sizes), axes, keep_dims)
    return core.cast(core.sqrt(squares if squares.element.is_float else core.cast(squares, to=f64)), to=x.element)


def _scanning(combine: Callable[[Value, Value], Value], neutral: float) -> Callable[..., Value]:
    def lowering(x: Value, axis: Value, *, exclusive: bool, reverse: bool) -> Value:
        def scanned(at: int) -> Value:
            return running(x, at, lambda terms: core.scan(terms, at, combine, neutral), neutral, exclusive, reverse)

        return along(axis, x.rank, scanned)

    return lowering


def _log_add_exp(x: Value, y: Value) -> Value:
    low, high = core.minimum(x, y), core.maximum(x, y)
    gap = core.select(core.equal(low, high), core.scalar(0, like=x), core.sub(low, high))  # also for two infinities
    return core.add(high, core.log1p(core.exp(gap)))


lowers("tf.Cumprod")(_scanning(core.mul, 1))
lowers("tf.CumulativeLogsumexp")(_scanning(_log_add_exp, -math.inf))


@lowers("tf.TopK", ignores=["sorted"], limits="the result is always sorted")
def top_k(x: Value, *, k: int) -> list[Value]:
    return core.top_k(x, [k])


@lowers("tf.NthElement")
def nth_element(x: Value, n: Value, *, reverse: bool) -> Value:
    last, (position,) = x.rank - 1, core.entries(n)
    count = position + 1 if reverse else x.shape[last] - position
    return core.squeeze(core.narrow(core.top_k(x, [count])[0], last, count - 1, 1), axes=(last,))


@lowers("tf.InTopK", "tf.InTopKV2")
def in_top_k(scores: Value, targets: Value, count: Value | None = None, *, k: int = 0) -> Value:
    """Ties count as in. A target out of range, or a score that is not finite, makes the row false."""
    classes = core.iota(scores.shape[1:], element=targets.element)
    chosen = core.equal(core.unsqueeze(targets, axes=(1,)), classes)
    own = core.reduce_sum(core.select(chosen, scores, core.scalar(0, like=scores)), axes=(1,), keep=True)
    ranks_in = core.less(true_count(core.greater(scores, own)), k if count is None else core.cast(count, to=i32))
    finite = core.reduce_all(core.less(core.abs_(scores), math.inf), axes=(1,))
    return core.logical_and(ranks_in, core.logical_and(finite, core.reduce_any(chosen, axes=(1,))))


def _searching(precedes: Callable[[Value, Value], Value]) -> Callable[[Value, Value], Value]:
    def lowering(ordered: Value, wanted: Value) -> Value:
        ahead = precedes(core.unsqueeze(ordered, axes=(1,)), core.unsqueeze(wanted, axes=(2,)))
        return core.cast(true_count(ahead), to=result_type().element)

    return lowering


lowers("tf.LowerBound", ignores=["out_type"])(_searching(core.less))
lowers("tf.UpperBound", ignores=["out_type"])(_searching(lambda entry, x: core.logical_not(core.less(x, entry))))
