"""Reading an image at computed points."""

from __future__ import annotations

from collections.abc import Callable

from tensorferry import ops as core
from tensorferry.errors import Invalid
from tensorferry.ir import Size, Value
from tensorferry.ir.sizes import product
from tensorferry.ir.types import f32, i32
from tensorferry.ops.resizing import pixel_at

Read = Callable[[Value, Value], Value]  # the pixels at whole rows and columns


def pixels_at(images: Value, numbers: Value, rows: Value, columns: Value) -> Value:
    """The operands broadcast to [count, height, width]. A point outside its image reads the edge."""
    _, height, width, channels = images.shape
    lines = core.add(core.mul(numbers, core.size_value(height, i32)), pixel_at(rows, height))
    places = core.add(core.mul(lines, core.size_value(width, i32)), pixel_at(columns, width))
    return core.gather(core.reshape(images, (product(images.shape[:3]), channels)), places, axis=0)


def filled_outside(pixels: Value, images: Value, rows: Value, columns: Value, fill: Value) -> Value:
    def within(positions: Value, size: Size) -> Value:
        last = core.size_value(size - 1, f32)
        return core.logical_and(core.greater_equal(positions, 0), core.less_equal(positions, last))

    is_inside = core.logical_and(within(rows, images.shape[1]), within(columns, images.shape[2]))
    return core.select(core.unsqueeze(is_inside, axes=(3,)), pixels, fill)


def interpolated(read: Read, rows: Value, columns: Value, method: str) -> Value:
    def between(at: Callable[[Value], Value], positions: Value) -> Value:
        below = core.floor(positions)
        start, share = at(below), core.unsqueeze(core.sub(positions, below), axes=(3,))
        return core.add(start, core.mul(core.sub(at(core.ceil(positions)), start), share))

    if method.lower() == "nearest":
        return read(core.round_half_away(rows), core.round_half_away(columns))
    if method.lower() != "bilinear":
        raise Invalid(f"there is no interpolation called {method!r}")
    return between(lambda row: between(lambda column: core.cast(read(row, column), to=f32), columns), rows)
