"""The flatbuffer of a .tflite file."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeVar

from tensorferry.schemas import flatbuffer
from tensorferry.schemas.flatbuffer import Table
from tensorferry.schemas.tflite import TABLES

__all__ = ["Flatbuffer", "Table", "damaged", "entry"]

T = TypeVar("T")


class Flatbuffer(flatbuffer.Flatbuffer):
    __slots__ = ()
    suffix, tables = ".tflite", TABLES


damaged = Flatbuffer.damaged


def entry(entries: Sequence[T], index: int, kind: str, user: str) -> T:
    """`entries[index]`, for an index that the file gives."""
    if not 0 <= index < len(entries):
        raise damaged(
            f"{user} refers to {kind} {index}, but there {'is' if len(entries) == 1 else 'are'} {len(entries)}"
        )
    return entries[index]
