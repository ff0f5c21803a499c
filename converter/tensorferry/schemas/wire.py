"""Protobuf's wire format, one level at a time.

The protobuf library copies all that it parses. Splitting the outer messages here leaves weights where they are, on the
mapped file, and leaves alone the parts that nobody asks for.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, TypeAlias

from tensorferry.errors import CutShort, Malformed

Bytes: TypeAlias = bytes | memoryview


def varint(data: Bytes, at: int) -> tuple[int, int]:
    """The number that starts at `at`, and where it ends."""
    value = 0
    for index, byte in enumerate(data[at : at + 10]):
        value |= (byte & 127) << 7 * index
        if byte < 128:
            return value, at + index + 1
    raise CutShort if at + 10 > len(data) else Malformed


def fields(data: Bytes) -> Iterator[tuple[int, Bytes, int]]:
    """Each field's number, its payload as a slice of `data`, and where it ends."""
    at, size = 0, len(data)
    while at < size:
        tag = data[at]
        tag, at = (tag, at + 1) if tag < 128 else varint(data, at)
        kind = tag & 7
        if tag < 8 or kind not in (2, 0, 1, 5):
            raise Malformed
        if kind == 2:
            length, at = (data[at], at + 1) if at < size and data[at] < 128 else varint(data, at)
            end = at + length
        else:
            end = varint(data, at)[1] if kind == 0 else at + (8 if kind == 1 else 4)
        if end > size:
            raise CutShort
        yield tag >> 3, data[at:end], end
        at = end


def first(data: Bytes, number: int) -> Bytes:
    """The payload of the first such field, or no bytes. What follows it is not read."""
    return next((payload for found, payload, _ in fields(data) if found == number), b"")


def split(data: Bytes, *numbers: int) -> tuple[Any, ...]:
    """A list of the payloads of each of these fields, and then all other fields as a message of their own."""
    taken: dict[int, list[Bytes]] = {number: [] for number in numbers}
    rest, start = [], 0
    for number, payload, end in fields(data):
        if number in taken:
            taken[number].append(payload)
        else:
            rest.append(data[start:end])
        start = end
    return *taken.values(), b"".join(rest)


def merged(payloads: list[Bytes]) -> Bytes:
    """The one message that a field holds, however many times it stands in the file."""
    return payloads[0] if len(payloads) == 1 else b"".join(payloads)
