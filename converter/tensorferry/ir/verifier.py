"""The invariants that every pass must keep, whatever the dialect."""

from __future__ import annotations

from collections import Counter

from tensorferry.errors import BadInput
from tensorferry.ir.graph import Block, Op, Value
from tensorferry.ir.module import Module
from tensorferry.ir.ordering import BACK_EDGES


def verify_module(module: Module) -> None:
    """Raise `BadInput` at the first op that breaks the rules of SSA."""
    for function in module.functions.values():
        body = function.body
        if body.terminator.name != "func.return":
            raise BadInput(f"@{function.name} does not end with a return")
        if (len(function.argument_attrs), len(function.result_attrs)) != (len(body.arguments), len(body.results)):
            raise BadInput(f"the attributes of @{function.name} do not fit its arguments and results")
        _verify_block(body, set())


def _verify_block(block: Block, visible: set[Value | Op]) -> None:
    ops = block.ops()
    back_edges = [op for op in ops if op.name in BACK_EDGES]
    defined: list[Value | Op] = [*block.arguments, *back_edges, *(result for op in back_edges for result in op.results)]
    visible.update(defined)
    for op in ops:
        if not visible.issuperset(op.operands) or not visible.issuperset(op.awaits):
            raise BadInput(f"{op!r} uses a value that is not defined before it")
        if any(operand.users.get(op) != count for operand, count in Counter(op.operands).items()):
            raise BadInput(f"{op!r} is missing from the users of an operand")
        if any(result.op is not op or any(user.block is None for user in result.users) for result in op.results):
            raise BadInput(f"a result of {op!r} is used by an op that is in no block")
        for region in op.regions:
            _verify_block(region, visible)
        defined += (op, *op.results)
        visible.update((op, *op.results))
    visible.difference_update(defined)
