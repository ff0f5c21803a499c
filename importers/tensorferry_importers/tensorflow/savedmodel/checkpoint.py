"""Tensors from a checkpoint, as views on its mapped shards. Each one's checksum is verified when it is read."""

from __future__ import annotations

import os
from functools import cached_property
from math import prod
from types import EllipsisType
from typing import Any

import numpy as np

from tensorferry.errors import BadInput, CutShort, Invalid, Malformed
from tensorferry.foreign import LFS, LFS_START, text_starts
from tensorferry.ir import Array
from tensorferry.ir.types import string
from tensorferry.opening import mapped, reading
from tensorferry.schemas.checksums import checksum
from tensorferry.schemas.tf_protos import parse
from tensorferry.schemas.tf_values import array_on, checked_shape, element_of_data_type, strings_in
from tensorferry.schemas.wire import Bytes
from tensorferry_importers.tensorflow.savedmodel.table import read_table

Box = tuple[range, ...]  # a part of a tensor: the indices that it has on each axis
_WHOLE_AXIS = -1  # as the length of a slice


class Checkpoint:
    """`prefix` is None for a model that was given in memory. No file is opened until a tensor is read."""

    def __init__(self, prefix: str | None) -> None:
        self.prefix = prefix
        self._shards: dict[int, Bytes] = {}

    def read(self, key: bytes, part: str = "") -> Array:
        """`part` is a slice as RestoreV2 spells it: "10 4 7,3:-" is the last 3 rows of a tensor of 10 by 4."""
        entry, name = self._entries.get(key), key.decode(errors="replace")
        if entry is None:
            raise BadInput(f"the variables in {self.prefix}.index lack {name!r}", "they may belong to another model")
        try:
            shape = checked_shape(entry.shape)
            wanted = _parse_part(part, shape)
            if not entry.slices:
                return self._tensor(entry, shape)[_within(wanted, _parse_part("", shape))]
            return self._assembled(key, entry, shape, wanted)
        except (Invalid, Malformed) as error:
            raise BadInput(
                f"the variable {name!r} in {self.prefix} is damaged: {str(error) or 'it is cut short'}"
            ) from None

    @cached_property
    def _entries(self) -> dict[bytes, Any]:
        if self.prefix is None:
            raise BadInput("the model's variables are in files of their own", "give its path instead of its bytes")
        if os.path.isfile(self.prefix) and not os.path.exists(f"{self.prefix}.index"):
            raise BadInput(
                f"the variables in {self.prefix} are in the V1 format of TensorFlow 0.11 and before",
                "restore and save them once with tf.compat.v1.train.Saver",
            )
        index = _file(path := f"{self.prefix}.index")
        with reading(path):
            table = read_table(index)
            self._header = parse("BundleHeaderProto", table.pop(b"", b""))
            if self._header.endianness:
                raise BadInput(f"the variables in {self.prefix} were saved on a big-endian machine")
            return {key: parse("BundleEntryProto", value) for key, value in table.items()}

    def _shard(self, number: int) -> Bytes:
        if number not in self._shards:
            data = _file(path := f"{self.prefix}.data-{number:05}-of-{self._header.num_shards:05}")
            with reading(path):
                if len(data) < self._shard_sizes[number]:
                    raise CutShort
            self._shards[number] = data
        return self._shards[number]

    @cached_property
    def _shard_sizes(self) -> dict[int, int]:
        return dict(sorted((entry.shard_id, entry.offset + entry.size) for entry in self._entries.values()))

    def _tensor(self, entry: Any, shape: tuple[int, ...]) -> Array:
        element = element_of_data_type(entry.dtype)
        if element.kind == "opaque":
            raise Invalid(f"its type is {element}, which only TensorFlow can decode")
        content = self._shard(entry.shard_id)[entry.offset : entry.offset + entry.size]
        if element is string:
            # The checksum takes the lengths as 32-bit numbers. Their own checksum stands between them and the text.
            array = strings_in(content, shape, gap=4)
            lengths = np.array([len(text) for text in array.flat], "<u4")
            found = checksum([lengths.tobytes(), content[len(content) - int(lengths.sum()) - 4 :]])
        else:
            array, found = array_on(content, element, shape), checksum([content])
        if found != entry.crc32c:
            raise Invalid("its data does not match its checksum")
        return array

    def _assembled(self, key: bytes, entry: Any, shape: tuple[int, ...], wanted: Box) -> Array:
        """A part of a tensor that is stored in slices."""
        pieces: dict[Box, Array] = {}
        for stored in entry.slices:
            extents = [(e.start, e.length if e.HasField("length") else _WHOLE_AXIS) for e in stored.extent]
            box = _box(extents, shape)
            overlap = tuple(range(max(a.start, b.start), min(a.stop, b.stop)) for a, b in zip(box, wanted))
            if all(overlap) or box == wanted:
                piece = self._entries.get(_slice_key(key, extents))
                if piece is None or piece.dtype != entry.dtype:
                    raise Invalid("one of its slices is missing")
                pieces[overlap] = self._tensor(piece, tuple(map(len, box)))[_within(overlap, box)]
        sizes = tuple(map(len, wanted))
        if sum(piece.size for piece in pieces.values()) != prod(sizes):
            raise Invalid("its slices do not add up to it")
        if wanted in pieces:
            return pieces[wanted]
        whole = np.zeros(sizes, element_of_data_type(entry.dtype).dtype)
        for box, piece in pieces.items():
            whole[_within(box, wanted)] = piece
        return whole


