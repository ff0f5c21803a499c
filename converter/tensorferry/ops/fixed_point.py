"""Fixed-point arithmetic, with the definitions of TOSA's ops. Other targets get them as plain integer ops."""

from __future__ import annotations

from typing import Any

import numpy as np

from tensorferry.errors import Invalid
from tensorferry.ir import Array, Element, TensorType, Value
from tensorferry.ir.sizes import agreed
from tensorferry.ir.types import i8, i16, i32, i64
from tensorferry.ops import elementwise as e
from tensorferry.ops.definition import const, core_op
from tensorferry.ops.indexing import gather
from tensorferry.ops.operands import constant, scalar


@core_op
def rescale(
    x: Value,
    *,
    multipliers: tuple[int, ...],
    shifts: tuple[int, ...],
    zero_points: tuple[int, int] = (0, 0),
    double_round: bool = False,
    to: Element,
) -> TensorType:
    """(x - zero_points[0]) * multiplier / 2**shift + zero_points[1], rounded with ties up, and saturated.

    There is one multiplier and one shift, or one of each per index of the last axis. A multiplier has 31 bits, or 15
    for an int48 input, and a shift is from 2 to 62. Only 8-bit ends have a zero point. One end may be uint8 if the
    other has at most 16 bits. `double_round` first rounds at bit 31, and then the rest with ties away from zero.
    """
    if len(multipliers) != 1:
        agreed((x.shape[-1], len(multipliers)))
    return x.type.with_element(to)


def _per_channel(numbers: tuple[int, ...]) -> Array:
    return np.array(numbers[0] if len(numbers) == 1 else numbers, np.int64)


def _roundings(shifts: Array, double_round: bool) -> tuple[Array, Array]:
    """What is added before the shift: to a negative number, and to any other."""
    half, first = 1 << (shifts - 1), np.where(double_round & (shifts > 31), 1 << 30, 0)
    return half - first, half + first


@rescale.evaluation
def evaluate_rescale(
    x: Array,
    *,
    multipliers: tuple[int, ...],
    shifts: tuple[int, ...],
    zero_points: tuple[int, int],
    double_round: bool,
    to: Element,
) -> Any:
    centred, shift = x.astype(np.int64) - zero_points[0], _per_channel(shifts)
    scaled = (centred * _per_channel(multipliers) + np.where(centred < 0, *_roundings(shift, double_round))) >> shift
    return np.clip(scaled + zero_points[1], *to.bounds)


@rescale.decomposition
def _rescale_in_int64(
    x: Value,
    *,
    multipliers: tuple[int, ...],
    shifts: tuple[int, ...],
    zero_points: tuple[int, int],
    double_round: bool,
    to: Element,
) -> Value:
    if x.element.bits <= 16 and to is i32 and len(shifts) == 1 and not multipliers[0] % (1 << shifts[0]):
        factor, wide = multipliers[0] >> shifts[0], e.cast(x, to=i32)
        if factor << x.element.bits < 1 << 31:  # it only widens, so int32 will do
            centred = e.sub(wide, zero_points[0]) if zero_points[0] else wide
            return centred if factor == 1 else e.mul(centred, factor)
    wide, shift = e.cast(x, to=i64), _per_channel(shifts)
    centred = e.sub(wide, zero_points[0]) if zero_points[0] else wide
    below, above = _roundings(shift, double_round)
    rounding = const(above) if (below == above).all() else e.select(e.less(centred, 0), const(below), const(above))
    scaled = e.shift_right(e.add(e.mul(centred, const(_per_channel(multipliers))), rounding), const(shift))
    moved = e.add(scaled, zero_points[1]) if zero_points[1] else scaled
    return e.cast(e.clamp(moved, low=to.bounds[0], high=to.bounds[1]), to=to)


@core_op
def table(x: Value, entries: Value) -> TensorType:
    """Look int8 values up in a constant of 256 int8 or int32 entries. The first entry is that of -128."""
    if x.element is not i8 or entries.type not in (TensorType(i8, (256,)), TensorType(i32, (256,))):
        raise Invalid(f"{entries.type!r} is not a table for {x.type!r}")
    return x.type.with_element(entries.element)


@table.evaluation
def _table(x: Array, entries: Array) -> Any:
    return entries[x.astype(np.int32) + 128]


@table.decomposition
def _table_by_gather(x: Value, entries: Value) -> Value:
    return gather(entries, e.add(e.cast(x, to=i32), 128), axis=0)


@core_op
def interpolate(x: Value, samples: Value) -> TensorType:
    """A function of int16, from a constant of its 513 int16 values at every 128th one, rounded with ties up.

    The difference between two neighbours must fit in an int16.
    """
    if x.element is not i16 or samples.type != TensorType(i16, (513,)):
        raise Invalid(f"{samples.type!r} are not the samples of a function of {x.type!r}")
    return x.type


