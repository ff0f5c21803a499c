"""A legalized module to TOSA 1.0 text."""

from __future__ import annotations

from typing import BinaryIO

from tensorferry.ir import Module
from tensorferry.ir.printer import write_module
from tensorferry.rewrite.blockers import grouped, refuse
from tensorferry.schemas.tosa import type_problem


def check_types(module: Module) -> None:
    """Refuse a module in which an op has types that the specification does not allow."""
    problems = [
        (op.origin or ("op", op.name), problem, "")
        for op in module.walk()
        if op.name.startswith("tosa.") and (problem := type_problem(op))
    ]
    refuse("the model cannot be written as TOSA", grouped(problems))


def write_tosa(module: Module, file: BinaryIO) -> None:
    check_types(module)
    write_module(module, file.write)
