"""The variables of a written SavedModel, and the nodes by which TensorFlow saves and restores them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from tensorferry.ir import Builder, Module, Op, Origin, ShapeAttr, Value, Variable
from tensorferry.ir.attributes import stored
from tensorferry.ir.types import string
from tensorferry.rewrite.builders import tf_constant, tf_op

_LARGE = 1 << 20  # bytes


class Saver(NamedTuple):
    filename: Op
    save: Op
    restore: Op
    variables: list[tuple[Op, Op, Op]]  # the handle, what restores it and what reads it


def move_weights_to_variables(module: Module, most_in_graph: int) -> None:
    """Constants are faster, since TensorFlow can fold them. But the graph is one protobuf, which cannot pass 2 GB."""
    body = module.main.body
    arrays = {op: op.attrs["value"] for op in body.walk("tf.Const") if op.result.element.bits}
    large = {op: array for op, array in arrays.items() if stored(array).size > 1 and array.nbytes >= _LARGE}
    if sum(array.nbytes for array in large.values()) <= most_in_graph:
        return
    for op, array in large.items():
        name = f"weights/{len(module.variables)}"
        module.variables[name] = Variable(op.result.type, array)
        with Builder(body, op, Origin("VarHandleOp", name)):
            handle = tf_op("VarHandleOp", dtype=op.result.element, shape=ShapeAttr(array.shape), shared_name=name)
        op.name, op.attrs = "tf.ReadVariableOp", {"dtype": op.result.element}
        op.set_operands(handle.results)


def add_saver(module: Module) -> Saver:
    """The keys of the checkpoint are the names of the module's variables."""
    body = module.main.body
    handles = {op.origin.name: op for op in body.walk("tf.VarHandleOp") if op.origin}

    def strings(texts: bytes | list[bytes]) -> Value:
        return tf_constant(np.array(texts, object), string)

    with Builder(body, body.terminator, Origin("Saver", "save/node")):
        filename = tf_op("PlaceholderWithDefault", strings(b"model"), shape=ShapeAttr(()))
        where = (filename.result, strings([name.encode() for name in handles]), strings([b""] * len(handles)))
        elements = tuple(op.attrs["dtype"] for op in handles.values())
        restored = tf_op("RestoreV2", *where, dtypes=elements).results
        variables = [
            (op, tf_op("AssignVariableOp", op.result, value), tf_op("ReadVariableOp", op.result, dtype=value.element))
            for op, value in zip(handles.values(), restored)
        ]
        saving = tf_op("SaveV2", *where, [read.result for _, _, read in variables])
        save, restore = tf_op("Identity", filename.result), tf_op("NoOp")
    save.set_awaits([saving])
    restore.set_awaits(assignment for _, assignment, _ in variables)
    return Saver(filename, save, restore, variables)
