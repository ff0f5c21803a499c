"""The values that a graph itself gives its variables."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import numpy as np

from tensorferry.errors import BadInput
from tensorferry.ir import Array, Block, Op, Value
from tensorferry.schemas.tf_ops import VARIABLE_OPS

ASSIGNMENTS = ("tf.Assign", "tf.AssignVariableOp")
Values: TypeAlias = dict[str, Callable[[], Array]]


def behind_identities(value: Value) -> Value:
    while (op := value.defined_by("tf.Identity", "tf.PlaceholderWithDefault")) and op.operands:
        value = op.operands[0]
    return value


def variable_name(handle: Value) -> str | None:
    op = behind_identities(handle).defined_by(*VARIABLE_OPS)
    return op.origin.name if op and op.origin else None


def assigned_variable(op: Op) -> str | None:
    return variable_name(op.operands[0]) if op.name in ASSIGNMENTS and len(op.operands) == 2 else None


def constant_value(value: Value) -> Callable[[], Array] | None:
    """A function that returns the value's array, if the value is a constant or a Fill of one."""
    value = behind_identities(value)
    if (array := value.constant) is not None:
        return partial(np.asarray, array)
    if (fill := value.defined_by("tf.Fill")) and len(fill.operands) == 2:
        sizes, entry = (operand.constant for operand in fill.operands)
        if sizes is not None and entry is not None:
            return partial(_filled, sizes, entry)
    return None


def _filled(sizes: Array, entry: Array) -> Array:
    try:
        return np.broadcast_to(entry, tuple(sizes[:64]))
    except (TypeError, ValueError, IndexError):
        raise BadInput("a Fill that initializes a variable has no valid shape") from None


def initial_values(block: Block) -> Values:
    """The variables whose initializer is a constant. TensorFlow names an initializer after its variable."""
    values = {}
    for op in block.walk(*ASSIGNMENTS):
        name = assigned_variable(op)
        if name and op.origin and op.origin.name in (f"{name}/Assign", f"{name}/AssignVariableOp"):
            if read := constant_value(op.operands[1]):
                values[name] = read
    return values
