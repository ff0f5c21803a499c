"""Bilinear resizing, which keeps the type of its image here, unlike TensorFlow's."""

from __future__ import annotations

from tensorferry import ops as core
from tensorferry.ir import Value
from tensorferry.lowering.table import lowers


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
