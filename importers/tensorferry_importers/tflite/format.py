"""The records of a .tflite file as a source, and of its ops."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from tensorferry.formats import Dialect, Offered, Opened, Source

if TYPE_CHECKING:
    from pathlib import Path

    from tensorferry.ir import Module, Op, TensorType
    from tensorferry.lowering.walk import Lowering


def _recognises(data: memoryview, path: str | None) -> bool:
    return bytes(data[4:8]) == b"TFL3"


def _files(path: Path) -> list[Path] | None:
    """Apps ship these under many names. One that is named like a model counts even if it is damaged."""
    if path.suffix.lower() in (".tflite", ".lite") and not path.is_dir():
        return [path]
    with suppress(OSError), path.open("rb") as file:
        if _recognises(memoryview(file.read(8)), None):
            return [path]
    return None


def _read(file: Opened, signature: str | None, tags: Sequence[str]) -> Module:
    from tensorferry_importers.tflite.model import read_tflite

    return read_tflite(file.data, signature=signature)


def _signatures(file: Opened) -> list[Offered]:
    from tensorferry_importers.tflite.signatures import read_signatures

    return [Offered(name, (), inputs, outputs) for name, inputs, outputs in read_signatures(file.data)]


def _load() -> None:
    from tensorferry.rewrite.passes import import_all

    import_all("tensorferry_importers.shared")
    import_all("tensorferry_importers.tflite.lowerings")


def _flaw(op: Op, operands: Sequence[TensorType]) -> str | None:
    from tensorferry_importers.tflite.contracts import flaw

    return flaw(op, operands)


def _defaults(kind: str) -> Mapping[str, object]:
    from tensorferry.schemas.tflite import option_defaults

    return option_defaults(kind)


def _quantized_walk(module: Module, mode: str) -> Lowering:
    if mode == "exact":
        from tensorferry_importers.tflite.quantized.walk import ExactLowering

        return ExactLowering(module)
    from tensorferry_importers.tflite.quantized.simulated import SimulatedLowering

    return SimulatedLowering(module)


TFLITE = Source(
    "tflite", "a .tflite file", _recognises, _read, "tfl", runtime="litert", signatures=_signatures, files=_files
)
FORMATS = (TFLITE, Dialect("tfl", _load, _defaults, _flaw, _quantized_walk))
