"""The cells of every window, laid side by side, for the sliding ops that are neither a convolution nor a pool."""

from __future__ import annotations

from collections.abc import Sequence

from tensorferry.ir import Value
from tensorferry.ir.sizes import product
from tensorferry.ops.elementwise import add, mul
from tensorferry.ops.indexing import gather, iota
from tensorferry.ops.shapes import move_axis, narrow, replaced, reshape, unsqueeze
from tensorferry.ops.windows import Padding, pad_amounts, padded_image, slid_sizes, spans


def patches(
    x: Value, *, window: Sequence[int], strides: Sequence[int], dilations: Sequence[int], padding: Padding, fill: float
) -> Value:
    """[batch, *places, cells, channels], with the cells in row-major order and `fill` in those outside the image."""
    reach, channels = spans(window, dilations), x.shape[-1]
    places = slid_sizes(x.shape[1:-1], reach, strides, padding)
    x = padded_image(x, pad_amounts(x.shape[1:-1], reach, strides, padding), fill)
    for axis, count, cells, stride, gap in reversed(list(zip(range(1, x.rank), places, window, strides, dilations))):
        if stride == cells and gap == 1:
            x = reshape(narrow(x, axis, 0, count * cells), replaced(x.shape, axis, count, cells))
        else:
            x = gather(x, add(unsqueeze(mul(iota([count]), stride), axes=(1,)), mul(iota([cells]), gap)), axis=axis)
        x = move_axis(x, axis + 1, -2)
        x = reshape(x, (*x.shape[:-2], product(x.shape[-2:])))  # so that the rank stays within what targets allow
    return reshape(x, (*x.shape[:-1], product(window), channels))
