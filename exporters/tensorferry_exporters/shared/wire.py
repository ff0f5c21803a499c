"""Writing protobuf's wire format around arrays.

The protobuf library would copy weights into a message, and again into its bytes. A message is the concatenation of its
fields, so the library makes the small parts, and the weights are streamed in between.
"""

from __future__ import annotations

from collections.abc import Iterable
from io import BytesIO
from typing import BinaryIO, NamedTuple, TypeAlias

from tensorferry.ir import Array
from tensorferry.ir.arrays import chunks

MAX_MESSAGE_BYTES = (1 << 31) - 1  # no protobuf parser reads more


class Field(NamedTuple):
    parts: tuple[Part, ...]
    nbytes: int


Part: TypeAlias = "bytes | Array | Field"  # an array stands for its entries in row-major order


def field(number: int, *parts: Part) -> Field:
    """A field that holds a message or bytes, made of these parts."""
    size = size_of(parts)
    head = varint(number << 3 | 2) + varint(size)
    return Field((head, *parts), len(head) + size)


def size_of(parts: Iterable[Part]) -> int:
    return sum(len(part) if isinstance(part, bytes) else part.nbytes for part in parts)


def write_parts(file: BinaryIO, parts: Iterable[Part]) -> None:
    for part in parts:
        if isinstance(part, bytes):
            file.write(part)
        elif isinstance(part, Field):
            write_parts(file, part.parts)
        else:
            file.writelines(chunk.data for chunk in chunks(part))


def joined(*parts: Part) -> bytes:
    """The bytes of a message that is small."""
    write_parts(file := BytesIO(), parts)
    return file.getvalue()


def varint(number: int) -> bytes:
    digits = bytearray()
    while number > 127:
        digits.append(number & 127 | 128)
        number >>= 7
    return bytes((*digits, number))
