"""Resizing images, with the float32 coordinate arithmetic of TensorFlow and LiteRT."""

from __future__ import annotations

from typing import Literal

from tensorferry.errors import Invalid, Unsupported
from tensorferry.ir import Size, TensorType, Value
from tensorferry.ir.sizes import shape_text
from tensorferry.ir.types import f32, i32
from tensorferry.limits import MAX_IMAGE_SIDE
from tensorferry.ops import elementwise as e
from tensorferry.ops.arithmetic import round_half_away
from tensorferry.ops.definition import Sizes, core_op
from tensorferry.ops.indexing import gather, iota
from tensorferry.ops.measuring import size_value
from tensorferry.ops.operands import entries
from tensorferry.ops.shapes import checked_shape, unsqueeze


@core_op
def resize(
    x: Value, sizes: Sizes, *, mode: Literal["nearest", "linear"], align_corners: bool, half_pixel: bool
) -> TensorType:
    """Give an NHWC image another height and width. "linear" is for floats."""
    new = checked_shape(entries(sizes))
    if x.rank != 4 or len(new) != 2 or 0 in new:
        raise Invalid(f"{x.type!r} cannot be resized to {shape_text(new)}")
    if any(isinstance(side, int) and side > MAX_IMAGE_SIDE for side in new):
        raise Unsupported(f"the sides {shape_text(new)} are past the limit of {MAX_IMAGE_SIDE:,}")
    return x.type.with_shape((x.shape[0], *new, x.shape[3]))


@resize.shortcut
def _same_size(x: Value, sizes: Sizes, *, mode: str, align_corners: bool, half_pixel: bool) -> Value | None:
    return x if entries(sizes) == x.shape[1:-1] and not (align_corners and half_pixel) else None


def resize_scale(old: Size, new: Size, align_corners: bool) -> Value:
    """How far apart the new pixels are, in old ones."""
    before, after = size_value(old, f32), size_value(new, f32)
    plain = e.div(before, after)
    return e.select(e.greater(after, 1), e.div(e.sub(before, 1), e.sub(after, 1)), plain) if align_corners else plain


def pixel_at(position: Value, old: Size) -> Value:
    """The index for a whole-numbered float position, or the nearest that is inside the image."""
    return e.minimum(e.maximum(e.cast(position, to=i32), 0), size_value(old - 1, i32))


def nearest_pixels(old: Size, new: Size, align_corners: bool, half_pixel: bool) -> Value:
    """The old pixel that each new one copies. A constant, if the sizes are."""
    position = e.mul(e.add(iota([new], element=f32), 0.5 * half_pixel), resize_scale(old, new, align_corners))
    return pixel_at(round_half_away(position) if align_corners else e.floor(position), old)


def linear_pixels(old: Size, new: Size, align_corners: bool, half_pixel: bool) -> tuple[Value, Value, Value]:
    """The two old pixels that each new one lies between, and how far it is from the first."""
    centre = 0.5 * half_pixel
    position = e.sub(e.mul(e.add(iota([new], element=f32), centre), resize_scale(old, new, align_corners)), centre)
    below = e.floor(position)
    return pixel_at(below, old), pixel_at(e.ceil(position), old), e.sub(position, below)


@resize.decomposition
def _resize_by_gathers(x: Value, sizes: Sizes, *, mode: str, align_corners: bool, half_pixel: bool) -> Value:
    for axis, new in zip((2, 1), reversed(entries(sizes))):
        if mode == "nearest":
            x = gather(x, nearest_pixels(x.shape[axis], new, align_corners, half_pixel), axis=axis)
        else:
            first, second, share = linear_pixels(x.shape[axis], new, align_corners, half_pixel)
            start, end = gather(x, first, axis=axis), gather(x, second, axis=axis)
            share = unsqueeze(e.cast(share, to=x.element), axes=tuple(range(1, 4 - axis)))
            x = e.add(start, e.mul(e.sub(end, start), share))
    return x
