"""Which tensor of the checkpoint each variable gets.

The graph's own restore op says so, in TF1, TF2 and Keras alike, so it is followed without being run.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tensorferry.errors import BadInput
from tensorferry.ir import Block, FunctionRef, Op, Value
from tensorferry.ir.ordering import upstream
from tensorferry.ir.types import string
from tensorferry.limits import MAX_NESTING, MAX_OPS
from tensorferry.schemas.tf_ops import CALL_OPS, TABLE_IMPORTS
from tensorferry_importers.tensorflow.graphdef.initializers import (
    ASSIGNMENTS,
    assigned_variable,
    behind_identities,
    variable_name,
)
from tensorferry_importers.tensorflow.graphdef.library import Library


class Saved(NamedTuple):
    """A tensor of the checkpoint, or a slice of it."""

    key: bytes
    part: str


Meaning = Saved | str | None  # what a value holds: a saved tensor, or the handle of the node with this name


class Restoration:
    """`variables` and `tables` map a node's name to what it is filled with. A table has keys and values."""

    def __init__(self, block: Block, restore: Op, library: Library) -> None:
        self.library = library
        self.variables: dict[str, Saved] = {}
        self.tables: dict[str, tuple[Saved, Saved]] = {}
        self._steps = 0
        needed = upstream([restore])
        self._follow([op for op in block.ops() if op in needed], {}, 0)
        self._follow_copies(block)

    def _follow(self, ops: Sequence[Op], known: dict[Value, Meaning], depth: int) -> None:
        self._steps += len(ops)
        if depth > MAX_NESTING or self._steps > MAX_OPS:
            raise BadInput("the function that restores the variables is recursive, or past the limit of nesting")
        for op in ops:
            operands = [known.get(operand) for operand in op.operands]
            results: Iterable[Meaning] = ()
            if not operands:
                results = [op.origin.name] if op.origin and not depth else ()
            elif op.name in ("tf.Identity", "tf.IdentityN", "tf.RefIdentity"):
                results = operands
            elif op.name in ("tf.RestoreV2", "tf.RestoreSlice", "tf.Restore"):
                results = _restored(op)
            elif op.name in CALL_OPS:
                results = self._call(op, operands, depth)
            else:
                self._record(op, operands)
            known.update(zip(op.results, results))

    def _call(self, op: Op, operands: list[Meaning], depth: int) -> list[Meaning]:
        callee = op.attrs.get("f")
        if not isinstance(callee, FunctionRef) or callee.name not in self.library.definitions:
            return []
        body = self.library.function(callee.name).body
        known = dict(zip(body.arguments, operands))
        self._follow(body.ops()[:-1], known, depth + 1)
        return [known.get(result) for result in body.results]

    def _record(self, op: Op, operands: list[Meaning]) -> None:
        match operands:
            case [str(name), Saved() as value] if op.name in ASSIGNMENTS:
                self.variables[name] = value
            case [str(name), Saved() as keys, Saved() as values] if op.name in TABLE_IMPORTS:
                self.tables[name] = keys, values

    def _follow_copies(self, block: Block) -> None:
        """Some Keras 3 exports restore only a copy of each variable. The copy's initializer names the original."""
        for op in block.walk("tf.AssignVariableOp"):
            copy = assigned_variable(op)
            if copy in self.variables and (read := behind_identities(op.operands[1]).defined_by("tf.ReadVariableOp")):
                if read.operands and (original := variable_name(read.operands[0])):
                    self.variables.setdefault(original, self.variables[copy])


def _restored(op: Op) -> list[Saved]:
    keys, parts = (*(_strings(operand) for operand in op.operands[1:3]), [b""], [b""])[:2]
    return [Saved(key, part.decode(errors="replace")) for key, part in zip(keys, parts)]


def _strings(value: Value) -> list[bytes]:
    array = behind_identities(value).constant
    return list(array.flat[:MAX_OPS]) if array is not None and value.element is string else []
