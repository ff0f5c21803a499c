"""Which functions an op refers to."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from tensorferry.errors import BadInput
from tensorferry.ir.attributes import FunctionRef
from tensorferry.ir.graph import Block
from tensorferry.ir.module import Module
from tensorferry.limits import MAX_NESTING, MAX_OPS


def functions_in(values: Iterable[Any]) -> list[str]:
    """The names of the functions among these attribute values."""
    names: list[str] = []
    for value in values:
        if type(value) is FunctionRef:
            names += (value.name, *functions_in(attribute for _, attribute in value.attrs))
        elif type(value) is tuple and value and type(value[0]) is FunctionRef:
            names += functions_in(value)
    return names


def check_inlined_size(module: Module) -> None:
    """Count the ops before inlining. Functions that each call the next twice would otherwise take minutes."""
    if len(module.functions) > 1 and _ops_reached(module, module.main.body, {}) > MAX_OPS:
        raise BadInput(f"with its calls inlined, the model is past the limit of {MAX_OPS:,} ops")


def _ops_reached(module: Module, block: Block, known: dict[str, int], depth: int = 0) -> int:
    count = 0
    for op in block.walk():
        count += 1
        for name in functions_in(op.attrs.values()) if depth <= MAX_NESTING else ():
            if name not in known and name in module.functions:
                known[name] = 0  # for a function that calls itself
                known[name] = _ops_reached(module, module.functions[name].body, known, depth + 1)
            count += known.get(name, 0) * (2 if op.kind.lower().endswith("while") else 1)
    return count
