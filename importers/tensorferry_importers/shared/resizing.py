"""The two resizes that both sources have."""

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


@lowers("tfl.RESIZE_BILINEAR", limits="floats, int8, uint8 and int16")
def resize_bilinear_in_type(x: Value, size: Value, *, align_corners: bool, half_pixel_centers: bool) -> Value:
    if x.element.is_integer:  # LiteRT's quantized kernel takes no notice of scales
        from tensorferry_importers.tflite.quantized.kernels import resizing
        from tensorferry_importers.tflite.quantized.tensors import Encoded, unsigned

        image, sizes = Encoded(x, x.type), Encoded(size, size.type)
        steps = resizing.resize_bilinear(
            image, sizes, align_corners=align_corners, half_pixel_centers=half_pixel_centers
        )
        return unsigned(steps) if image.shift else steps
    return core.resize(x, size, mode="linear", align_corners=align_corners, half_pixel=half_pixel_centers)
