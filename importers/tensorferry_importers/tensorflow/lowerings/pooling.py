"""Pools, and the other ops that slide a window without weighing its cells."""

from __future__ import annotations

import math
from operator import gt

import numpy as np

from tensorferry import ops as core
from tensorferry.errors import Invalid, Unsupported
from tensorferry.ir import Element, Value
from tensorferry.ir.sizes import product
from tensorferry.ir.types import i32
from tensorferry.lowering.table import lowers
from tensorferry.ops.patches import patches
from tensorferry.ops.windows import pad_amounts
from tensorferry_importers.shared._windows import (
    channels_last,
    in_format,
    is_channels_first,
    padding_of,
    spatial_steps,
)

Steps = tuple[int, ...]


def _max_pool(x: Value, ksize: Steps, strides: Steps, mode: str, explicit: Steps, data_format: str) -> Value:
    x = channels_last(core.with_rank(x, len(ksize)), data_format)
    if not is_channels_first(data_format) and (depth := ksize[-1]) > 1:
        if ksize != strides or math.prod(ksize) != depth:
            raise Invalid("a pool over channels must have a stride equal to its window, and pool nothing else")
        return core.reduce_max(core.reshape(x, (*x.shape[:-1], x.shape[-1] // depth, depth)), axes=(x.rank,))
    pooled = core.max_pool(
        x,
        window=spatial_steps(ksize, "window", data_format),
        strides=spatial_steps(strides, "strides", data_format),
        padding=padding_of(mode, x.rank - 2, explicit, data_format),
    )
    return in_format(pooled, data_format)


@lowers("tf.MaxPool", "tf.MaxPool3D")
def max_pool(
    x: Value, *, ksize: Steps, strides: Steps, padding: str, data_format: str, explicit_paddings: Steps = ()
) -> Value:
    return _max_pool(x, ksize, strides, padding, explicit_paddings, data_format)


@lowers("tf.MaxPoolV2", limits="a constant window and constant strides")
def max_pool_v2(x: Value, ksize: Value, strides: Value, *, padding: str, data_format: str) -> Value:
    window, steps = core.integers(ksize, "its window"), core.integers(strides, "its strides")
    return _max_pool(x, window, steps, padding, (), data_format)


@lowers("tf.AvgPool", "tf.AvgPool3D")
def average_pool(x: Value, *, ksize: Steps, strides: Steps, padding: str, data_format: str) -> Value:
    pooled = core.average_pool(
        channels_last(core.with_rank(x, len(ksize)), data_format),
        window=spatial_steps(ksize, "window", data_format),
        strides=spatial_steps(strides, "strides", data_format),
        padding=padding_of(padding, len(ksize) - 2),
    )
    return in_format(pooled, data_format)


def _patches(x: Value, ksize: Steps, strides: Steps, rates: Steps, padding: str, fill: float) -> Value:
    return patches(
        core.with_rank(x, len(ksize)),
        window=spatial_steps(ksize, "window"),
        strides=spatial_steps(strides, "strides"),
        dilations=spatial_steps(rates, "rates"),
        padding=padding_of(padding, len(ksize) - 2),
        fill=fill,
    )


@lowers("tf.MaxPoolWithArgmax")
def max_pool_with_argmax(
    x: Value, *, ksize: Steps, strides: Steps, padding: str, Targmax: Element, include_batch_in_index: bool
) -> list[Value]:
    """The position counts entries of `x` in row-major order. The first of equal ones wins."""
    least = x.element.bounds[0] if x.element.is_integer else -math.inf
    cell = core.argmax(_patches(x, ksize, strides, (1, 1, 1, 1), padding, least), axis=3, element=i32)
    row = core.div(cell, ksize[2])
    within = [row, core.sub(cell, core.mul(row, ksize[2]))]
    pads = pad_amounts(x.shape[1:3], ksize[1:3], strides[1:3], padding_of(padding, 2))

    def along(axis: int) -> Value:
        return core.reshape(core.iota([cell.shape[axis]]), core.replaced((1, 1, 1, 1), axis, -1))

    position = along(0) if include_batch_in_index else core.scalar(0, i32)
    for axis, offset, (before, _) in zip((1, 2), within, pads):
        start = core.sub(core.mul(along(axis), strides[axis]), core.size_value(before, i32))
        coordinate = core.maximum(core.add(start, offset), 0)  # padding wins only where all cells equal it
        position = core.add(core.mul(position, core.size_value(x.shape[axis], i32)), coordinate)
    position = core.add(core.mul(position, core.size_value(x.shape[3], i32)), along(3))
    return [_max_pool(x, ksize, strides, padding, (), "NHWC"), core.cast(position, to=Targmax)]


@lowers("tf.MaxPoolGrad", limits="SAME or VALID padding")
def unpool(
    x: Value, pooled: Value, values: Value, *, ksize: Steps, strides: Steps, padding: str, data_format: str
) -> Value:
    """Each value goes to the place of its window's maximum. Decoders use this gradient to undo a pool."""
    x, values = (channels_last(core.with_rank(each, 4), data_format) for each in (x, values))
    ksize, strides = ((1, *spatial_steps(steps, "window and strides", data_format), 1) for steps in (ksize, strides))
    _, places = max_pool_with_argmax(
        x, ksize=ksize, strides=strides, padding=padding, Targmax=i32, include_batch_in_index=True
    )
    zeros, overlaps = core.full([product(x.shape)], 0, like=x), any(map(gt, ksize, strides))
    places, values = core.reshape(places, [-1]), core.reshape(values, [-1])
    spread = core.scatter(zeros, places, values, combine="add" if overlaps else "replace", unique=not overlaps)
    return in_format(core.reshape(spread, x.shape), data_format)


@lowers("tf.MaxPoolGradV2", limits="a constant window and constant strides")
def unpool_v2(
    x: Value, pooled: Value, values: Value, ksize: Value, strides: Value, *, padding: str, data_format: str
) -> Value:
    window, steps = core.integers(ksize, "its window"), core.integers(strides, "its strides")
    return unpool(x, pooled, values, ksize=window, strides=steps, padding=padding, data_format=data_format)


@lowers("tf.Dilation2D", limits="floats")
def dilation(x: Value, filter: Value, *, strides: Steps, rates: Steps, padding: str) -> Value:
    if not x.element.is_float:
        raise Unsupported(f"it works on {x.element}, and only floats are supported")
    height, width, channels = filter.shape
    cells = _patches(x, (1, int(height), int(width), 1), strides, rates, padding, -math.inf)
    greatest = core.reduce_max(core.add(cells, core.reshape(filter, (height * width, channels))), axes=(3,))
    lowest = np.nextafter(*np.array([-math.inf, 0], x.element.dtype))  # for a window whose cells all miss the image
    return core.maximum(greatest, float(lowest))


@lowers("tf.ExtractImagePatches", "tf.ExtractVolumePatches")
def extract_patches(x: Value, *, ksizes: Steps, strides: Steps, padding: str, rates: Steps = (1,) * 5) -> Value:
    cells = _patches(x, ksizes, strides, rates, padding, 0)
    return core.reshape(cells, (*cells.shape[:-2], product(cells.shape[-2:])))
