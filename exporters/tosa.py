"""A legalized module to TOSA 1.0 text."""

from __future__ import annotations

from typing import BinaryIO

from tensorferry.errors import Blocker
from tensorferry.ir import Module
from tensorferry.ir.printer import write_module
from tensorferry.rewrite.blockers import refuse
from tensorferry.schemas.tosa import type_problem


def write_tosa(module: Module, file: BinaryIO) -> None:
    """Write the module, unless an op has types that the specification does not allow."""
    problems: dict[tuple[str, str], dict[str, None]] = {}
    for op in module.walk():
        if op.name.startswith("tosa.") and (problem := type_problem(op)):
            kind, node = op.origin or ("op", op.name)
            problems.setdefault((kind, problem), {})[node] = None
    blockers = [Blocker(kind, tuple(nodes), problem) for (kind, problem), nodes in problems.items()]
    refuse("the model cannot be written as TOSA", blockers)
    write_module(module, file.write)
