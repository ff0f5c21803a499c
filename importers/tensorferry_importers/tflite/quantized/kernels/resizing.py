"""RESIZE_BILINEAR: in fixed point for signed types, and in float32 for uint8."""

from __future__ import annotations

import math
from functools import reduce

import numpy as np

from tensorferry import ops as core
from tensorferry.errors import Invalid, Unsupported
from tensorferry.ir import Array, Value
from tensorferry.ir.types import f32, i8, i16, i32, u8
from tensorferry.ops.fixed_point import fixed_neighbours, resize_fixed, rounding_shift, weighed_neighbours
from tensorferry.rewrite.translator import chosen_npu
from tensorferry_importers.tflite.quantized import fused, upsampling
from tensorferry_importers.tflite.quantized.multipliers import saturated
from tensorferry_importers.tflite.quantized.table import kernels
from tensorferry_importers.tflite.quantized.tensors import UNSIGNED_SHIFT, Encoded, moved


def _spans(old: int, new: int, align_corners: bool) -> tuple[int, int]:
    return (old - 1, new - 1) if align_corners and new > 1 else (old, new)


def _fixed_grid(old: int, new: int, align_corners: bool, half_pixel: bool) -> tuple[int, int]:
    """The step between the new pixels and the place of the first, in 1024ths of an old one."""
    before, after = _spans(old, new, align_corners)
    step = (1024 * before + after // 2) // after
    return step, step // 2 - 512 if half_pixel else 0


def rounds_its_grid(old: int, new: int, align_corners: bool, half_pixel: bool) -> bool:
    """Whether the fixed-point kernel puts the new pixels in other places than a float one."""
    (before, after), (step, _) = _spans(old, new, align_corners), _fixed_grid(old, new, align_corners, half_pixel)
    return old > 1 and (step * after != 1024 * before or (half_pixel and step % 2 == 1))


def _float_places(old: int, new: int, align_corners: bool, half_pixel: bool) -> Array:
    before, after = np.array(_spans(old, new, align_corners), np.float32)
    places: Array = (np.arange(new, dtype=np.float32) + 0.5 * half_pixel) * (before / after) - 0.5 * half_pixel
    return places


def _in_floats(x: Encoded, rows: Array, columns: Array) -> Value:
    """The kernel's own products and sums, in its order: their last bits decide the ties."""

    def sides(places: Array, size: int) -> list[tuple[Value, Array]]:
        first, second = np.maximum(np.floor(places), 0), np.minimum(np.ceil(places), size - 1)
        share = places - first
        return [(core.const(np.minimum(first, size - 1), i32), 1 - share), (core.const(second, i32), share)]

    image, terms = core.sub(core.cast(x.value, to=f32), UNSIGNED_SHIFT), []
    _, height, width, _ = x.value.shape
    for column, across in sides(columns, int(width)):
        for row, down in sides(rows, int(height)):
            corner = core.gather(core.gather(image, column, axis=2), row, axis=1)
            terms.append(core.mul(core.mul(corner, core.const(down[:, None, None])), core.const(across[:, None])))
    return saturated(core.cast(core.floor(core.add(reduce(core.add, terms), 0.5)), to=i32), i8, UNSIGNED_SHIFT)


def _resize_16(x: Value, sizes: tuple[int, ...], grids: list[tuple[int, int]]) -> Value:
    """The sums have 36 bits, so the last 10 of the first pass go through the second on their own."""
    rows, columns = (fixed_neighbours(int(x.shape[1 + at]), sizes[at], 1024, *grids[at]) for at in (0, 1))
    across = weighed_neighbours(core.cast(x, to=i32), 2, *columns)
    high = weighed_neighbours(core.shift_right(across, 10), 1, *rows)
    low = weighed_neighbours(core.bitwise_and(across, 1023), 1, *rows)
    tie_breaker = core.shift_right(core.add(high, core.shift_right(low, 10)), 31)  # a negative tie goes down
    fine = core.add(high, core.shift_right(core.add(low, tie_breaker), 10))
    return core.cast(rounding_shift(fine, core.scalar(10, i32)), to=i16)


def _by_whole_factor(x: Encoded, sizes: tuple[int, ...], grids: list[tuple[int, int]]) -> Value | None:
    (step, start), image = grids[0], x.value
    if grids[0] != grids[1] or step not in (512, 256, 128):
        return None
    factor = 1024 // step
    if start:
        is_whole = sizes == tuple(side * factor for side in image.shape[1:3])
        return upsampling.by_phases(image, factor, ties_away=not x.shift) if is_whole and factor < 8 else None
    if any(not (old - 1) * factor < new <= old * factor for old, new in zip(image.shape[1:3], sizes)):
        return None
    if x.shift:  # ties go up for uint8, which is away from zero until it is shifted
        return moved(upsampling.by_pool(moved(image, UNSIGNED_SHIFT, 0, i16), factor, sizes), 0, UNSIGNED_SHIFT, i8)
    return upsampling.by_pool(image, factor, sizes)


@kernels("tfl.RESIZE_BILINEAR", limits="the height and width of a quantized image must be fixed")
def resize_bilinear(x: Encoded, size: Encoded, *, align_corners: bool, half_pixel_centers: bool) -> Value:
    x.expect(i8, u8, i16)
    image, sizes = x.value, core.integers(size.value, "its size")
    if image.rank != 4 or len(sizes) != 2 or min(sizes) < 1:
        raise Invalid(f"{image.type!r} cannot be resized to {list(sizes)}")
    if image.shape[1:3] in (sizes, (1, 1)):
        return core.broadcast_to(image, (image.shape[0], *sizes, image.shape[3]))
    axes = [(int(old), new, align_corners, half_pixel_centers) for old, new in zip(image.shape[1:3], sizes)]
    grids = [_fixed_grid(*axis) for axis in axes]
    if x.shift:
        # Where every place is a multiple of 1/256, float32 makes no error, and integers give the same.
        places = [_float_places(*axis) for axis in axes]
        pairs = zip(places, grids)
        if any(
            (own * 1024 != np.arange(len(own)) * step + start).any() or (step | start) % 4
            for own, (step, start) in pairs
        ):
            if chosen_npu():
                raise Unsupported("for uint8 and these sizes LiteRT rounds in floats, which the NPU lacks", "use int8")
            return _in_floats(x, *places)
    npu = chosen_npu()
    by_pool = x.element is i16 and not half_pixel_centers  # which is faster than int32 sums
    if npu and (by_pool or not npu.resizes) and (resized := _by_whole_factor(x, sizes, grids)):
        return resized
    # The same grid in the fewest parts of a pixel, which is what NPUs take.
    (rows, row_step, row_start), (columns, column_step, column_start) = (
        [each // math.gcd(1024, *grid) for each in (1024, *grid)] for grid in grids
    )
    bits = (rows * columns).bit_length() - 1
    if x.element is i16 and not (npu and npu.resizes and bits < 16):
        return _resize_16(image, sizes, grids)
    fine = resize_fixed(
        image, sizes=sizes, scale=(rows, row_step, columns, column_step), offset=(row_start, column_start)
    )
    if npu and not x.shift and x.element.bits + bits <= 16:  # the NPU's resize can then write int16, not int32
        fine = fused.product(fused.narrowed(fine), 1)
    return fused.narrowed(fine, x.element, bits, ties_away=not x.shift and bits > 0)