@interpolate.decomposition
def interpolate_by_gathers(x: Value, samples: Value) -> Value:
    """A difference that does not fit wraps around here."""
    wide, entries = e.cast(x, to=i32), constant(samples)
    index = e.add(e.shift_right(wide, 7), 256)
    base, slope = (gather(const(each, i32), index, axis=0) for each in (entries, np.diff(entries)))
    return e.cast(e.add(base, e.shift_right(e.add(e.mul(slope, e.bitwise_and(wide, 127)), 64), 7)), to=i16)


@core_op
def leading_zeros(x: Value) -> TensorType:
    """How many bits of an int32 stand before its first 1."""
    return x.type


@leading_zeros.evaluation
def _leading_zeros(x: Array) -> Any:
    return np.where(x < 0, 0, 32 - np.frexp(x.astype(np.float64))[1])


@leading_zeros.decomposition
def _leading_zeros_by_halving(x: Value) -> Value:
    rest, count = x, scalar(32, like=x)
    for bits in (16, 8, 4, 2, 1):
        longer = e.greater_equal(rest, 1 << bits)
        rest, count = e.select(longer, e.shift_right(rest, bits), rest), e.select(longer, e.sub(count, bits), count)
    return e.select(e.less(x, 0), scalar(0, like=x), e.sub(count, rest))


@core_op
def mul_shift(x: Value, y: Value, *, shift: int) -> TensorType:
    """The full product of two int32 over 2**shift, rounded with ties up. It must fit, and `shift` is from 1 to 63."""
    return TensorType(i32, e.broadcast_shape(x, y))


@mul_shift.evaluation
def _mul_shift(x: Array, y: Array, *, shift: int) -> Any:
    return (x.astype(np.int64) * y + (1 << (shift - 1))) >> shift


@mul_shift.decomposition
def _mul_shift_in_int64(x: Value, y: Value, *, shift: int) -> Value:
    product = e.mul(e.cast(x, to=i64), e.cast(y, to=i64))
    return e.cast(e.shift_right(e.add(product, 1 << (shift - 1)), shift), to=i32)


@core_op
def rounding_shift(x: Value, amount: Value) -> TensorType:
    """An int32 over 2**amount, rounded with ties up. Amounts are int32, from 0 to 31."""
    return TensorType(i32, e.broadcast_shape(x, amount))


@rounding_shift.evaluation
def _rounding_shift(x: Array, amount: Array) -> Any:
    return ((2 * x.astype(np.int64) >> amount) + 1) >> 1


@rounding_shift.decomposition
def _rounding_shift_in_int64(x: Value, amount: Value) -> Value:
    doubled = e.shift_right(e.mul(e.cast(x, to=i64), 2), e.cast(amount, to=i64))
    return e.cast(e.shift_right(e.add(doubled, 1), 1), to=i32)


@core_op
def resize_fixed(x: Value, *, sizes: tuple[int, ...], scale: tuple[int, ...], offset: tuple[int, ...]) -> TensorType:
    """Resize an int8 or int16 NHWC image bilinearly, and leave the sums undivided. They must fit in 32 bits.

    `scale` is (n, d) for the height, then for the width. New pixel i lies at (i * d + offset) / n, and the weights of
    its two neighbours add up to n.
    """
    return TensorType(i32, (x.shape[0], *sizes, x.shape[3]))


def fixed_neighbours(old: int, new: int, unit: int, step: int, start: int) -> tuple[Array, Array]:
    """Two rows of pixels, those before and those after each new one, and two rows of their weights."""
    before, share = np.divmod(np.arange(new) * step + start, unit)
    return np.clip([before, before + 1], 0, old - 1), np.stack([unit - share, share])


def weighed_neighbours(x: Value, axis: int, pixels: Array, weights: Array) -> Value:
    first, second = (
        e.mul(gather(x, const(own, i32), axis=axis), const(weight.reshape(-1, *(1,) * (3 - axis)), i32))
        for own, weight in zip(pixels, weights)
    )
    return e.add(first, second)


@resize_fixed.decomposition
def _resize_by_gathers(x: Value, *, sizes: tuple[int, ...], scale: tuple[int, ...], offset: tuple[int, ...]) -> Value:
    x = e.cast(x, to=i32)
    for at in (1, 0):
        neighbours = fixed_neighbours(int(x.shape[1 + at]), sizes[at], scale[2 * at], scale[2 * at + 1], offset[at])
        x = weighed_neighbours(x, 1 + at, *neighbours)
    return x
