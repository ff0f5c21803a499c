"""What convolutions and pools share: a window that slides over the axes between the batch and the channels."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, Literal, TypeAlias

import numpy as np

from tensorferry.errors import Invalid
from tensorferry.ir import Array, Shape, Size, Symbol, Value
from tensorferry.ir.sizes import ceil_div, is_static, larger, shape_text
from tensorferry.ops.operands import scalar
from tensorferry.ops.shapes import pad

Pads: TypeAlias = tuple[tuple[int, int], ...]  # before and after, for each spatial axis
Padding: TypeAlias = Pads | Literal["same"]  # "same" is left only while it depends on an open size


def no_padding(rank: int) -> Pads:
    return ((0, 0),) * rank


def spans(window: Sequence[Size], dilations: Sequence[int]) -> tuple[int, ...]:
    """How far a dilated window reaches."""
    return tuple((int(size) - 1) * dilation + 1 for size, dilation in zip(window, dilations, strict=True))


def same_pads(size: Size, span: int, stride: int) -> tuple[Size, Size]:
    """TensorFlow's SAME on one axis: the odd cell goes after the data."""
    needed = span - 1 if stride == 1 or span == 1 else larger((ceil_div(size, stride) - 1) * stride + span - size, 0)
    return needed // 2, needed - needed // 2


def pad_amounts(
    sizes: Sequence[Size], window: Sequence[int], strides: Sequence[int], padding: Padding
) -> tuple[tuple[Size, Size], ...]:
    _check_window(window, strides)
    if padding != "same":
        return padding
    return tuple(same_pads(*axis) for axis in zip(sizes, window, strides, strict=True))


def explicit_padding(sizes: Sequence[Size], window: Sequence[int], strides: Sequence[int]) -> Pads | None:
    """What SAME means here, or None if that depends on an open size."""
    pads: Any = pad_amounts(sizes, window, strides, "same")
    return pads if all(map(is_static, pads)) else None


def _check_window(window: Sequence[int], strides: Sequence[int]) -> None:
    if min((*window, *strides)) < 1:
        raise Invalid(f"its window {shape_text(window)} and strides {shape_text(strides)} must be positive")


def padded_image(x: Value, pads: Sequence[tuple[Size, Size]], fill: float) -> Value:
    """Pad the axes between the batch and the channels."""
    before, after = zip((0, 0), *pads, (0, 0))
    return pad(x, before, after, scalar(fill, like=x))


def slid_sizes(sizes: Sequence[Size], window: Sequence[int], strides: Sequence[int], padding: Padding) -> Shape:
    """How many places the window takes on each axis."""
    _check_window(window, strides)
    if padding == "same":
        return tuple(ceil_div(size, stride) for size, stride in zip(sizes, strides, strict=True))
    axes = zip(sizes, window, strides, padding, strict=True)
    result = tuple((size + (sum(pads) - span + stride)) // stride for size, span, stride, pads in axes)
    if any(not isinstance(size, Symbol) and size < 0 for size in result):
        raise Invalid(f"its window {shape_text(window)} does not fit in {shape_text(sizes)}")
    return result


def taps(
    x: Array, window: Sequence[int], strides: Sequence[int], dilations: Sequence[int], padding: Padding, fill: float = 0
) -> Iterator[tuple[tuple[int, ...], Array]]:
    """For each cell of the window, its position and the input entries that it covers as the window slides."""
    reach = spans(window, dilations)
    sizes = slid_sizes(x.shape[1:-1], reach, strides, padding)
    pads: Any = pad_amounts(x.shape[1:-1], reach, strides, padding)
    x = np.pad(x, ((0, 0), *pads, (0, 0)), constant_values=fill)
    for cell in np.ndindex(*window):
        axes = zip(cell, dilations, sizes, strides)
        yield cell, x[:, *(slice(at * gap, at * gap + size * stride, stride) for at, gap, size, stride in axes)]
