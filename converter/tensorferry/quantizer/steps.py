"""From a range of real values to the scale and zero point that cover it, and from floats to those steps."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from tensorferry.ir import Array, Element, Quantization
from tensorferry.ir.types import i8

MOST_WEIGHT = 127  # weights are symmetric, so -128 is not used


class Range(NamedTuple):
    low: float
    high: float

    @staticmethod
    def of(array: Array) -> Range:
        """The range of an array's finite entries, including 0."""
        finite = np.isfinite(array)
        return Range(float(array.min(initial=0, where=finite)), float(array.max(initial=0, where=finite)))

    @property
    def reach(self) -> float:
        return max(-self.low, self.high)

    def within(self, other: Range) -> Range:
        return Range(*(min(max(end, other.low), other.high) for end in self))


def union(ranges: Iterable[Range]) -> Range:
    lows, highs = zip(*ranges)
    return Range(min(lows), max(highs))


def steps_for(range: Range, element: Element, finest: float = 0.0) -> Quantization:
    """Zero is always a step. For int16 it is the middle one, as LiteRT's kernels demand.

    An int16 scale is a power of two. That costs at most one bit, and lets an NPU add two tensors in a single op.
    """
    low, high = min(range.low, 0.0), max(range.high, 0.0)
    scale = (high - low) / 255 if element is i8 else max(-low, high) / element.bounds[1]
    scale = float(np.float32(max(scale if scale > 1e-30 else 2.0**-element.bits, finest)))
    if element is i8:
        return Quantization((scale,), (round(-128 - low / scale),))
    return Quantization((2.0 ** math.ceil(math.log2(scale)),), (0,))


def stored(array: Array, steps: Quantization, element: Element) -> Array:
    """Quantize an array with one scale and zero point."""
    nearest = np.rint(np.nan_to_num(array.astype(np.float64)) / steps.scales[0]) + steps.zero_points[0]
    return np.asarray(np.clip(nearest, *element.bounds), element.dtype)


def as_rows(weights: Array, axis: int) -> Array:
    """A layer's weights with one row for each of its output channels."""
    return np.moveaxis(weights, axis, 0).reshape(weights.shape[axis], -1)


def from_rows(rows: Array, shape: tuple[int, ...], axis: int) -> Array:
    return np.ascontiguousarray(np.moveaxis(rows.reshape(shape[axis], *shape[:axis], *shape[axis + 1 :]), 0, axis))


def weight_scales(rows: Array) -> Array:
    """A scale for each row. A row of zeros could have any, and takes the greatest."""
    scales = np.abs(rows).max(axis=1, initial=0) / np.float32(MOST_WEIGHT)
    return np.where(scales > 1e-30, scales, max(scales.max(initial=0), np.float32(2**-20)))
