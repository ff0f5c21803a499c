"""The frame around a cell: a counter that runs over a sequence, and the outputs that are collected."""

from __future__ import annotations

from collections.abc import Mapping
from functools import reduce

from tensorferry import ops as core
from tensorferry.ir import Builder, Op, Size, Value
from tensorferry.ir.sizes import larger, smaller
from tensorferry.ir.types import f32
from tensorferry.ops.definition import offer_sizes, partial_of
from tensorferry.passes.recognise_recurrent.cells import Cell, cells
from tensorferry.rewrite.constraints import splat_equal
from tensorferry.rewrite.patterns import Capture, Match

_NEXT_COUNT = Match(core.add, Capture("counter"), Capture("one", where=[splat_equal(1)]), any_order=True)


def replace_if_layer(loop: Op) -> None:
    if loop.block is None:
        return None
    body = loop.regions[1]
    following, initial = dict(zip(body.arguments, body.results)), dict(zip(body.arguments, loop.operands))
    counters = [
        each
        for each in body.arguments
        if each.element.is_integer
        and each.type.shape == ()
        and splat_equal(0)(initial[each])
        and any(_NEXT_COUNT.matches(following[each], {"counter": each}))
    ]
    rows = [user for counter in counters for user in counter.users if _reads_row(user, loop)]
    if len(rows) != 1 or not _runs_over(loop, counters, rows[0].operands[0].shape[0]):
        return None
    sequence, row = rows[0].operands[0], rows[0].result
    for h in body.arguments:
        for cell in cells(row, h, following) if h.type.shape and h.rank == 2 else ():
            roles = [_role(each, following, counters, cell, sequence.shape[0]) for each in body.arguments]
            if all(roles):
                return _replace(loop, cell, sequence, [initial[state] for state in cell.states], roles)


def _reads_row(op: Op, loop: Op) -> bool:
    if op.name != core.gather.name or op.attrs["axis"]:
        return False
    sequence, body = op.operands[0], loop.regions[1]
    is_outer = sequence.op.block is not body if sequence.op else sequence not in body.arguments
    return is_outer and op.block is body and sequence.rank == 3 and sequence.element is f32


def _runs_over(loop: Op, counters: list[Value], length: Size) -> bool:
    """Whether the condition says no more and no less than that a counter is below the length."""
    test, body = loop.regions
    tested = {own for own, each in zip(test.arguments, body.arguments) if each in counters}
    limits: set[Size] = set()
    pending = list(test.results)
    while pending:
        op = pending.pop().op
        if op and op.name == core.logical_and.name and len(pending) < len(counters):
            pending += op.operands
        elif op and op.name == core.greater.name and op.operands[1] in tested:
            if (limit := partial_of(op.operands[0])) is None:
                return False
            limits.add(limit.item())
        else:
            return False
    whole = {length, smaller(length, larger(1, length))}  # the second is how TensorFlow 1 spells it
    return bool(limits & whole) and all(type(each) is type(length) is int and each > length for each in limits - whole)


def _reshaped(value: Value) -> Value:
    op = value.defined_by(core.reshape.name, core.unsqueeze.name)
    return op.operands[0] if op else value


def _role(argument: Value, following: Mapping[Value, Value], counters: list[Value], cell: Cell, length: Size) -> str:
    """What a value of the loop ends as, or nothing if the layer does not give that."""
    after, output = following[argument], following[cell.states[0]]
    if argument in counters:
        return "count"
    if argument in cell.states:
        return "output" if after is output else "cell"
    if after is output:
        return "output"
    if _reshaped(after) is output and after.shape == (1, *output.shape):
        return "one row"
    if (write := after.defined_by(core.scatter.name)) and write.attrs["combine"] == "replace":
        rows, at, row = write.operands
        if rows is argument and after.shape == (length, *output.shape) and _reshaped(row) is output:
            return "all" if _reshaped(at) in counters else ""
    return ""


def _replace(loop: Op, cell: Cell, sequence: Value, states: list[Value], roles: list[str]) -> None:
    assert loop.block is not None
    flip = sequence.defined_by(core.reverse.name)
    x = flip.operands[0] if flip and flip.attrs["axes"] == (0,) else sequence
    with Builder(loop.block, loop, loop.origin):
        offer_sizes([x, *states])
        rows, *states = _with_one_batch([x, *states])
        parameters = map(core.const, cell.parameters)
        outputs, *last = cell.layer(rows, *parameters, *states, reverse=x is not sequence, **cell.attrs)
        by_role = {
            "output": last[0],
            "cell": last[-1],
            "one row": core.unsqueeze(last[0], axes=(0,)),
            "all": outputs if x is sequence else core.reverse(outputs, axes=(0,)),
        }
        for result, role in zip(loop.results, roles):
            if role == "all" and x is not sequence:
                _skip_second_flip(result, outputs)
            result.replace_with(core.size_value(x.shape[0], result.element) if role == "count" else by_role[role])
    loop.erase()


def _with_one_batch(operands: list[Value]) -> list[Value]:
    """The loop broadcasts a single row over the batch, and a whole layer does not."""
    sizes = list(dict.fromkeys(operand.shape[-2] for operand in operands if operand.shape[-2] != 1))
    batch = next((size for size in sizes if isinstance(size, int)), None) or reduce(larger, sizes or [1])
    return [core.broadcast_to(operand, core.replaced(operand.shape, operand.rank - 2, batch)) for operand in operands]


def _skip_second_flip(flipped: Value, outputs: Value) -> None:
    """A bidirectional layer turns the outputs of its backward half around again, with the batch first."""
    for turn in [user for user in flipped.users if user.name == core.transpose.name]:
        for flip in [user for user in turn.result.users if user.name == core.reverse.name]:
            if flip.attrs["axes"] == (turn.attrs["order"].index(0),):
                flip.result.replace_with(core.transpose(outputs, **turn.attrs))
