"""Measuring each open size once, on the first tensor that has it."""

from __future__ import annotations

from collections.abc import Callable, Container
from contextlib import suppress

from tensorferry import ops as core
from tensorferry.errors import NotKnown
from tensorferry.ir import Block, Builder, Module, Op
from tensorferry.ops.definition import offer_sizes
from tensorferry.ops.operands import is_read_from_data
from tensorferry.passes.dead_code import dead_code


def visit_with_sizes(block: Block, visit: Callable[[Op], None], passed_over: Container[Op] = ()) -> None:
    """Call `visit` on each op. What it builds goes ahead of that op, and can use the sizes of all earlier tensors."""
    with Builder(block, nested=block.parent is not None) as builder:
        offer_sizes(block.arguments)
        for op in block:
            builder.before, builder.origin = op, op.origin
            for region in op.regions:
                visit_with_sizes(region, visit, passed_over)
            visit(op)
            if op not in passed_over:
                offer_sizes(result for result in op.results if result.partial is None)


def _only_measured(ops: list[Op]) -> set[Op]:
    """The ops whose results are needed for their shapes alone. They need not run if those can be had elsewhere."""
    idle: set[Op] = set()
    for op in reversed(ops):
        users = [user for result in op.results for user in result.users]
        if op.results and all(user in idle or user.name == core.shape_of.name for user in users):
            idle.add(op)
    return idle


def _measure_anew(op: Op) -> None:
    for old in op.results:
        if old.partial is None or any(map(is_read_from_data, old.partial.flat)):
            continue
        if readers := [user for user in old.users if not user.results or user.result.partial is None]:
            with suppress(NotKnown):
                sizes = core.reshape(core.vector(old.partial.reshape(-1).tolist()), old.shape)
                old.replace_with(core.cast(sizes, to=old.element), readers)


def measure_once(module: Module) -> None:
    """Frameworks measure the shape again in every layer. Take each size from the first tensor that has it instead."""
    if next(module.walk(core.shape_of.name), None):
        visit_with_sizes(module.main.body, _measure_anew, _only_measured(list(module.walk())))
        dead_code(module)
