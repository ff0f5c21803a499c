"""Slices with Python's rules: an index may count from the end, and a bound may be out of range."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

from tensorferry.ir import Size, Symbol, Value
from tensorferry.ir.sizes import ceil_div, is_static, larger, smaller
from tensorferry.ir.types import i64
from tensorferry.ops.definition import composite
from tensorferry.ops.elementwise import add, mul
from tensorferry.ops.indexing import gather, iota
from tensorferry.ops.measuring import size_value
from tensorferry.ops.operands import is_read_from_data, never_negative
from tensorferry.ops.shapes import reverse, slice_

Cut: TypeAlias = tuple[int, Size | None, Size | None, Size]  # the axis, then start, stop and step as in Python
END = (1 << 31) - 1  # a bound from here on is past the end of any axis


def if_negative(size: Size, amount: Size) -> Size:
    """`amount` where `size` is negative, else 0."""
    if isinstance(size, Symbol):
        return 0 if never_negative(size) else larger(smaller(size, 0), -1) * -amount
    return amount if size < 0 else 0


def position(index: Size, size: Size) -> Size:
    """An index that is in range, counted from the front. A remainder shows TOSA that it fits in 32 bits."""
    return index % size if is_read_from_data(index) else index + if_negative(index, size)


def _bound(index: Size | None, size: Size, default: Size) -> Size:
    if index is None:
        return default
    if index == size:
        return size
    if isinstance(index, Symbol):
        return smaller(index if never_negative(index) else larger(index + if_negative(index, size), 0), size)
    if index < 0:
        return larger(size + index, 0) if index > -END else 0
    return size if index >= END else index and smaller(index, size)


def _picked(x: Value, axis: int, start: Size | None, stop: Size | None, step: Symbol) -> Value:
    """With a step that is known only when the model runs, so that it may also lead backward."""
    size, back = x.shape[axis], if_negative(step, 1)

    def bound(index: Size | None, default: Size) -> Size:
        return default if index is None else smaller(larger(index + if_negative(index, size), -back), size - back)

    first, end = bound(start, (size - 1) * back), bound(stop, size - (size + 1) * back)
    count = larger(-((first - end) // step), 0)
    return gather(x, add(mul(iota([count], element=i64), size_value(step)), size_value(first)), axis=axis)


def _exact_slice(x: Value, cuts: Sequence[tuple[int, Size | None, Size | None, int]]) -> Value:
    starts, counts = [], []
    for axis, start, stop, step in cuts:
        if step < 0:  # x[a:b:-s] is reversed(x)[~a:~b:s]
            start, stop = (None if bound is None else -1 - bound for bound in (start, stop))
        size = x.shape[axis]
        first, end = _bound(start, size, 0), _bound(stop, size, size)
        starts.append(first)
        counts.append(ceil_div(end - first if first == 0 or end == size else larger(end - first, 0), abs(step)))
    x = reverse(x, axes=tuple(axis for axis, _, _, step in cuts if step < 0))
    return slice_(x, starts, counts, axes=tuple(cut[0] for cut in cuts), steps=tuple(abs(cut[3]) for cut in cuts))


@composite
def clipped_slice(
    x: Value, *, axes: tuple[int, ...], starts: tuple[int, ...], stops: tuple[int, ...], steps: tuple[int, ...]
) -> Value:
    """`x[start:stop:step]` on each of `axes`, with positive steps. It saves measuring open sizes."""
    return _exact_slice(x, list(zip(axes, starts, stops, steps)))


def python_slice(x: Value, cuts: Sequence[Cut]) -> Value:
    """`x[start:stop:step]` on the axis of each cut."""
    fixed = []
    for axis, start, stop, step in cuts:
        if isinstance(step, Symbol):
            x = _picked(x, axis, start, stop, step)
        elif (start or 0, stop, step) != (0, None, 1):
            fixed.append((axis, start, stop, step))
    rows = [(axis, start or 0, END if stop is None else stop, step) for axis, start, stop, step in fixed]
    if is_static(x.shape[row[0]] for row in rows) or not all(is_static(row) and row[3] > 0 for row in rows):
        return _exact_slice(x, fixed)
    axes, starts, stops, steps = zip(*rows)
    return clipped_slice(x, axes=axes, starts=starts, stops=stops, steps=steps)
