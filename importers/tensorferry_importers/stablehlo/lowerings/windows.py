"""Reducing a sliding window, by any function. JAX writes pools and running sums this way."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tensorferry import ops as core
from tensorferry.ir import Array, Size, Value
from tensorferry.ir.sizes import is_static, larger
from tensorferry.lowering.flow import Body, own_region
from tensorferry.lowering.table import lowers
from tensorferry.ops.windows import no_padding
from tensorferry_importers.stablehlo.attributes import Amounts, pairs, require, steps
from tensorferry_importers.stablehlo.computations import Computation
from tensorferry_importers.stablehlo.lowerings.reductions import halves, is_neutral
from tensorferry_importers.stablehlo.lowerings.shapes import padded, spread


class _Window(NamedTuple):
    sizes: Sequence[Size]
    strides: Sequence[int]
    dilations: Sequence[int]
    amounts: Amounts

    @property
    def axes(self) -> list[int]:
        """The axes that the window pools, strides over or pads."""
        rows = enumerate(zip(self.sizes, self.strides, self.amounts))
        return [axis for axis, row in rows if row != (1, 1, (0, 0))]


def window_reduced(
    operands: Sequence[Value],
    body: Body,
    *,
    window_dimensions: Sequence[Size],
    window_strides: Sequence[int] = (),
    base_dilations: Sequence[int] = (),
    window_dilations: Sequence[int] = (),
    padding: Array | Sequence[Size] | None = None,
    **ignored: object,
) -> list[Value]:
    tensors, initials = halves(operands)
    rank, combine = tensors[0].rank, Computation.combining(body, tensors)
    require(
        len(window_dimensions) == rank and all(size > 0 for size in window_dimensions if type(size) is int), "window"
    )
    window = _Window(
        window_dimensions, steps(window_strides, rank), steps(window_dilations, rank), pairs(padding, rank)
    )
    tensors = [spread(x, initial, base_dilations) for x, initial in zip(tensors, initials)]
    if len(tensors) == 1 and set(window.dilations) == {1}:
        for special in _running, _pool:
            if (result := special(tensors[0], initials[0], combine, window)) is not None:
                return [result]
    tensors = [padded(x, initial, window.amounts) for x, initial in zip(tensors, initials)]
    for axis in window.axes:  # the window is a box, so it is reduced one axis after the other
        tensors = _along(tensors, axis, combine, window)
    if is_neutral(initials[0], combine.operator):
        return list(tensors)
    return combine.on_whole(*initials, *tensors)


def _along(tensors: Sequence[Value], axis: int, combine: Computation, window: _Window) -> list[Value]:
    cells, stride, gap = int(window.sizes[axis]), window.strides[axis], window.dilations[axis]
    count = larger((tensors[0].shape[axis] - (cells - 1) * gap - 1) // stride + 1, 0)
    results: list[Value] = []
    for cell in range(cells):
        seen = [core.slice_(x, [cell * gap], [count], axes=(axis,), steps=(stride,)) for x in tensors]
        results = combine.on_whole(*results, *seen) if results else seen
    return results


def _running(x: Value, initial: Value, combine: Computation, window: _Window) -> Value | None:
    """A window as long as its axis, which starts or ends at each entry, gives running results."""
    if (
        len(window.axes) != 1
        or initial.constant is None
        or (combine.operator and not is_neutral(initial, combine.operator))
    ):
        return None
    (axis,), size = window.axes, x.shape[window.axes[0]]
    forward, backward = (window.amounts[axis] == amounts for amounts in ((size - 1, 0), (0, size - 1)))
    if window.sizes[axis] != size or window.strides[axis] != 1 or not (forward or backward):
        return None
    flipped = () if forward else (axis,)
    x = core.reverse(x, axes=flipped)
    if combine.operator == "add":
        return core.reverse(core.cumsum(x, axis=axis), axes=flipped)

    def step(later: Value, earlier: Value) -> Value:
        return (combine.on_whole(earlier, later) if forward else combine.on_whole(later, earlier))[0]

    return core.reverse(core.scan(x, axis, step, initial.constant.item()), axes=flipped)


def _pool(x: Value, initial: Value, combine: Computation, window: _Window) -> Value | None:
    """A sum is a mean times the number of cells. JAX then divides by that, and the two cancel."""
    rank, axes, operator = x.rank, window.axes, combine.operator
    if operator not in ("add", "maximum") or not x.element.is_float or not is_neutral(initial, operator) or not axes:
        return None
    if 3 <= rank <= 5 and axes[0] > 0 and (axes[-1] < rank - 1 or axes[0] > 1):
        channels = rank - 1 if axes[-1] < rank - 1 else 1
    elif rank <= 3:
        rows: Any = [[end, *listed, end] for end, listed in zip((1, 1, 1, (0, 0)), window)]
        wide = _Window(*rows)
        pooled = _pool(core.unsqueeze(x, axes=(0, rank + 1)), initial, combine, wide)
        return pooled and core.squeeze(pooled, axes=(0, rank + 1))
    else:
        return None
    spatial = [axis for axis in range(1, rank) if axis != channels]
    sizes, strides = tuple(int(window.sizes[axis]) for axis in spatial), tuple(window.strides[axis] for axis in spatial)
    pads: Any = tuple(window.amounts[axis] for axis in spatial)
    extents = [x.shape[axis] for axis in spatial]
    fits = all(is_static(pair) and 0 <= min(pair) <= max(pair) < size for pair, size in zip(pads, sizes))
    if not fits or (operator == "add" and not is_static(extents)):
        x, pads = padded(x, initial, window.amounts), no_padding(rank - 2)
    x = core.move_axis(x, channels, -1)
    if any(type(extent) is int and extent + sum(pair) < size for extent, pair, size in zip(x.shape[1:], pads, sizes)):
        return None
    pooled = (core.average_pool if operator == "add" else core.max_pool)(x, window=sizes, strides=strides, padding=pads)
    if operator == "add":
        pooled = core.mul(pooled, core.const(_cell_counts(x, pooled, sizes, strides, pads), x.element))
    return core.move_axis(pooled, -1, channels)


def _cell_counts(x: Value, pooled: Value, sizes: Sequence[int], strides: Sequence[int], pads: Any) -> Any:
    """How many cells of the window are inside the image, at each of its places."""
    if pads == no_padding(len(sizes)):
        return math.prod(sizes)
    counts = np.ones(())
    for extent, places, size, stride, (first, _) in zip(x.shape[1:], pooled.shape[1:], sizes, strides, pads):
        starts = np.arange(int(places)) * stride - first
        counts = counts[..., None] * (np.minimum(starts + size, int(extent)) - np.maximum(starts, 0))
    return counts[..., None]


@lowers("stablehlo.reduce_window")
def reduce_window(*operands: Value, **attrs: Any) -> list[Value]:
    return window_reduced(operands, own_region(), **attrs)


def dynamic_window_reduced(operands: Sequence[Value], body: Body) -> list[Value]:
    """The same op with its window in its last five operands."""
    require(len(operands) > 5, "window")
    sizes, strides, spacing, dilations, padding = operands[-5:]
    return window_reduced(
        operands[:-5],
        body,
        window_dimensions=core.entries(sizes),
        window_strides=core.integers(strides, "its strides"),
        base_dilations=core.integers(spacing, "its dilations"),
        window_dilations=core.integers(dilations, "its dilations"),
        padding=core.entries(padding),
    )
