"""Pools over channels-last images with one to three spatial axes. Padding is never part of a window."""

from __future__ import annotations

from functools import partial, reduce
from typing import Any

import numpy as np

from tensorferry.ir import Array, Symbol, TensorType, Value
from tensorferry.ir.types import element_of
from tensorferry.ops.definition import CoreOp, core_op
from tensorferry.ops.windows import Padding, explicit_padding, slid_sizes, taps


def _pooled_type(x: Value, window: tuple[int, ...], strides: tuple[int, ...], padding: Padding) -> TensorType:
    return x.type.with_shape((x.shape[0], *slid_sizes(x.shape[1:-1], window, strides, padding), x.shape[-1]))


def _simpler_pool(
    pool: CoreOp[..., Value], x: Value, *, window: tuple[int, ...], strides: tuple[int, ...], padding: Padding
) -> Value | None:
    """Make SAME explicit, and drop the cells of a large window that are outside the image from every place."""
    sizes = x.shape[1:-1]
    pads = explicit_padding(sizes, window, strides) if padding == "same" else None
    if pads is None:
        return None
    spans, amounts = list(window), list(pads)
    for axis, (size, span, stride, (first, last)) in enumerate(zip(sizes, window, strides, pads)):
        if not isinstance(size, Symbol) and size:
            leading, trailing = max(first - (size - 1) // stride * stride, 0), max(span - first - size, 0)
            spans[axis], amounts[axis] = span - leading - trailing, (first - leading, last - trailing)
    return pool(x, window=tuple(spans), strides=strides, padding=tuple(amounts))


@core_op
def max_pool(x: Value, *, window: tuple[int, ...], strides: tuple[int, ...], padding: Padding) -> TensorType:
    """As in TensorFlow and LiteRT, the search starts from the lowest finite number, and passes over NaN."""
    return _pooled_type(x, window, strides, padding)


@max_pool.evaluation
def _max_pool(x: Array, *, window: tuple[int, ...], strides: tuple[int, ...], padding: Padding) -> Array:
    least = np.array(element_of(x.dtype).finite_bounds[0], x.dtype)
    cells = (seen for _, seen in taps(x, window, strides, (1,) * len(window), padding, least.item()))
    return reduce(np.fmax, cells, least)


@core_op
def average_pool(x: Value, *, window: tuple[int, ...], strides: tuple[int, ...], padding: Padding) -> TensorType:
    """The mean of the cells that are inside the image. For integers it is rounded, with ties away from zero."""
    return _pooled_type(x, window, strides, padding)


@average_pool.evaluation
def _average_pool(x: Array, *, window: tuple[int, ...], strides: tuple[int, ...], padding: Padding) -> Any:
    def summed(image: Array) -> Any:
        return sum(seen for _, seen in taps(image, window, strides, (1,) * len(window), padding))

    means = summed(x.astype(np.float64)) / summed(np.ones((1, *x.shape[1:-1], 1)))
    return np.trunc(means + np.copysign(0.5, means)) if x.dtype.kind in "iu" else means


max_pool.simpler = partial(_simpler_pool, max_pool)
average_pool.simpler = partial(_simpler_pool, average_pool)
