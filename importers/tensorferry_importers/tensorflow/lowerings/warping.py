"""Ops that read an image at computed points."""

from __future__ import annotations

from tensorferry import ops as core
from tensorferry.errors import Invalid, Unsupported
from tensorferry.ir import Size, Value
from tensorferry.ir.types import f32
from tensorferry.lowering.table import lowers
from tensorferry.ops.sampling import filled_outside, interpolated, pixels_at
from tensorferry.rewrite.translator import source_op


@lowers("tf.CropAndResize")
def crop_and_resize(
    images: Value, boxes: Value, numbers: Value, size: Value, *, method: str, extrapolation_value: float
) -> Value:
    """A box is its first and last row and column, as shares of the image."""
    images, boxes = core.cast(core.with_rank(images, 4), to=f32), core.with_rank(boxes, 2)
    top, left, bottom, right = core.split(boxes, axis=1, sizes=(1, 1, 1, 1))
    height, width = core.entries(size)

    def positions(first: Value, last: Value, old: Size, new: Size) -> Value:
        extent, gaps = core.size_value(old - 1, f32), core.size_value(new - 1, f32)
        step = core.div(core.mul(core.sub(last, first), extent), core.maximum(gaps, 1))
        spread = core.add(core.mul(first, extent), core.mul(core.iota([new], element=f32), step))
        return core.select(core.greater(gaps, 0), spread, core.mul(core.mul(core.add(first, last), 0.5), extent))

    rows = core.unsqueeze(positions(top, bottom, images.shape[1], height), axes=(2,))
    columns = core.unsqueeze(positions(left, right, images.shape[2], width), axes=(1,))
    numbers = core.unsqueeze(core.with_rank(numbers, 1), axes=(1, 2))
    crops = interpolated(lambda row, column: pixels_at(images, numbers, row, column), rows, columns, method)
    return filled_outside(crops, images, rows, columns, core.scalar(extrapolation_value, f32))


def _brought_inside(positions: Value, size: Size, fill_mode: str) -> Value:
    if fill_mode == "CONSTANT":
        return positions
    length, last = core.size_value(size, f32), core.size_value(size - 1, f32)
    if fill_mode == "REFLECT":
        # Past one period to the left, TensorFlow starts again from the near edge.
        within = core.remainder(positions, core.mul(length, 2))
        left = core.select(
            core.less(within, core.neg(length)), core.add(within, core.mul(length, 2)), core.sub(-1, within)
        )
        right = core.select(core.less(within, length), within, core.sub(core.sub(core.mul(length, 2), within), 1))
        positions = core.select(core.less(positions, 0), left, right)
    elif fill_mode == "WRAP":
        # TensorFlow counts the turns in units of one pixel less than it moves by.
        turns = core.truncate(core.div(positions, core.maximum(last, 1)))
        turns = core.select(core.less(positions, 0), core.sub(turns, 1), turns)
        is_outside = core.logical_or(core.less(positions, 0), core.greater(positions, last))
        positions = core.select(is_outside, core.sub(positions, core.mul(length, turns)), positions)
    elif fill_mode != "NEAREST":
        raise Invalid(f"there is no fill_mode {fill_mode!r}")
    return core.minimum(core.relu(positions), last)


@lowers("tf.ImageProjectiveTransformV2", "tf.ImageProjectiveTransformV3")
def projective_transform(
    images: Value, transforms: Value, size: Value, fill: Value | None = None, *, interpolation: str, fill_mode: str
) -> Value:
    """A transform is eight entries of the matrix that takes a new pixel to an old one. The ninth is 1."""
    images, (height, width) = core.with_rank(images, 4), core.entries(size)
    filler = core.cast(fill or core.scalar(0, f32), to=images.element)
    entries = core.split(core.unsqueeze(core.with_rank(transforms, 2), axes=(2,)), axis=1, sizes=(1,) * 8)
    x, y = core.iota([width], element=f32), core.unsqueeze(core.iota([height], element=f32), axes=(1,))
    across, down, depth = (
        core.add(core.add(core.mul(a, x), core.mul(b, y)), c)
        for a, b, c in (entries[:3], entries[3:6], (*entries[6:], core.scalar(1, f32)))
    )
    rows = _brought_inside(core.div(down, depth), images.shape[1], fill_mode)
    columns = _brought_inside(core.div(across, depth), images.shape[2], fill_mode)
    numbers = core.unsqueeze(core.iota([images.shape[0]]), axes=(1, 2))

    def read(row: Value, column: Value) -> Value:
        return filled_outside(pixels_at(images, numbers, row, column), images, row, column, filler)

    warped = core.cast(interpolated(read, rows, columns, interpolation), to=images.element)
    return core.select(core.unsqueeze(core.equal(depth, 0), axes=(3,)), filler, warped)


@lowers("tf.ExtractGlimpse", "tf.ExtractGlimpseV2", limits="it must fill with zeros, not with noise")
def glimpse(
    images: Value, size: Value, offsets: Value, *, centered: bool, normalized: bool, uniform_noise: bool, noise: str
) -> Value:
    if noise != "zero" or uniform_noise:
        raise Unsupported("it fills what is outside the image with random numbers", "export it with noise='zero'")
    images, is_first_version = core.with_rank(images, 4), source_op().kind == "ExtractGlimpse"

    def positions(offset: Value, old: Size, new: Size) -> Value:
        if normalized:
            offset = core.mul(offset, core.size_value(old, f32))
        if centered:
            offset = core.mul(offset, 0.5) if normalized or is_first_version else offset
            offset = core.add(offset, core.mul(core.size_value(old, f32), 0.5))
        if is_first_version or (normalized and centered):  # otherwise the offset is that of a corner
            offset = core.sub(offset, core.mul(core.size_value(new, f32), 0.5))
        return core.add(core.truncate(offset), core.iota([new], element=f32))

    both = core.split(core.with_rank(offsets, 2), axis=1, sizes=(1, 1))
    rows, columns = map(positions, both, images.shape[1:3], core.entries(size))
    rows, columns = core.unsqueeze(rows, axes=(2,)), core.unsqueeze(columns, axes=(1,))
    pixels = pixels_at(images, core.unsqueeze(core.iota(images.shape[:1]), axes=(1, 2)), rows, columns)
    return filled_outside(pixels, images, rows, columns, core.scalar(0, f32))
