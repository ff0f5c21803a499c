"""Ops along whole axes. TOSA reduces one axis at a time."""

from __future__ import annotations

import math
from functools import reduce
from itertools import product
from typing import Any

import numpy as np

from tensorferry import ops as core
from tensorferry.ir import Op, Value
from tensorferry.ir.types import boolean, f32, i8, i16, i32
from tensorferry.ops.fixed_point import rescale
from tensorferry.ops.windows import no_padding
from tensorferry.rewrite.translator import result_type, source_op
from tensorferry_exporters.shared.expansions import on_integers
from tensorferry_exporters.tosa import builders as tosa
from tensorferry_exporters.tosa.legalize import legalizer
from tensorferry_exporters.tosa.ranges import INT32
from tensorferry_exporters.tosa.storage import narrowed, reordered
from tensorferry_exporters.tosa.table import legalizes, on_half_floats, operand_element, result_shape

_MOST_UNROLLED = 8  # rounds of top_k
_MOST_ROWS, _MOST_CELLS = 64, 4096  # of a window, on Arm's NPUs


@legalizes(core.reduce_all, core.reduce_any, core.reduce_max, core.reduce_min)
def extreme(x: Value, *, axes: tuple[int, ...]) -> Value:
    kind, element = source_op().kind, operand_element()
    if element is boolean:
        kind = {"reduce_max": "reduce_any", "reduce_min": "reduce_all"}.get(kind, kind)
    return tosa.reshape(reordered(tosa.reduce(kind, reordered(x, element), axes), element), result_shape())


def _sums_steps(op: Op) -> bool:
    """Whether it sums int8 or int16, less a zero point, over neighbouring axes that come before the last."""
    x, axes, widening = op.operands[0], op.attrs["axes"], op.operands[0].defined_by(rescale.name)
    if not widening or widening.operands[0].element not in (i8, i16) or x.element is not i32:
        return False
    is_unit = (widening.attrs["multipliers"], widening.attrs["shifts"]) == ((1 << 30,), (30,))
    return is_unit and bool(axes) and max(axes) - min(axes) == len(axes) - 1 and max(axes) < x.rank - 1


