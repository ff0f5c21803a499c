"""Nearest resizing, which both sources have alike, and TensorFlow's bilinear one."""

from __future__ import annotations

from tensorferry import ops as core
from tensorferry.ir import Value
from tensorferry.ir.types import f32
from tensorferry.lowering.table import lowers


@lowers("tf.ResizeNearestNeighbor", "tfl.RESIZE_NEAREST_NEIGHBOR")
def resize_nearest(x: Value, size: Value, *, align_corners: bool, half_pixel_centers: bool) -> Value:
    x, size = core.with_rank(x, 4), core.assume_shape(size, shape=(2,))
    return core.resize(x, size, mode="nearest", align_corners=align_corners, half_pixel=half_pixel_centers)


@lowers("tf.ResizeBilinear")
def resize_bilinear(x: Value, size: Value, *, align_corners: bool, half_pixel_centers: bool) -> Value:
    """The result is float32, whatever the image is."""
    x, size = core.cast(core.with_rank(x, 4), to=f32), core.assume_shape(size, shape=(2,))
    return core.resize(x, size, mode="linear", align_corners=align_corners, half_pixel=half_pixel_centers)
