"""The record of a .tflite file as a target."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tensorferry.formats import FOR_NPU, INTEGER_IO, Target
from tensorferry.npus import NPUS

if TYPE_CHECKING:
    from pathlib import Path

    from tensorferry.ir import Module


def _legalize(module: Module, *, npu: str | None, integer_io: bool) -> None:
    from tensorferry.pipeline import choose_ends
    from tensorferry_exporters.tflite.steps import to_lite

    to_lite(module)
    choose_ends(module, {INTEGER_IO.name: integer_io})  # a model with trained ranges has such ends only now
    if npu:
        from tensorferry_exporters.shared.npu import block_lite_ops

        block_lite_ops(module, NPUS[npu])


def _keep_signatures(module: Module) -> bool:
    from tensorferry_exporters.tflite.signatures import keep_signatures

    return keep_signatures(module)


def _write(module: Module, path: Path) -> None:
    from tensorferry_exporters.tflite.writer import write_tflite

    with path.open("wb") as file:
        write_tflite(module, file)


TFLITE = Target(
    "tflite",
    "a .tflite file",
    "tfl",
    (".tflite",),
    _legalize,
    _write,
    (FOR_NPU, INTEGER_IO),
    runtime="litert",
    keep_signatures=_keep_signatures,
)
FORMATS = (TFLITE,)
