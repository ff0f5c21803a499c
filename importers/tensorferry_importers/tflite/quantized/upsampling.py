"""Bilinear resizing by a whole factor, in pools and convolutions, for an NPU that cannot resize as LiteRT rounds."""

from __future__ import annotations

import numpy as np

from tensorferry import ops as core
from tensorferry.ir import Value
from tensorferry.ir.types import i32
from tensorferry.ops.windows import no_padding
from tensorferry_importers.tflite.quantized import fused


def by_pool(x: Value, factor: int, sizes: tuple[int, ...]) -> Value:
    """For a grid that starts on the first pixel: repeat each pixel, and take means. Those have ties away from zero."""
    repeated = core.resize(
        x, [side * factor for side in x.shape[1:3]], mode="nearest", align_corners=False, half_pixel=False
    )
    pads = tuple((0, new + factor - 1 - int(old)) for new, old in zip(sizes, repeated.shape[1:3]))
    return core.average_pool(repeated, window=(factor, factor), strides=(1, 1), padding=pads)


def by_phases(x: Value, factor: int, *, ties_away: bool) -> Value:
    """For a grid of half pixels: each place within an old pixel is one depthwise convolution of two by two."""
    batch, height, width, channels = x.static_shape
    for axis in (1, 2):
        x = core.concat(core.narrow(x, axis, 0, 1), x, core.narrow(x, axis, x.shape[axis] - 1, 1), axis=axis)
    unit = 2 * factor
    places = [divmod(2 * phase + 1 + factor, unit) for phase in range(factor)]

    def phase(row: tuple[int, int], column: tuple[int, int]) -> Value:
        shares = np.outer([unit - row[1], row[1]], [unit - column[1], column[1]]).astype(np.int8)
        weights = core.const(np.broadcast_to(shares[..., None], (channels, 2, 2, 1)))
        image = core.slice_(x, [row[0], column[0]], [height + 1, width + 1], axes=(1, 2))
        sums = core.conv(
            image, weights, strides=(1, 1), dilations=(1, 1), padding=no_padding(2), groups=channels, zero_points=(0, 0)
        )
        return fused.narrowed(core.cast(sums, to=i32), x.element, 2 * factor.bit_length(), ties_away=ties_away)

    rows = [core.concat(*(phase(row, column) for column in places), axis=3) for row in places]
    return core.reshape(core.concat(*rows, axis=2), (batch, height * factor, width * factor, channels))
