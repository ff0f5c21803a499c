"""What is kept of a tensor in each sample. These run in the runtime's process."""

from __future__ import annotations

import math

import numpy as np

from tensorferry.ir import Array
from tensorferry.quantizer.windows import Window

_LONG_ROW = 1024  # NumPy reduces across rows fast only if they are long
_ENTRIES, _FEWEST_ROWS, _MOST_ROWS = 1 << 14, 2, 256  # that are taken from a layer's input


def size_of(array: Array) -> Array:
    return np.array(array.size)


def extremes(channels: int, array: Array) -> Array:
    """The least and the greatest value of each channel, in two rows."""
    if not array.size:
        return np.zeros((2, channels), np.float32)
    if channels == 1:
        return np.array([[array.min()], [array.max()]])
    together = math.gcd(array.size // channels, 1 << (_LONG_ROW // channels).bit_length())
    rows = array.reshape(-1, together * channels)
    return np.array([rows.min(0).reshape(together, -1).min(0), rows.max(0).reshape(together, -1).max(0)])


def patches(window: Window | None, channels: int, rng: np.random.Generator, x: Array) -> Array:
    """What a layer sees from some random places, as [place, cell of its window, channel]."""
    if window is None:
        rows = x.reshape(-1, 1, channels)
        return rows[_some(len(rows), channels, rng)]
    pads, places = window.pads(x.shape), window.places(x.shape)
    image, *corner = np.unravel_index(_some(math.prod(places), math.prod(window.size) * channels, rng), places)
    cells = np.indices(window.size).reshape(2, -1)
    rows, columns = (
        corner[at][:, None] * window.strides[at] + cells[at] * window.dilations[at] - pads[at][0] for at in (0, 1)
    )
    inside = rows.clip(0, x.shape[1] - 1), columns.clip(0, x.shape[2] - 1)
    seen: Array = x[image[:, None], *inside]
    seen[(rows != inside[0]) | (columns != inside[1])] = 0
    return seen


def _some(places: int, entries: int, rng: np.random.Generator) -> Array:
    wanted = min(max(_ENTRIES // entries, _FEWEST_ROWS), _MOST_ROWS)
    return np.arange(places) if places <= wanted else rng.integers(places, size=wanted)
