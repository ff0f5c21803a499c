"""What the graph passes need to know of a node."""

from __future__ import annotations

from collections.abc import Container
from typing import Any

from tensorferry.ir import Module, Op, Origin
from tensorferry.ir.calls import functions_in
from tensorferry.schemas.tf_ops import is_stateful, op_schema

CLUSTER_MARKS = ("_tpu_replicate", "_replication_info", "_xla_compile_id", "_XlaScope")
PLACEMENT = ("device", "_XlaCompile", *CLUSTER_MARKS)

# TF1's control flow. What such a node means depends on where it stands, not only on what it reads.
DATAFLOW_OPS = frozenset(
    f"tf.{ref}{kind}" for kind in ("Switch", "Merge", "Enter", "Exit", "NextIteration") for ref in ("", "Ref")
)
FLOW = DATAFLOW_OPS | {"tf.LoopCond", "tf.ControlTrigger", "tf._SwitchN"}
FED = ("tf.Placeholder", "tf.PlaceholderV2", "tf.PlaceholderWithDefault")


def is_plain(op: Op) -> bool:
    """Whether its results are a function of its operands, and it does nothing else."""
    if op.dialect != "tf" or op.name in FLOW or op.name in FED or not op.results:
        return False
    return not is_stateful(op.kind) and not functions_in(op.attrs.values()) and not touches_reference(op)


def touches_reference(op: Op) -> bool:
    """Whether it reads a TF1 variable, whose value depends on when the node runs."""
    return any(operand.op is not None and gives_reference(operand.op) for operand in op.operands)


def gives_reference(op: Op) -> bool:
    schema = op_schema(op.kind)
    return schema is not None and any(output.is_ref for output in schema.outputs)


def placement(op: Op) -> dict[str, Any]:
    """Its device and its cluster marks. A rewrite only combines nodes that agree in these."""
    return {name: op.attrs[name] for name in PLACEMENT if name in op.attrs}


def with_called(module: Module, op: Op) -> list[Op]:
    """The op, and all ops of the functions that it may run."""
    ops, seen = [op], set()
    for each in ops:
        for name in functions_in(each.attrs.values()):
            if name in module.functions and name not in seen:
                seen.add(name)
                ops += module.functions[name].body.walk()
    return ops


def node_name(op: Op) -> str:
    return op.origin.name if op.origin else op.kind


def rename(op: Op, name: str) -> Op:
    op.origin = Origin(op.origin.op if op.origin else op.kind, name)
    return op


def unused_name(name: str, taken: Container[str]) -> str:
    """`name`, or that with the lowest number after it that is not in `taken`."""
    candidate, number = name, 0
    while candidate in taken:
        candidate = f"{name}_{(number := number + 1)}"
    return candidate
