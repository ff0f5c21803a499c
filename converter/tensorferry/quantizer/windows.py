"""The geometry of a convolution or a pool. An `image` is the shape that it slides over."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tensorferry.ir import Array, Op
from tensorferry.ops.windows import same_pads, slid_sizes, spans

Sizes = tuple[int, ...]


class Window(NamedTuple):
    size: Sizes
    strides: Sizes
    dilations: Sizes
    is_padded: bool

    @staticmethod
    def of(op: Op) -> Window:
        attrs = op.attrs
        is_pool = "filter_height" in attrs
        size = (attrs["filter_height"], attrs["filter_width"]) if is_pool else op.operands[1].static_shape[1:3]
        dilations = attrs.get("dilation_h_factor", 1), attrs.get("dilation_w_factor", 1)
        return Window(size, (attrs["stride_h"], attrs["stride_w"]), dilations, attrs["padding"] == "SAME")

    def pads(self, image: Sizes) -> list[Sizes]:
        axes = zip(image[1:3], spans(self.size, self.dilations), self.strides)
        return [tuple(map(int, same_pads(*axis))) if self.is_padded else (0, 0) for axis in axes]

    def places(self, image: Sizes) -> Sizes:
        """The batch, the height and the width of the result."""
        reach = spans(self.size, self.dilations)
        sizes = slid_sizes(image[1:3], reach, self.strides, "same" if self.is_padded else ((0, 0), (0, 0)))
        return image[0], *map(int, sizes)

    def pixels(self, image: Sizes) -> Array:
        """For each place of the result and each cell of the window, the number of its pixel, or -1 in padding."""
        numbers = self.padded(np.arange(1, math.prod(image[:3]) + 1, dtype=np.int32).reshape(*image[:3], 1)) - 1
        return np.stack([seen.reshape(-1) for _, _, seen in self.taps(numbers, self.places(image))], axis=1)

    def padded(self, x: Array) -> Array:
        return np.pad(x, ((0, 0), *self.pads(x.shape), (0, 0)))

    def blank(self, image: Sizes) -> tuple[Array, Array]:
        """A padded image of zeros, and the view of it without the padding."""
        (top, bottom), (left, right), (batch, height, width, channels) = *self.pads(image), image
        padded = np.zeros((batch, top + height + bottom, left + width + right, channels), np.float32)
        return padded, padded[:, top : top + height, left : left + width]

    def taps(self, padded: Array, result: Sizes) -> Iterator[tuple[int, int, Array]]:
        """For each cell of the window, a view of what it sees from every place of the result."""
        for row, column in np.ndindex(*self.size):
            seen = padded[:, row * self.dilations[0] :: self.strides[0], column * self.dilations[1] :: self.strides[1]]
            yield row, column, seen[:, : result[1], : result[2]]
