"""The record of TOSA as a target."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tensorferry.formats import QUANTIZED, Needs, Target

if TYPE_CHECKING:
    from pathlib import Path

    from tensorferry.ir import Module


def _legalize(module: Module, *, quantized: str) -> None:
    from tensorferry.passes.dead_code import dead_code
    from tensorferry.pipeline import to_core
    from tensorferry_exporters.tosa.interface import fix_open_inputs
    from tensorferry_exporters.tosa.legalize import legalize_tosa

    fix_open_inputs(module)
    to_core(module, quantized)
    legalize_tosa(module)
    dead_code(module)


def _write(module: Module, path: Path) -> None:
    from tensorferry_exporters.tosa.text import write_tosa

    with path.open("wb") as file:
        write_tosa(module, file)


def _needs(module: Module) -> Needs:
    from tensorferry.schemas.tosa import requirements

    return requirements(module)


_ALWAYS_EXACT = QUANTIZED._replace(default="exact", choices=("exact",))
TOSA = Target("tosa", "TOSA", "tosa", (".mlir",), _legalize, _write, (_ALWAYS_EXACT,), runtime="builtin", needs=_needs)
FORMATS = (TOSA,)
