"""Resizing. TOSA samples at exact fractions, and the sources at float32 positions, which may pick other pixels."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tensorferry import ops as core
from tensorferry.ir import Block, Builder, Element, Enum, Value
from tensorferry.ir.types import i8, i32, i48
from tensorferry.ops.resizing import linear_pixels, nearest_pixels
from tensorferry.rewrite.translator import chosen_npu
from tensorferry_exporters.tosa import builders as tosa
from tensorferry_exporters.tosa.table import legalizes, result_shape

_MOST_DRIFT = 2.0**-17  # of a pixel: float32 has no finer steps at positions past 64


class _Sampling(NamedTuple):
    """New pixel i stands at the old position (i * step + offset) / unit."""

    unit: int
    step: int
    offset: int


def _sampling(old: int, new: int, nearest: bool, align_corners: bool, half_pixel: bool) -> _Sampling:
    unit, step = (new - 1, old - 1) if align_corners and min(old, new) > 1 else (new, old)
    common = math.gcd(unit, step)
    unit, step = 2 * unit // common, 2 * step // common
    rounds_down = nearest and not align_corners  # TOSA takes the nearest pixel, so it has to look half a pixel back
    offset = step // 2 * half_pixel - unit // 2 * (rounds_down if nearest else half_pixel)
    common = math.gcd(unit, step, offset)
    return _Sampling(unit // common, step // common, offset // common)


_REPEATS = tuple(_Sampling(2 * factor, 2, 1 - factor) for factor in (2, 4, 8))  # the only forms that all NPUs know


def _repeating(old: int, new: int, nearest: bool, align_corners: bool, half_pixel: bool) -> _Sampling | None:
    found = (each for each in _REPEATS if nearest and 2 * new == old * each.unit)
    return next((each for each in found if _agrees(each, old, new, nearest, align_corners, half_pixel)), None)


def _agrees(sampling: _Sampling, old: int, new: int, nearest: bool, align_corners: bool, half_pixel: bool) -> bool:
    unit, step, offset = sampling
    scaled = np.arange(new) * step + offset
    with Builder(Block()):
        if nearest:
            wanted = core.constant(nearest_pixels(old, new, align_corners, half_pixel))
            return bool((np.clip((2 * scaled + unit) // (2 * unit), 0, old - 1) == wanted).all())
        first, second, share = map(core.constant, linear_pixels(old, new, align_corners, half_pixel))
    return bool(np.abs(np.clip(scaled / unit, 0, old - 1) - (first + (second - first) * share)).max() <= _MOST_DRIFT)


def _resize(x: Value, samplings: Sequence[_Sampling], mode: str, element: Element, sizes: Sequence[int] = ()) -> Any:
    borders, sizes = [], sizes or result_shape()
    for (unit, step, offset), old, new in zip(samplings, x.static_shape[1:], sizes[1:]):
        borders.append(border := (new - 1) * step + offset - (old - 1) * unit)
        in_limits = unit <= 2048 and 0 < step < 16 * unit and unit <= 256 * step and max(old, new) < 16384
        if not (in_limits and -unit <= offset < 16 * unit and -16 * unit <= border < unit):
            return NotImplemented
    scale = tosa.shape(number for sampling in samplings for number in sampling[:2])
    operands = x, scale, tosa.shape(sampling.offset for sampling in samplings), tosa.shape(borders)
    return tosa.emit("resize", operands, element, sizes, mode=Enum(mode, "tosa.resize_mode"))


def _repeated(x: Value, sampling: _Sampling) -> Any:
    """As one tall image, since the smaller NPUs take no batch here."""
    (batch, height, *row), (_, new_height, *new_row) = x.static_shape, result_shape()
    tall = _resize(
        tosa.reshape(x, (1, batch * height, *row)),
        [sampling] * 2,
        "NEAREST_NEIGHBOR",
        x.element,
        (1, batch * new_height, *new_row),
    )
    return tall if tall is NotImplemented else tosa.reshape(tall, result_shape())


@legalizes(core.resize)
def resize(x: Value, sizes: Value, *, mode: str, align_corners: bool, half_pixel: bool) -> Any:
    if not x.element.is_float and x.element.bits not in (8, 16):
        return NotImplemented
    axes = [
        (old, new, mode == "nearest", align_corners, half_pixel)
        for old, new in zip(x.static_shape[1:3], result_shape()[1:3])
    ]
    samplings = [_repeating(*axis) or _sampling(*axis) for axis in axes]
    if not all(_agrees(sampling, *axis) for sampling, axis in zip(samplings, axes)):
        return NotImplemented
    if (npu := chosen_npu()) and not npu.resizes:
        return (
            _repeated(x, samplings[0]) if samplings[0] == samplings[1] and samplings[0] in _REPEATS else NotImplemented
        )
    return _resize(x, samplings, "NEAREST_NEIGHBOR" if mode == "nearest" else "BILINEAR", x.element)


@legalizes("core.resize_fixed")
def resize_fixed(x: Value, *, scale: tuple[int, int, int, int], offset: tuple[int, int]) -> Any:
    if (npu := chosen_npu()) and not npu.resizes:
        return NotImplemented
    samplings = [_Sampling(*scale[:2], offset[0]), _Sampling(*scale[2:], offset[1])]
    sums = _resize(x, samplings, "BILINEAR", i32 if x.element is i8 else i48)
    return sums if sums is NotImplemented or x.element is i8 else tosa.rescale(sums, i32, (1 << 14,), (14,))
