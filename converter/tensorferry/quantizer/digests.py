"""What is kept of a tensor in each sample. These run in the runtime's process."""

from __future__ import annotations

import math

import numpy as np

from tensorferry.ir import Array
from tensorferry.quantizer.windows import Window

_LONG_ROW = 1024  # NumPy reduces across rows fast only if they are long
_ENTRIES, _FEWEST_ROWS, _MOST_ROWS = 1 << 14, 2, 256  # how much of a layer's input is kept from each sample


def size_of(array: Array) -> Array:
    return np.array(array.size)


def extremes(channels: int, array: Array) -> Array:
    """The least and the greatest value of each channel, in two rows."""
    if not array.size:
        return np.zeros((2, channels), np.float32)
    if array.size == channels:
        return array.reshape(1, channels).repeat(2, axis=0)
    if channels == 1:
        return np.array([[array.min()], [array.max()]])
    together = math.gcd(array.size // channels, 1 << (_LONG_ROW // channels).bit_length())
    rows, both = array.reshape(-1, together * channels), np.empty((2, channels), np.float32)
    for pick, row in zip((np.minimum.reduce, np.maximum.reduce), both):
        pick(pick(rows).reshape(together, channels), out=row)
    return both


class Patches:
    """What a layer sees from some random places, as [place, cell of its window, channel]."""

    def __init__(self, window: Window | None, channels: int, rng: np.random.Generator) -> None:
        self._window, self._channels, self._rng = window, channels, rng
        self._image: tuple[int, ...] | None = None
        self._pixels = np.zeros((0, 1), int)

    def __call__(self, x: Array) -> Array:
        rows = x.reshape(-1, self._channels)
        if x.shape != self._image:
            self._image = x.shape
            self._pixels = self._window.pixels(x.shape) if self._window else np.arange(len(rows))[:, None]
        places, cells = self._pixels.shape
        wanted = min(max(_ENTRIES // (cells * self._channels), _FEWEST_ROWS), _MOST_ROWS)
        pixels = self._pixels if places <= wanted else self._pixels[(self._rng.random(wanted) * places).astype(int)]
        seen = rows.take(pixels, axis=0)
        if cells > 1:
            seen[pixels < 0] = 0
        return seen
