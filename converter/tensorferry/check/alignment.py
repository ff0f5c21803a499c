"""Finding how a converted model stores an inner tensor of the source. Files rarely say, so the values are compared."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tensorferry.check.comparison import is_float
from tensorferry.check.converted import channels_first
from tensorferry.data.fitting import to_real, to_steps
from tensorferry.ir import Array, Quantization, Value
from tensorferry.ir.types import element_of
from tensorferry.lowering.walk import ACTIVATION

_LIMITS = {"RELU": (0.0, np.inf), "RELU6": (0.0, 6.0), "RELU_N1_TO_1": (-1.0, 1.0)}


class Alignment(NamedTuple):
    """held = scale * (source.transpose(order).reshape(shape) + shift)"""

    order: tuple[int, ...]
    shape: tuple[int, ...]
    dtype: np.dtype[np.generic]
    shift: int = 0
    scale: float = 1.0
    steps: Quantization | None = None  # where it holds the floats of a trained range as integers
    limits: tuple[float, float] | None = None  # of the source's fused activation, where it holds the value before that

    def held(self, source: Array) -> Array:
        array = source.transpose(self.order).reshape(self.shape)
        if self.limits:  # what the source has clipped is put outside again, so that a missing activation shows
            array = array - (array <= self.limits[0]) + (array >= self.limits[1])
        if self.steps:
            return to_steps(array, element_of(self.dtype), self.steps)
        if self.shift:
            array = array.astype(np.int64) + self.shift
        if self.scale != 1:
            array = array * self.scale
        return np.asarray(array).astype(self.dtype, order="C", copy=False)

    def as_source(self, held: Array, like: Array) -> Array:
        if held.shape != self.shape:
            return held
        if self.steps:
            return to_real(held, self.steps).reshape(like.shape)
        if self.limits:
            held = np.clip(held, *self.limits)
        if is_float(held) and not is_float(like):
            held = np.rint(np.nan_to_num(held / self.scale)).astype(np.int64)
        if self.shift:
            held = held.astype(np.int64) - self.shift
        array = np.asarray(held).reshape([like.shape[axis] for axis in self.order]).transpose(np.argsort(self.order))
        return array.view(like.dtype) if array.dtype.kind in "iu" and array.itemsize == like.itemsize else array


def align(sources: Sequence[Array], helds: Sequence[Array], value: Value) -> list[Alignment] | None:
    """For each sample, the alignment that best turns the source's array into the held one. None if there is none."""
    if is_float(sources[0]) and helds[0].dtype in (np.int8, np.uint8):
        steps = _trained_steps(*(np.concatenate(side, None).astype(np.float64) for side in (sources, helds)))
        return steps and [
            Alignment(tuple(range(x.ndim)), held.shape, held.dtype, steps=steps) for x, held in zip(sources, helds)
        ]
    ways = [_nearest(source, held, value.type.quantization) for source, held in zip(sources, helds)]
    if None in ways:
        return None
    limits = _LIMITS.get(value.op.attrs.get(ACTIVATION, "")) if value.op and is_float(sources[0]) else None
    is_before = limits and any(held.min() < limits[0] or held.max() > limits[1] for held in helds)
    return [way._replace(limits=limits if is_before else None) for way in ways if way]


def _nearest(source: Array, held: Array, quantization: Quantization | None) -> Alignment | None:
    if source.size != held.size or not source.size or (is_float(source) and not is_float(held)):
        return None
    if source.dtype.hasobject != held.dtype.hasobject or np.iscomplexobj(source) != np.iscomplexobj(held):
        return None
    orders = [tuple(range(source.ndim))]
    if source.ndim > 2 and not source.dtype.hasobject:
        turned = channels_first(source.ndim)
        if tuple(source.shape[axis] for axis in turned) == held.shape:
            orders = [*orders, turned] if source.shape == held.shape else [turned, *orders]
    codes = [(0, 1.0)]
    if source.dtype in (np.uint8, np.int8) and source.dtype != held.dtype:
        codes.append((-128 if source.dtype == np.uint8 else 128, 1.0))
    if quantization and len(quantization.scales) == 1 and is_float(held) and not is_float(source):
        codes.append((-quantization.zero_points[0], quantization.scales[0]))
    ways = [Alignment(order, held.shape, held.dtype, *code) for order in orders for code in codes]
    if len(ways) == 1:
        return ways[0]
    with np.errstate(all="ignore"):
        return min(ways, key=lambda way: np.nansum(np.abs(way.as_source(held, source) - source.astype(np.float32))))


def _trained_steps(floats: Array, integers: Array) -> Quantization | None:
    """Recover the scale and zero point that map fake-quantized floats to these integers.

    The integers give a rough scale. The exact one is the nearest of which all the floats are multiples.
    """
    if floats.size != integers.size or not floats.size or not np.isfinite(floats).all():
        return None
    if not floats.std() or not integers.std():
        return None
    reach = np.abs(floats).max()
    likely = round(reach * integers.std() / floats.std())  # the number of steps up to the greatest entry
    for count in sorted(range(max(likely - 4, 1), likely + 5), key=lambda count: abs(count - likely)):
        counts = floats * (count / reach)
        if np.abs(counts - np.rint(counts)).max() < 1e-3:
            return Quantization((float(reach / count),), (round(float(np.median(integers - counts))),))
    return None
