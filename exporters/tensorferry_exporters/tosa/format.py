"""The records of TOSA as a target: MLIR text, and the flatbuffer."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tensorferry.formats import FOR_NPU, INTEGER_IO, QUANTIZED, Needs, Target
from tensorferry.npus import NPUS, ForNpu

if TYPE_CHECKING:
    from pathlib import Path

    from tensorferry.ir import Module


def _legalize(module: Module, *, quantized: str, npu: str | None, integer_io: bool) -> None:
    from tensorferry.ops.fake_quant import has_trained_layers
    from tensorferry.passes.dead_code import dead_code
    from tensorferry.pipeline import choose_ends, to_core
    from tensorferry_exporters.tosa.halves import has_half_weights, keep_half_weights
    from tensorferry_exporters.tosa.interface import describe_interface, fix_open_inputs
    from tensorferry_exporters.tosa.legalize import legalize_tosa

    module.attach(ForNpu(NPUS[npu] if npu else None))
    has_halves = has_half_weights(module)
    fix_open_inputs(module)
    describe_interface(module)
    to_core(module, quantized)
    if has_trained_layers(module):
        from tensorferry_exporters.tflite.from_core import as_integer_model

        if as_integer_model(module):
            choose_ends(module, {INTEGER_IO.name: integer_io})
            describe_interface(module)
            to_core(module, quantized)
    if npu:
        from tensorferry_exporters.tosa.npu.preparing import prepare_for_npu

        prepare_for_npu(module)
    legalize_tosa(module)
    dead_code(module)
    if has_halves:
        keep_half_weights(module)
    if npu:
        from tensorferry_exporters.tosa.npu.fusing import ease_fusing
        from tensorferry_exporters.tosa.npu.limits import block_tosa_ops

        ease_fusing(module, NPUS[npu])
        block_tosa_ops(module, NPUS[npu])


def _write(module: Module, path: Path) -> None:
    from tensorferry_exporters.tosa.text import write_tosa

    with path.open("wb") as file:
        write_tosa(module, file)


def _write_binary(module: Module, path: Path) -> None:
    from tensorferry_exporters.tosa.binary import write_binary

    with path.open("wb") as file:
        write_binary(module, file)


def _needs(module: Module) -> Needs:
    from tensorferry.schemas.tosa import requirements

    return requirements(module)


_OPTIONS = (QUANTIZED._replace(default="exact", choices=("exact",)), FOR_NPU, INTEGER_IO)
TOSA = Target("tosa", "TOSA", "tosa", (".mlir",), _legalize, _write, _OPTIONS, runtime="builtin", needs=_needs)
BINARY = TOSA._replace(
    name="tosa-binary", suffixes=(".tosa",), write=_write_binary, recognises=lambda data: bytes(data[4:8]) == b"TOSA"
)
FORMATS = (TOSA, BINARY)
