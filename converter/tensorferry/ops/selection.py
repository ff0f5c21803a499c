"""Ops that pick entries by their values. How many they pick is known only when the model runs."""

from __future__ import annotations

from typing import Any

import numpy as np

from tensorferry.errors import Invalid
from tensorferry.ir import Array, Symbol, TensorType, Value
from tensorferry.ir.sizes import agreed
from tensorferry.ir.types import i32, i64
from tensorferry.ops.definition import Sizes, const, core_op


@core_op
def nonzero(x: Value) -> TensorType:
    """The coordinates of the true entries, one row for each, in row-major order. `x` is bool, of rank 1 or more."""
    return TensorType(i64, (Symbol(), x.rank))


@nonzero.shortcut
def _constant_nonzero(x: Value) -> Value | None:
    return None if x.constant is None else const(np.argwhere(x.constant), i64)


nonzero.evaluate = np.argwhere


@core_op
def unique(x: Value) -> list[TensorType]:
    """The different rows of `x` in the order in which they first come, which of them each row is, and their counts."""
    count = Symbol()
    return [x.type.with_shape((count, *x.shape[1:])), TensorType(i64, x.shape[:1]), TensorType(i64, (count,))]


@unique.evaluation
def _unique(x: Array) -> tuple[Array, Array, Array]:
    seen: dict[tuple[Any, ...], int] = {}
    which = np.array([seen.setdefault(tuple(x[at : at + 1].flat), len(seen)) for at in range(len(x))], np.int64)
    _, firsts, counts = np.unique(which, return_index=True, return_counts=True)
    return x[firsts], which, counts


@unique.shortcut
def _constant_unique(x: Value) -> list[Value] | None:
    if x.constant is None:
        return None
    return [const(array, element) for array, element in zip(_unique(x.constant), (x.element, i64, i64))]


@core_op
def survivors(boxes: Value, scores: Value, limit: Sizes, most_overlap: Value, floor: Value) -> TensorType:
    """Non-maximum suppression in float32: the positions of up to `limit` boxes, best first.

    Their scores are above `floor`, and none overlaps a better one by more than is allowed.
    """
    if (boxes.rank, scores.rank) != (2, 1):
        raise Invalid(f"{boxes.type!r} and {scores.type!r} are not boxes and their scores")
    agreed((boxes.shape[0], scores.shape[0]))
    agreed((boxes.shape[1], 4))
    return TensorType(i32, (Symbol(),))


@survivors.evaluation
def _survivors(boxes: Array, scores: Array, limit: Array, most_overlap: Array, floor: Array) -> Array:
    low, high = np.minimum(boxes[:, :2], boxes[:, 2:]), np.maximum(boxes[:, :2], boxes[:, 2:])
    areas = (high - low).prod(1)
    taken: list[int] = []
    for at in np.argsort(-scores, kind="stable")[: np.count_nonzero(scores > floor)]:
        shared = (np.minimum(high[at], high[taken]) - np.maximum(low[at], low[taken])).clip(0).prod(1)
        if not (shared / (areas[at] + areas[taken] - shared) > most_overlap).any():
            taken.append(at)
    return np.array(taken[: limit.item()], np.int32)
