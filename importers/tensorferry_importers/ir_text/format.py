"""The record of IR text."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from tensorferry.foreign import text_of, text_starts
from tensorferry.formats import Opened, Source

if TYPE_CHECKING:
    from tensorferry.ir import Module


def _recognises(data: memoryview, path: str | None) -> bool:
    return text_starts(data, r"//|module\b|func\.func\b|\"(?:builtin|func)\.|%\w")


def _read(file: Opened, signature: str | None, tags: Sequence[str]) -> Module:
    from tensorferry.ir.parser import parse_module

    return parse_module(text_of(file.data))


FORMATS = (Source("mlir", "IR text", _recognises, _read, runtime="builtin"),)
