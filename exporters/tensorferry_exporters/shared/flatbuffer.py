"""Writing a flatbuffer around arrays.

The flatbuffers library builds a file from its end and in memory, so it would copy every weight. A flatbuffer may just
as well be laid out from its start, since all its pointers lead forward. So the tables are written first, and the
weights are streamed after them.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Mapping, Sequence
from typing import BinaryIO, NamedTuple, TypeAlias

from tensorferry.ir import Array
from tensorferry.ir.arrays import chunks

MAX_FLATBUFFER_BYTES = (1 << 31) - 1  # its pointers have 31 bits
_ALIGNMENT, _LARGE_ALIGNMENT, _LARGE_BYTES = 16, 64, 4096  # a large array starts on a cache line
_SPARE_BYTES = 16  # vector instructions may read this far past the last array of a mapped file
_POINTER = struct.Struct("<I")

# For each field of a table: its slot, its form, its `struct` format if it holds numbers, and its default. The forms are
# "scalar", "string", "strings", "vector", "table", "tables" and "union".
Layout: TypeAlias = Mapping[str, tuple[int, str, str, object]]


class Table:
    """A field that is None, or a number that is its default, is left out.

    A string is a str, a vector a sequence of numbers or a `Blob`, and a table or a union a `Table`. The kind of a union
    is a scalar field of its own.
    """

    __slots__ = ("layout", "fields")

    def __init__(self, layout: Layout, /, **fields: Field) -> None:
        self.layout = layout
        self.fields = fields


class Blob:
    """A vector of bytes that is aligned, and streamed after the tables. Fields that share one point at one copy."""

    __slots__ = ("array",)

    def __init__(self, array: Array) -> None:
        self.array = array  # it stands for its entries in row-major order


class PositionOf(NamedTuple):
    """The value of a 64-bit scalar field: where a blob's data starts in the file, which may be past 2 GB."""

    blob: Blob


Field: TypeAlias = "float | str | Table | Blob | PositionOf | Sequence[float] | Sequence[str] | Sequence[Table] | None"


class TooLarge(Exception):
    """A vector would lie past the reach of a flatbuffer's pointers. Nothing has been written."""


def write_flatbuffer(file: BinaryIO, root: Table, identifier: bytes, *, limit: int = MAX_FLATBUFFER_BYTES) -> None:
    """`identifier` is the four bytes that tell the format."""
    tables = _Tables(identifier)
    _POINTER.pack_into(tables.data, 0, tables.table(root))
    starts, end = {}, len(tables.data)
    for blob in dict.fromkeys(blob for _, blob in (*tables.pointers, *tables.positions)):
        alignment = _LARGE_ALIGNMENT if blob.array.nbytes >= _LARGE_BYTES else _ALIGNMENT
        starts[blob] = end + 4 + -(end + 4) % alignment  # its length stands before it
        end = starts[blob] + blob.array.nbytes
    for at, blob in tables.pointers:
        if starts[blob] + blob.array.nbytes + _SPARE_BYTES > limit:
            raise TooLarge
        _POINTER.pack_into(tables.data, at, starts[blob] - 4 - at)
    for at, blob in tables.positions:
        struct.pack_into("<Q", tables.data, at, starts[blob])

    end = file.write(tables.data)
    for blob, start in starts.items():
        file.write(bytes(start - 4 - end) + _POINTER.pack(blob.array.nbytes & 0xFFFFFFFF))
        file.writelines(chunk.data for chunk in chunks(blob.array))
        end = start + blob.array.nbytes
    file.write(bytes(_SPARE_BYTES))


class _Shape(NamedTuple):
    """What all tables with the same fields share."""

    vtable: int  # where it is in the file
    names: list[str]  # in the order in which they are stored
    offsets: list[int]
    pack: Callable[..., bytes]
    alignment: int


class _Tables:
    """All of the file but the blobs. `pointers` and `positions` are the places that wait for those."""

    def __init__(self, identifier: bytes) -> None:
        self.data = bytearray(4) + identifier
        self.pointers: list[tuple[int, Blob]] = []
        self.positions: list[tuple[int, Blob]] = []
        self._shapes: dict[tuple[object, ...], _Shape] = {}

    def table(self, table: Table) -> int:
        layout = table.layout
        fields = {name: value for name, value in table.fields.items() if value is not None and value != layout[name][3]}
        key = (id(layout), *fields)
        shape = self._shapes.get(key) or self._shapes.setdefault(key, self._shape(layout, list(fields)))
        start = self._start(shape.alignment)
        numbers = [value if isinstance(value := fields[name], int | float) else 0 for name in shape.names]
        self.data += shape.pack(start - shape.vtable, *numbers)
        for name, offset in zip(shape.names, shape.offsets):
            value, at = fields[name], start + offset
            if isinstance(value, Blob):
                self.pointers.append((at, value))
            elif isinstance(value, PositionOf):
                self.positions.append((at, value.blob))
            elif layout[name][1] != "scalar":
                self._point(at, value, layout[name][2] if layout[name][1] == "vector" else "")
            elif not isinstance(value, int | float):
                raise TypeError(f"the field {name} takes a plain number, not {value!r}")
        return start

    def _shape(self, layout: Layout, names: list[str]) -> _Shape:
        """Write a vtable. With the widest fields first, each is aligned if the first one is."""
        formats = {name: layout[name][2] if layout[name][1] == "scalar" else "I" for name in names}
        sizes = {name: struct.calcsize("<" + format) for name, format in formats.items()}
        names = sorted(names, key=sizes.__getitem__, reverse=True)
        slots, offsets, end = [0] * max((layout[name][0] + 1 for name in names), default=0), [], 4
        for name in names:
            slots[layout[name][0]] = end
            offsets.append(end)
            end += sizes[name]
        vtable = self._start(4)
        self.data += struct.pack(f"<{len(slots) + 2}H", 2 * len(slots) + 4, end, *slots)
        pack = struct.Struct("<i" + "".join(formats[name] for name in names)).pack
        return _Shape(vtable, names, offsets, pack, max([4, *sizes.values()]))

    def _start(self, alignment: int) -> int:
        """Pad the data, so that what follows the four bytes that begin every table and vector is aligned."""
        self.data += bytes(-(len(self.data) + 4) % alignment)
        return len(self.data)

    def _point(self, at: int, value: object, format: str = "") -> None:
        """Write a value, and point at it. `format` is that of the entries of a vector of numbers."""
        if isinstance(value, Table):
            start = self.table(value)
        elif isinstance(value, str):
            start, text = self._start(4), value.encode(errors="surrogateescape")
            self.data += _POINTER.pack(len(text)) + text + b"\0"
        elif not isinstance(value, list | tuple | bytes):
            raise TypeError(f"a flatbuffer cannot hold {value!r}")
        elif format:
            start = self._start(8 if format in "qQd" else 4)
            self.data += struct.pack(f"<I{len(value)}{format}", len(value), *value)
        else:
            start = self._start(4)
            self.data += _POINTER.pack(len(value)) + bytes(4 * len(value))
            for position, entry in enumerate(value, 1):
                self._point(start + 4 * position, entry)
        _POINTER.pack_into(self.data, at, start - at)
