"""Which tensor of the checkpoint each variable gets, in a SavedModel that has no restore op to say so.

Its tree of saved objects lists what each function captures, and the checkpoint has the same tree with its keys.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import Any

from tensorferry.errors import BadInput, Malformed
from tensorferry.ir import Array, Block, FunctionRef, Op
from tensorferry.ir.types import string
from tensorferry.opening import reading
from tensorferry.schemas.tf_ops import CALL_OPS
from tensorferry.schemas.tf_protos import parse
from tensorferry_importers.tensorflow.savedmodel.checkpoint import Checkpoint

_TREE = b"_CHECKPOINTABLE_OBJECT_GRAPH"


def captured_objects(block: Block, objects: Any) -> Iterator[tuple[Op, int]]:
    """Each node that a call takes as a captured operand, and the number of the saved object that it stands for."""
    for call in block.walk(*CALL_OPS):
        callee = call.attrs.get("f")
        if isinstance(callee, FunctionRef) and callee.name in objects.concrete_functions:
            for operand, number in zip(call.operands[::-1], objects.concrete_functions[callee.name].bound_inputs[::-1]):
                if operand.op:
                    yield operand.op, number


class ObjectValues:
    """Reads the checkpoint by the numbers of saved objects. It is not opened until a value is asked for."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self._checkpoint = checkpoint

    def read(self, number: int, part: str = "") -> Array:
        """A variable is one tensor. A table has the parts "-keys" and "-values"."""
        if not (0 <= number < len(self._nodes) and self._nodes[number].attributes):
            raise BadInput(f"{self._checkpoint.prefix}.index lacks a variable", "it may belong to another model")
        return self._checkpoint.read((self._nodes[number].attributes[0].checkpoint_key + part).encode())

    @cached_property
    def _nodes(self) -> Any:
        tree = self._checkpoint.read(_TREE)
        with reading(self._checkpoint.prefix):
            if tree.dtype != string.dtype or tree.size != 1:
                raise Malformed("its tree of objects is not one string")
            return parse("TrackableObjectGraph", tree.item()).nodes
