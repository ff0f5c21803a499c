"""Streaming large arrays, which may be transposed or broadcast views on a mapped file."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from itertools import islice

import numpy as np

from tensorferry.ir.types import Array

_CHUNK_BYTES = 1 << 19


def chunks(array: Array) -> Iterator[Array]:
    """The array's bytes in row-major order, as flat uint8 arrays of half a megabyte. It is never copied whole."""
    is_slow = array.nbytes > 2 * _CHUNK_BYTES and not array.flags.c_contiguous
    return _made_ahead(_parts(array)) if is_slow else map(_flat, _parts(array))


def _parts(array: Array) -> Iterator[Array]:
    if array.nbytes <= _CHUNK_BYTES:
        yield array
        return
    rows = _CHUNK_BYTES * len(array) // array.nbytes
    for start in range(0, len(array), rows or 1):
        yield from _parts(array[start : start + rows] if rows else array[start])


def _flat(part: Array) -> Array:
    if not part.flags.c_contiguous:
        part = part.copy("K")  # read in memory order first, so that the transposing happens within the cache
    return np.ascontiguousarray(part).reshape(-1).view(np.uint8)


def _made_ahead(parts: Iterator[Array]) -> Iterator[Array]:
    """Transposing takes longer than writing, so two threads work on the next parts meanwhile."""
    from concurrent.futures import ThreadPoolExecutor  # slow to import

    with ThreadPoolExecutor(2) as threads:
        waiting = deque(threads.submit(_flat, part) for part in islice(parts, 3))
        while waiting:
            yield waiting.popleft().result()
            waiting.extend(threads.submit(_flat, part) for part in islice(parts, 1))
