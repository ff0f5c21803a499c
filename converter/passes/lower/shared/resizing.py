"""The two resizes that both sources have."""

from __future__ import annotations

from tensorferry import ops as core
from tensorferry.errors import Unsupported
from tensorferry.ir import Value
from tensorferry.ir.types import f32
from tensorferry.passes.lower.table import lowers


@lowers("tf.ResizeNearestNeighbor", "tfl.RESIZE_NEAREST_NEIGHBOR")
def resize_nearest(x: Value, size: Value, *, align_corners: bool, half_pixel_centers: bool) -> Value:
    x = core.with_rank(x, 4)
    return core.resize(x, size, mode="nearest", align_corners=align_corners, half_pixel=half_pixel_centers)


@lowers("tf.ResizeBilinear")
def resize_bilinear(x: Value, size: Value, *, align_corners: bool, half_pixel_centers: bool) -> Value:
    """The result is float32, whatever the image is."""
    x = core.cast(core.with_rank(x, 4), to=f32)
    return core.resize(x, size, mode="linear", align_corners=align_corners, half_pixel=half_pixel_centers)


@lowers("tfl.RESIZE_BILINEAR", limits="floats and quantized integers")
def resize_bilinear_in_type(x: Value, size: Value, *, align_corners: bool, half_pixel_centers: bool) -> Value:
    if not x.element.is_float:
        raise Unsupported(f"it interpolates {x.element} that is not quantized")
    return core.resize(x, size, mode="linear", align_corners=align_corners, half_pixel=half_pixel_centers)
