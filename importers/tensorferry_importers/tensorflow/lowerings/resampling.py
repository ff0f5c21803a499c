"""Resizes in which a new pixel is a weighted sum of several old ones, along one axis and then the other."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from tensorferry import ops as core
from tensorferry.errors import Invalid
from tensorferry.ir import Size, Value
from tensorferry.ir.types import f32, i32
from tensorferry.lowering.table import lowers
from tensorferry.ops.resizing import pixel_at, resize_scale
from tensorferry.ops.series import polynomial

# For an axis, its old size and its new one: where the old pixels are and their weights, both as [new size, taps].
Taps = Callable[[int, Size, Size], tuple[Value, Value]]
_CUBIC_STEPS = 1024  # TensorFlow reads the weights of a bicubic resize from a table with this many steps to a pixel


def _resampled(x: Value, size: Value, taps: Taps) -> Value:
    x = core.cast(core.with_rank(x, 4), to=f32)
    for axis, new in zip((1, 2), core.entries(size), strict=True):
        positions, weights = taps(axis, x.shape[axis], new)
        seen = core.gather(x, pixel_at(positions, x.shape[axis]), axis=axis)
        x = core.reduce_sum(core.mul(seen, core.unsqueeze(weights, axes=tuple(range(2, 5 - axis)))), axes=(axis + 1,))
    return x


def _new_pixels(new: Size) -> Value:
    return core.unsqueeze(core.iota([new], element=f32), axes=(1,))


def _counting_from(first: Value, reach: Value) -> Value:
    """As many whole positions from `first` on as a stretch of length `reach` can touch."""
    return core.add(first, core.iota(core.entries(core.add(core.cast(core.ceil(reach), to=i32), 1)), element=f32))


def _zero_unless(condition: Value, x: Value) -> Value:
    return core.select(condition, x, core.scalar(0, like=x))


def _normalized_inside(positions: Value, weights: Value, old: Size) -> Value:
    """Leave out the taps that miss the image, and make the others add up to one."""
    is_inside = core.logical_and(core.greater_equal(positions, 0), core.less(positions, core.size_value(old, f32)))
    weights = _zero_unless(is_inside, weights)
    total = core.reduce_sum(weights, axes=(1,), keep=True)
    return _zero_unless(core.greater(core.abs_(total), 1000 * float(np.finfo("f4").tiny)), core.div(weights, total))


def _cubic(distance: Value, b: float, c: float) -> Value:
    """The Mitchell-Netravali family."""
    near = polynomial(distance, (1 - b / 3, 0, 2 * b + c - 3, 2 - 1.5 * b - c))
    far = polynomial(distance, (4 * b / 3 + 4 * c, -2 * b - 8 * c, b + 5 * c, -b / 6 - c))
    return core.select(core.less(distance, 1), near, _zero_unless(core.less(distance, 2), far))


def _lanczos(distance: Value, radius: int) -> Value:
    angle = core.mul(distance, math.pi)
    ripple = core.div(
        core.mul(core.mul(core.sin(angle), core.sin(core.div(angle, radius))), radius), core.square(angle)
    )
    ripple = _zero_unless(core.less_equal(distance, radius), ripple)
    return core.select(core.less_equal(distance, 1e-3), core.scalar(1, f32), ripple)


def _box(distance: Value) -> Value:
    return core.mul(core.add(core.sign(core.sub(0.5, distance)), 1), 0.5)


# The radius of each kernel, and its value at a distance.
_KERNELS: dict[str, tuple[float, Callable[[Value], Value]]] = {
    "box": (1, _box),
    "triangle": (1, lambda distance: core.relu(core.sub(1, distance))),
    "gaussian": (1.5, lambda far: _zero_unless(core.less(far, 1.5), core.exp(core.mul(core.square(far), -2)))),
    "keyscubic": (2, partial(_cubic, b=0, c=0.5)),
    "mitchellcubic": (2, partial(_cubic, b=1 / 3, c=1 / 3)),
    **{f"lanczos{radius}": (radius, partial(_lanczos, radius=radius)) for radius in (1, 3, 5)},
}


@lowers("tf.ResizeBicubic")
def resize_bicubic(x: Value, size: Value, *, align_corners: bool, half_pixel_centers: bool) -> Value:
    def taps(axis: int, old: Size, new: Size) -> tuple[Value, Value]:
        shift, offsets = 0.5 * half_pixel_centers, core.const([-1, 0, 1, 2], f32)
        centres = core.sub(core.mul(core.add(_new_pixels(new), shift), resize_scale(old, new, align_corners)), shift)
        below = core.floor(centres)
        share = core.div(core.round_half_even(core.mul(core.sub(centres, below), _CUBIC_STEPS)), _CUBIC_STEPS)
        positions = core.add(below, offsets)
        weights = _cubic(core.abs_(core.sub(share, offsets)), b=0, c=0.5 if half_pixel_centers else 0.75)
        return positions, _normalized_inside(positions, weights, old) if half_pixel_centers else weights

    return _resampled(x, size, taps)


@lowers("tf.ResizeArea")
def resize_area(x: Value, size: Value, *, align_corners: bool) -> Value:
    def taps(axis: int, old: Size, new: Size) -> tuple[Value, Value]:
        scale = resize_scale(old, new, align_corners)
        if align_corners:  # a single old pixel gives a scale of 0, and is just repeated
            scale = core.select(core.equal(scale, 0), core.scalar(1, f32), scale)
        start, end = core.mul(_new_pixels(new), scale), core.mul(core.add(_new_pixels(new), 1), scale)
        positions = _counting_from(core.floor(start), scale)
        covered = core.relu(core.sub(core.minimum(core.add(positions, 1), end), core.maximum(positions, start)))
        return positions, core.div(covered, scale)

    return _resampled(x, size, taps)


@lowers("tf.ScaleAndTranslate")
def scale_and_translate(
    x: Value, size: Value, scales: Value, translations: Value, *, kernel_type: str, antialias: bool
) -> Value:
    if kernel_type.lower() not in _KERNELS:
        raise Invalid(f"there is no kernel_type {kernel_type!r}")
    radius, kernel = _KERNELS[kernel_type.lower()]

    def taps(axis: int, old: Size, new: Size) -> tuple[Value, Value]:
        step, extent = core.div(1, core.narrow(scales, 0, axis - 1, 1)), core.size_value(old, f32)
        shift = core.mul(step, core.narrow(translations, 0, axis - 1, 1))
        centres = core.sub(core.mul(core.add(_new_pixels(new), 0.5), step), shift)
        stretch = core.maximum(step, 1) if antialias else core.scalar(1, f32)
        reach = core.mul(stretch, radius)
        first = core.relu(core.ceil(core.sub(core.sub(centres, reach), 0.5)))
        positions = _counting_from(first, core.minimum(core.mul(reach, 2), extent))
        weights = kernel(core.abs_(core.mul(core.sub(core.add(positions, 0.5), centres), core.div(1, stretch))))
        is_inside = core.logical_and(core.greater_equal(centres, 0), core.less_equal(centres, extent))
        return positions, _zero_unless(is_inside, _normalized_inside(positions, weights, old))

    return _resampled(x, size, taps)
