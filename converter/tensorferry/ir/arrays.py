"""Streaming large arrays, which may be transposed or broadcast views on a mapped file."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from tensorferry.ir.types import Array

_CHUNK_BYTES = 1 << 19


def chunks(array: Array) -> Iterator[Array]:
    """The array's bytes in row-major order, as flat uint8 arrays of half a megabyte. It is never copied whole."""
    if array.nbytes <= _CHUNK_BYTES:
        if not array.flags.c_contiguous:
            array = array.copy("K")  # read in memory order first, so that the transposing happens within the cache
        yield np.ascontiguousarray(array).reshape(-1).view(np.uint8)
        return
    rows = _CHUNK_BYTES * len(array) // array.nbytes
    for start in range(0, len(array), rows or 1):
        yield from chunks(array[start : start + rows] if rows else array[start])
