"""The buffers of a .tflite file, which hold its constants."""

from __future__ import annotations

from collections.abc import Hashable

import numpy as np

from tensorferry.ir import Array, Element
from tensorferry.ir.attributes import attribute_key
from tensorferry.ir.types import boolean, string, u8
from tensorferry_exporters.shared.flatbuffer import Blob, PositionOf, Table
from tensorferry_exporters.tflite.tables import table

_LARGEST_INSIDE = 4096  # bytes of a constant that stays inside the flatbuffer of a file past 2 GB
_SAMPLE = 32  # entries that are enough to tell most weights apart


class Buffers:
    """Equal constants share a buffer. Buffer 0 is the empty one."""

    def __init__(self, *, compares_weights: bool) -> None:
        """With `compares_weights`, large arrays that are equal are found even where they are not the same memory."""
        self._blobs: list[Blob] = []
        self._indices: dict[Hashable, int] = {}
        self._by_sample: dict[Hashable, Array] | None = {} if compares_weights else None

    def of_array(self, array: Array, element: Element) -> int:
        if not array.size:
            return 0
        if self._by_sample is not None and array.size > _SAMPLE:
            sample = element, array.shape, attribute_key(array.flat[:: array.size // _SAMPLE])
            similar = self._by_sample.setdefault(sample, array)
            array = similar if similar is array or _are_equal(similar, array) else array
        key = element, attribute_key(array)
        if key not in self._indices:
            self._blobs.append(Blob(_stored_entries(array, element)))
            self._indices[key] = len(self._blobs)
        return self._indices[key]

    def of_bytes(self, content: memoryview) -> int:
        return self.of_array(np.frombuffer(content, np.uint8), u8)

    def tables(self, appends_weights: bool) -> list[Table]:
        return [table("Buffer"), *(_buffer_table(blob, appends_weights) for blob in self._blobs)]


def _are_equal(first: Array, second: Array) -> bool:
    return attribute_key(first) == attribute_key(second) or first.tobytes() == second.tobytes()


def _buffer_table(blob: Blob, appends_weights: bool) -> Table:
    if appends_weights and blob.array.nbytes > _LARGEST_INSIDE:
        return table("Buffer", offset=PositionOf(blob), size=blob.array.nbytes)
    return table("Buffer", data=blob)


def _stored_entries(array: Array, element: Element) -> Array:
    """An array whose bytes are those that the file holds for a constant."""
    if element is string:  # their count, where each starts, where the last ends, and then their text
        bounds = np.cumsum([4 * (array.size + 2), *map(len, array.flat)])
        return np.frombuffer(np.array([array.size, *bounds], "<i4").tobytes() + b"".join(array.flat), np.uint8)
    if element.bits < 8 and element is not boolean:  # the first entry goes in the lowest bits
        bits = np.unpackbits(array.astype(np.uint8).reshape(-1, 1), axis=1, count=element.bits, bitorder="little")
        return np.packbits(bits, bitorder="little")
    return array.astype(element.dtype, copy=False)