def _file(path: str) -> Bytes:
    if not os.path.exists(path):
        raise BadInput(f"the model's variables are missing: there is no {path}", "copy the model's folder whole")
    data = mapped(path)
    if len(data) < 1024 and text_starts(data, LFS_START):
        what, hint = LFS
        raise BadInput(f"{path} {what}", hint)
    return data


def _box(extents: list[tuple[int, int]], shape: tuple[int, ...]) -> Box:
    box = tuple(range(size) if n == _WHOLE_AXIS else range(at, at + n) for (at, n), size in zip(extents, shape))
    if len(extents) != len(shape) or not all(0 <= axis.start <= axis.stop <= size for axis, size in zip(box, shape)):
        raise Invalid("a slice does not lie within it")
    return box


def _parse_part(part: str, shape: tuple[int, ...]) -> Box:
    if not part:
        return tuple(map(range, shape))
    *sizes, axes = part.split(" ")
    if sizes != list(map(str, shape)):
        raise Invalid(f"the graph expects the shape [{','.join(sizes)}] of it")
    try:
        pairs = [(0, _WHOLE_AXIS) if axis == "-" else map(int, axis.split(",")) for axis in axes.split(":")]
        return _box([(start, length) for start, length in pairs], shape)
    except ValueError:
        raise Invalid(f"the graph asks for the slice {part!r} of it") from None


def _within(inner: Box, outer: Box) -> tuple[slice | EllipsisType, ...]:
    """The index that takes one box out of an array that holds another."""
    return (*(slice(a.start - b.start, a.stop - b.start) for a, b in zip(inner, outer)), ...)


def _slice_key(key: bytes, extents: list[tuple[int, int]]) -> bytes:
    """The key of a slice's own entry. It is in TensorFlow's "ordered code", which sorts as the numbers in it do."""
    escaped = b"".join({0: b"\0\xff", 255: b"\xff\0"}.get(byte, bytes([byte])) for byte in key)
    rank = bytes([1, len(extents)]) if extents else b"\0"
    return b"\0" + escaped + b"\0\1" + rank + b"".join(_ordered(number) for pair in extents for number in pair)


def _ordered(number: int) -> bytes:
    """Two's complement, with as many leading bits flipped as it has bytes."""
    size = max(number, ~number).bit_length() // 7 + 1
    return ((number % (1 << 8 * size)) ^ (((1 << size) - 1) << 7 * size)).to_bytes(size)
