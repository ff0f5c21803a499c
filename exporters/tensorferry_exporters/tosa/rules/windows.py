"""What TOSA asks of convolutions and pools alike."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from tensorferry import ops as core
from tensorferry.ir import IntArray, Value
from tensorferry.ops.windows import Pads, padded_image
from tensorferry_exporters.shared.windows import WINDOWED, as_one_row, is_one_dimensional
from tensorferry_exporters.tosa import builders as tosa
from tensorferry_exporters.tosa.table import legalizes, result_shape

legalizes(*WINDOWED, where=[is_one_dimensional], expands=True)(as_one_row)


def without_unread(
    x: Value, spans: Sequence[int], strides: Sequence[int], pads: Pads, fill: float = 0
) -> tuple[Value, IntArray]:
    """The image and its padding, less what lies past the last window. TOSA wants that to end exactly at the edge."""
    sizes, ends = list(x.static_shape), []
    for axis, (span, stride, (before, after)) in enumerate(zip(spans, strides, pads), 1):
        after -= (before + sizes[axis] + after - span) % stride
        sizes[axis] += min(after, 0)
        ends += [before, max(after, 0)]
    if min(sizes) < 1:  # only padding is read
        return without_unread(tosa.pad(x, [(0, 0), *pads, (0, 0)], fill), spans, strides, ((0, 0),) * len(pads))
    return tosa.slice_(x, [0] * x.rank, sizes), IntArray(ends)


def taps(
    x: Value, window: Sequence[int], strides: tuple[int, ...], dilations: Sequence[int], pads: Pads, fill: float = 0
) -> Iterator[Value]:
    """In core ops, what each cell of the window sees from every place. It serves the types that TOSA's ops lack."""
    x = padded_image(x, pads, fill)
    for cell in np.ndindex(*window):
        starts = [at * gap for at, gap in zip(cell, dilations)]
        yield core.slice_(x, starts, result_shape()[1:-1], axes=tuple(range(1, x.rank - 1)), steps=strides)
