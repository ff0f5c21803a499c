"""The record of a .tflite file as a target."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tensorferry.formats import Target

if TYPE_CHECKING:
    from pathlib import Path

    from tensorferry.ir import Module


def _legalize(module: Module) -> None:
    from tensorferry_exporters.tflite.steps import to_lite

    to_lite(module)


def _write(module: Module, path: Path) -> None:
    from tensorferry_exporters.tflite.writer import write_tflite

    with path.open("wb") as file:
        write_tflite(module, file)


TFLITE = Target("tflite", "a .tflite file", "tfl", (".tflite",), _legalize, _write, runtime="litert")
FORMATS = (TFLITE,)
