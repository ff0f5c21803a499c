"""A flatbuffer reader that trusts no offset and no length."""

from __future__ import annotations

import struct
from collections.abc import Mapping
from typing import Any, ClassVar, TypeAlias

from tensorferry.errors import BadInput

Field: TypeAlias = tuple[int, str, str, Any]  # its slot, its form, a struct format or a table's name, and its default

_ABSENT = {"string": "", "strings": (), "vector": (), "tables": (), "table": None, "union": None}
_MOST_FIELDS = 64  # no table has this many, so the rest of a longer vtable is never asked for


class Flatbuffer:
    """Many fields may point at one long list, so what is decoded counts against a budget that grows with the file.

    A format has a subclass, which names its suffix and its tables.
    """

    __slots__ = ("data", "budget", "_vtables")
    suffix: ClassVar[str]
    tables: ClassVar[Mapping[str, Mapping[str, Field]]]

    def __init__(self, data: memoryview) -> None:
        self.data = data
        self.budget = 16 * len(data) + (1 << 20)
        self._vtables: dict[int, tuple[int, ...]] = {}

    @classmethod
    def damaged(cls, what: str) -> BadInput:
        return BadInput(f"the {cls.suffix} file is damaged: {what}", "export or download it again")

    def cut_short(self) -> BadInput:
        reason = f"the {self.suffix} file is cut short or damaged: it points past its own end"
        return BadInput(reason, "download or copy it again")

    def root(self, kind: str) -> Table:
        return Table(self, self.follow(0), kind)

    def spend(self, size: int) -> None:
        self.budget -= size
        if self.budget < 0:
            raise self.damaged("it describes far more than a file of its size can hold")

    def number(self, format: str, at: int) -> Any:
        try:
            return struct.unpack_from("<" + format, self.data, at)[0]
        except struct.error:
            raise self.cut_short() from None

    def follow(self, at: int) -> int:
        offset: int = self.number("I", at)
        return at + offset

    def span(self, start: int, size: int) -> memoryview:
        if start < 0 or start + size > len(self.data):
            raise self.cut_short()
        return self.data[start : start + size]

    def vector(self, at: int, format: str) -> memoryview:
        return self.span(at + 4, self.number("I", at) * struct.calcsize("<" + format))

    def string(self, at: int) -> str:
        content = self.vector(at, "B")
        self.spend(len(content))
        self.span(at + 4 + len(content), 1)  # its closing zero, which may be the last thing in the file
        return str(content, errors="surrogateescape")

    def vtable(self, table: int) -> tuple[int, ...]:
        """Where each field of a table is, counted from the table's start. 0 is a field that is left out."""
        at = table - self.number("i", table)
        offsets = self._vtables.get(at)
        if offsets is None:
            size = int.from_bytes(self.span(at, 2), "little")
            count = min(max(size // 2 - 2, 0), _MOST_FIELDS)
            offsets = struct.unpack(f"<{count}H", self.span(at + 4, 2 * count)) + (0,) * (_MOST_FIELDS - count)
            self._vtables[at] = offsets
        return offsets


class Table:
    """`table["name"]` is a field, or its default. Lists are tuples, and a union is read with `variant`."""

    __slots__ = ("file", "at", "fields", "offsets")

    def __init__(self, file: Flatbuffer, at: int, kind: str) -> None:
        self.file = file
        self.at = at
        self.fields = file.tables[kind]
        self.offsets = file.vtable(at)

    def __getitem__(self, name: str) -> Any:
        slot, form, type, default = self.fields[name]
        if not (offset := self.offsets[slot]):
            return _ABSENT.get(form, default)
        file = self.file
        if form == "scalar":
            return file.number(type, self.at + offset)
        at = file.follow(self.at + offset)
        if form == "table":
            return Table(file, at, type)
        if form == "string":
            return file.string(at)
        content = file.vector(at, type if form == "vector" else "I")
        file.spend(len(content))
        if form == "vector":
            return struct.unpack(f"<{len(content) // struct.calcsize(type)}{type}", content)
        file.spend(4 * len(content))
        entries = map(file.follow, range(at + 4, at + 4 + len(content), 4))
        return list(map(file.string, entries)) if form == "strings" else [Table(file, each, type) for each in entries]

    def view(self, name: str) -> memoryview:
        """The bytes of a vector, in place."""
        slot, _, type, _ = self.fields[name]
        offset = self.offsets[slot]
        return self.file.vector(self.file.follow(self.at + offset), type) if offset else self.file.data[:0]

    def variant(self, name: str, kind: str) -> Table | None:
        """The table in a union, given its kind."""
        offset = self.offsets[self.fields[name][0]]
        return Table(self.file, self.file.follow(self.at + offset), kind) if offset else None

    def view_or_appended(self, name: str, offset: str, size: str) -> memoryview:
        """A flatbuffer ends at 2 GB, so a large model keeps its data after it, and gives an offset and a size."""
        return self.file.span(self[offset], self[size]) if self[offset] > 1 else self.view(name)
