"""Putting the ops of a graph in an order in which each comes after what it reads and awaits."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from tensorferry.errors import BadInput
from tensorferry.ir.graph import Block, Op

BACK_EDGES = ("tf.NextIteration", "tf.RefNextIteration")


def predecessors(op: Op) -> list[Op]:
    """The ops that it reads or awaits."""
    return [*[operand.op for operand in op.operands if operand.op is not None], *op.awaits]


def upstream(ops: Iterable[Op]) -> set[Op]:
    """These ops, and all that must run before them."""
    reached: set[Op] = set()
    pending = list(ops)
    while pending:
        if (op := pending.pop()) not in reached:
            reached.add(op)
            pending += predecessors(op)
    return reached


def place_in_order(block: Block, ops: Collection[Op]) -> None:
    """Add ops that are in no block to the end of this one. Each stays in its place unless it needs a later one."""
    waiting: dict[Op, list[Op]] = {}
    missing: dict[Op, int] = {}
    for op in ops:
        needed = [other for other in predecessors(op) if other.block is None and other.name not in BACK_EDGES]
        if needed:
            missing[op] = len(needed)
            for other in needed:
                waiting.setdefault(other, []).append(op)
            continue
        ready = [op]
        for placed in ready:
            block.insert(placed)
            for waiter in waiting.pop(placed, ()):
                missing[waiter] -= 1
                if not missing[waiter]:
                    ready.append(waiter)
    if waiting:
        raise BadInput(
            f"the graph has a cycle through {_on_cycle(next(iter(waiting)))}",
            "only a loop's NextIteration may lead back",
        )


def restore_order(block: Block) -> None:
    """Sort a block's ops again, after new edges were added between them."""
    *ops, end = [op.detach() for op in block.ops()]
    place_in_order(block, ops)
    block.insert(end)


def _on_cycle(op: Op) -> str:
    seen = set()
    while op not in seen:
        seen.add(op)
        op = next(other for other in predecessors(op) if other.block is None and other.name not in BACK_EDGES)
    return f"node {op.origin.name!r}" if op.origin else op.name
