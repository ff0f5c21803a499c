"""Other ways to the same values, for an NPU that lacks the usual op. These rules are tried first."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tensorferry import ops as core
from tensorferry.ir import Element, Op, Value
from tensorferry.ir.types import i8, i16, i32
from tensorferry.ops.fixed_point import rescale, rounding_shift
from tensorferry.ops.windows import no_padding
from tensorferry.rewrite.translator import chosen_npu
from tensorferry_exporters.tosa.legalize import legalizer
from tensorferry_exporters.tosa.table import legalizes, result_shape

_LANES = 16
_MOST_SLICES = 64  # that are faster than a gather, where there is one


def _for_npu(op: Op) -> bool:
    return chosen_npu() is not None


def _cannot_truncate(op: Op) -> bool:
    return (npu := chosen_npu()) is not None and not npu.truncates and op.result.element.is_integer


def _resized(x: Value, to: Element) -> Value:
    return x if x.element is to else rescale(x, multipliers=(1 << 30,), shifts=(30,), to=to)


@legalizes(core.cast, where=[_for_npu], expands=True)
def cast_by_rescale(x: Value, *, to: Element) -> Any:
    """A rescale is fused into its neighbours. It saturates, so bits that would wrap around are shifted out first."""
    npu, (low, high) = chosen_npu(), legalizer().ranges.of(x)
    if x.element not in (i8, i16, i32) or not to.is_integer or to.bits == x.element.bits or to.bits not in (8, 16, 32):
        return NotImplemented
    signed = {8: i8, 16: i16, 32: i32}[to.bits]
    if low < signed.bounds[0] or high > signed.bounds[1]:
        if npu and npu.truncates:
            return NotImplemented
        spare = core.scalar(32 - to.bits, i32)
        x = rounding_shift(core.shift_left(_resized(x, i32), spare), spare)
    return core.cast(_resized(x, signed), to=to)


@legalizes(core.shift_right, where=[_cannot_truncate], expands=True)
def shift_right_by_rounding(x: Value, amount: Value) -> Any:
    counts = amount.constant
    if counts is None or counts.min() < 1 or x.element not in (i8, i16, i32):
        return NotImplemented
    wide, counts = _resized(x, i32), counts.astype(np.int64)
    if legalizer().ranges.of(x)[0] - (1 << int(counts.max()) - 1) < i32.bounds[0]:  # so halve it first
        wide, counts = core.sub(wide, rounding_shift(wide, core.scalar(1, i32))), counts - 1
    if counts.any():
        wide = rounding_shift(core.sub(wide, core.const((1 << counts) >> 1, i32)), core.const(counts, i32))
    return _resized(wide, x.element)


@legalizes(core.bitwise_and, where=[_cannot_truncate], expands=True)
def low_bits_by_shifts(x: Value, mask: Value) -> Any:
    masks = mask.constant
    if masks is None or masks.min() < 1 or (masks & masks + 1).any() or x.element not in (i8, i16, i32):
        return NotImplemented
    wide, counts = _resized(x, i32), core.const(np.frexp(masks)[1], i32)
    return _resized(core.sub(wide, core.shift_left(core.shift_right(wide, counts), counts)), x.element)


@legalizes(core.gather, where=[_for_npu], expands=True)
def gather_by_slices(x: Value, indices: Value, *, axis: int, batch_dims: int) -> Any:
    npu, picks = chosen_npu(), indices.constant
    if picks is None or batch_dims or not 0 <= picks.min() <= picks.max() < x.shape[axis]:
        return NotImplemented
    runs = np.split(picks.reshape(-1), np.flatnonzero(np.diff(picks.reshape(-1)) != 1) + 1)
    if len(runs) > (_MOST_SLICES if npu and "gather" in npu.tosa_ops else _MOST_SLICES**2):
        return NotImplemented
    joined = core.concat(*(core.narrow(x, axis, int(run[0]), len(run)) for run in runs), axis=axis)
    return core.reshape(joined, core.replaced(x.shape, axis, *picks.shape))


@legalizes(core.slice_, where=[_for_npu], expands=True)
def stepped_slice_by_pool(
    x: Value, starts: Value, counts: Value, *, axes: tuple[int, ...], steps: tuple[int, ...]
) -> Any:
    """A pool of single pixels takes steps in one op, along the two axes before the last."""
    by_axis, sizes = dict(zip(axes, steps)), result_shape()
    strides = by_axis.pop(x.rank - 3, 1), by_axis.pop(x.rank - 2, 1)
    is_stepped = max(strides) > 1 and max(by_axis.values(), default=1) == 1
    if not is_stepped or x.element not in (i8, i16) or starts.constant is None or not 3 <= x.rank <= 4:
        return NotImplemented
    x = core.slice_(x, starts, [(sizes[axis] - 1) * step + 1 for axis, step in zip(axes, steps)], axes=axes)
    image = core.reshape(x, (-1, *x.shape[-3:]))
    return core.reshape(core.max_pool(image, window=(1, 1), strides=strides, padding=no_padding(2)), sizes)


@legalizes(core.resize, where=[_for_npu, lambda op: op.attrs["mode"] == "nearest"], expands=True)
def resize_by_repeating(x: Value, sizes: Value, *, mode: str, align_corners: bool, half_pixel: bool) -> Any:
    """Aligned corners repeat each pixel too, but the first and the last ones less often."""
    npu, (_, height, width, _), new = chosen_npu(), x.static_shape, result_shape()[1:3]
    for factor in (2, 4, 8) if npu and not npu.resizes and align_corners and not half_pixel else ():
        if new == ((height - 1) * factor + 1, (width - 1) * factor + 1):
            whole = core.resize(
                x, [height * factor, width * factor], mode="nearest", align_corners=False, half_pixel=False
            )
            return core.slice_(whole, [factor // 2] * 2, new, axes=(1, 2))
    return NotImplemented


@legalizes(core.reduce_max, where=[_for_npu], expands=True)
def greatest_in_lanes(x: Value, *, axes: tuple[int, ...]) -> Any:
    """An NPU compares 16 channels at once, but the entries of the last axis one by one."""
    npu, length = chosen_npu(), int(x.shape[-1]) if x.rank else 1
    rows = math.prod(x.static_shape) // length
    if axes != (x.rank - 1,) or x.element not in (i8, i16) or length == 1:
        return NotImplemented
    if npu and npu.transposes and rows >= _LANES:
        greatest = core.reduce_max(core.transpose(core.reshape(x, (1, rows, length)), order=(0, 2, 1)), axes=(1,))
    elif length > _LANES and not length % _LANES:
        greatest = core.reduce_max(core.reduce_max(core.reshape(x, (rows, -1, _LANES)), axes=(1,)), axes=(1,))
    else:
        return NotImplemented
    return core.reshape(greatest, result_shape())


@legalizes(core.argmax, where=[_for_npu], expands=True)
def argmax_of_rows(x: Value, *, axis: int, smallest: bool, element: Element) -> Any:
    """The smaller NPUs take no batch."""
    if axis != x.rank - 1 or math.prod(x.static_shape[:-3]) == 1:
        return NotImplemented
    rows = core.reshape(x, (-1, *x.shape[-2:]))
    return core.reshape(core.argmax(rows, axis=2, smallest=smallest, element=element), result_shape())