@legalizes(core.reduce_sum, where=[_sums_steps], expands=True)
def total_by_convolution(x: Value, *, axes: tuple[int, ...]) -> Any:
    """NPUs sum only along the last axis, and would transpose the int32. A depthwise convolution reads it as it is."""
    assert x.op is not None
    shape, zero_point = x.static_shape, x.op.attrs["zero_points"][0]
    before, count = math.prod(shape[: min(axes)]), math.prod(shape[axis] for axis in axes)
    if count > 1 << 15:
        return NotImplemented
    after = math.prod(shape[max(axes) + 1 : -1])
    if before > 1:  # the image is [rows that stay, summed, all that follows]
        sizes, height, width = (before, count), 1, count
    elif after > 1:
        sizes, height, width = (count, after), count, 1
    else:
        sizes = height, width = count // shape[max(axes)], shape[max(axes)]
    image, columns, parts = core.reshape(x.op.operands[0], (1, *sizes, -1)), min(width, _MOST_CELLS), []
    channels, rows = int(image.shape[3]), min(height, _MOST_ROWS, _MOST_CELLS // columns)
    for top, left in product(range(0, height, rows), range(0, width, columns)):
        window = min(rows, height - top), min(columns, width - left)
        piece = core.slice_(image, [top, left], [window[0] * before, window[1] * (sizes[1] // width)], axes=(1, 2))
        ones = core.const(np.ones((channels, *window, 1), np.int8))
        sums = core.conv(
            piece,
            ones,
            strides=(1, 1),
            dilations=(1, 1),
            padding=no_padding(2),
            groups=channels,
            zero_points=(zero_point, 0),
        )
        parts.append(core.cast(sums, to=i32))
    return core.reshape(reduce(core.add, parts), result_shape())


@legalizes(core.reduce_sum, core.reduce_product)
def total(x: Value, *, axes: tuple[int, ...]) -> Value:
    wide = tosa.reduce(source_op().kind, tosa.cast(x, f32 if x.element.is_float else i32), axes)
    return tosa.reshape(tosa.cast(wide, x.element), result_shape())


@legalizes(core.mean, where=[on_half_floats], expands=True)
def half_mean(x: Value, *, axes: tuple[int, ...], keep: bool) -> Value:
    """The sum may overflow where the mean does not."""
    return core.cast(core.mean(core.cast(x, to=f32), axes=axes, keep=keep), to=x.element)


def _is_uint32(op: Op) -> bool:
    return op.result.element.bounds[1] == 2 * INT32[1] + 1


@legalizes(core.reduce_product, where=[on_integers], expands=True)
@legalizes(core.reduce_sum, where=[on_integers, _is_uint32], expands=True)
def total_by_halves(x: Value, *, axes: tuple[int, ...]) -> Value:
    """TOSA has no product of integers along an axis, and its sum must not pass the sign bit."""
    combine, neutral = (core.add, 0) if source_op().name == core.reduce_sum.name else (core.mul, 1)
    for axis in axes:
        while (size := int(x.shape[axis])) > 1:
            x, half = core.pad_axis(x, axis, 0, size % 2, neutral), (size + 1) // 2
            x = combine(core.narrow(x, axis, 0, half), core.narrow(x, axis, half, half))
    return core.reshape(x, result_shape())


@legalizes(core.argmax)
def argmax(x: Value, *, axis: int, smallest: bool) -> Value:
    x = tosa.cast(x, i8) if x.element is boolean else reordered(x, operand_element())
    if smallest:  # flipping the bits reverses the order of integers, and cannot overflow
        x = tosa.negate(x) if x.element.is_float else tosa.unary("bitwise_not", x)
    if x.element is i32:  # TOSA has no argmax of these
        x = tosa.cast(tosa.compare("equal", x, tosa.reduce("reduce_max", x, [axis])), i8)
    return narrowed(tosa.argmax(x, axis), result_type().element)


@legalizes(core.top_k, expands=True)
def top_k(x: Value, count: Value) -> tuple[Value, Value]:
    """TOSA cannot sort. Each round takes the greatest entry that is left."""
    k, last = result_shape()[-1], x.rank - 1
    legalizer().require_fit(x)
    least = -math.inf if x.element.is_float else max(x.element.bounds[0], INT32[0])
    places = core.iota(x.shape[-1:])

    def first(values: Value, smallest: bool) -> Value:
        return core.unsqueeze(core.argmax(values, axis=last, smallest=smallest, element=i32), axes=(last,))

    def take(taken: Value) -> tuple[Value, Value]:
        greatest = first(core.select(taken, core.scalar(least, x), x), smallest=False)
        # When all that is left equals the filling, the first greatest entry may be one that is taken.
        is_taken = core.gather(taken, greatest, axis=last, batch_dims=last)
        position = core.select(is_taken, first(taken, smallest=True), greatest)
        return position, core.logical_or(taken, core.equal(places, position))

    def step(at: Value, positions: Value, taken: Value) -> tuple[Value, Value, Value]:
        position, taken = take(taken)
        return core.add(at, 1), core.select(core.equal(core.iota([k]), at), position, positions), taken

    taken = core.full(x.shape, False, boolean)
    if k > _MOST_UNROLLED:
        start = [core.scalar(0, i32), core.full(result_shape(), 0, i32), taken]
        positions = core.while_loop(start, lambda at, *rest: core.less(at, k), step)[1]
    else:
        columns = []
        for _ in range(k):
            position, taken = take(taken)
            columns.append(position)
        positions = core.concat(*columns, axis=last)
    return core.gather(x, positions, axis=last, batch_dims=last), positions
