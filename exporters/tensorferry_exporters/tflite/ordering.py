"""The order in which a runtime runs the ops."""

from __future__ import annotations

from tensorferry.ir import Module, Op
from tensorferry.ir.ordering import predecessors
from tensorferry_exporters.tflite.pruning import is_removable

_READS = ("tfl.READ_VARIABLE", "tfl.HASHTABLE_FIND", "tfl.HASHTABLE_SIZE", "tfl.read_state")


def finish_each_branch(module: Module) -> None:
    """Compute each tensor just before it is needed, so that few are alive at a time and most are still in the cache.

    Ops that touch state keep their order.
    """
    for function in module.functions.values():
        body, placed = function.body, set[Op]()
        pending = [op for op in reversed(body.ops()) if op.name in _READS or not is_removable(op)]
        while pending:
            op = pending[-1]
            if missing := [each for each in predecessors(op) if each not in placed]:
                pending += reversed(missing)
            elif pending.pop() not in placed:
                placed.add(op)
                body.insert(op.detach())
