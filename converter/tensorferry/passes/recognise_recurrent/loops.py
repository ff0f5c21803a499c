"""The frame around a cell: a counter that runs over a sequence, and the outputs that are collected."""

from __future__ import annotations

from collections.abc import Mapping
from functools import reduce
from typing import NamedTuple

from tensorferry import ops as core
from tensorferry.ir import Builder, Op, Size, Value
from tensorferry.ir.sizes import larger, smaller
from tensorferry.ir.types import boolean, f32
from tensorferry.ops.definition import offer_sizes, partial_of
from tensorferry.passes.recognise_recurrent.cells import Cell, cells
from tensorferry.passes.recognise_recurrent.masks import (
    Filler,
    Packing,
    can_start_with_padding,
    choices,
    with_padding_input,
)
from tensorferry.rewrite.constraints import splat_equal
from tensorferry.rewrite.patterns import Capture, Match

_NEXT_COUNT = Match(core.add, Capture("counter"), Capture("one", where=[splat_equal(1)]), any_order=True)


class _Frame(NamedTuple):
    """`following` and `initial` give the next and the first value of each argument of the body."""

    loop: Op
    following: Mapping[Value, Value]
    initial: Mapping[Value, Value]
    counters: list[Value]
    row: Value
    mask_row: Value | None


class _Role(NamedTuple):
    kind: str
    filler: Filler | None = None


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
    reads = [user for counter in counters for user in counter.users if _reads_row(user, loop)]
    rows = [op.result for op in reads if op.result.rank == 2 and op.result.element is f32]
    masks = [op.result for op in reads if op.result.shape[1:] in ((), (1,)) and op.result.element is boolean]
    if len(rows) != 1 or len(masks) > 1 or not _runs_over(loop, counters, _sequence(rows[0]).shape[0]):
        return None
    frame = _Frame(loop, following, initial, counters, rows[0], next(iter(masks), None))
    counted = {each: choices(after, frame.mask_row)[0] for each, after in following.items()}
    for h in body.arguments:
        for cell in cells(frame.row, h, counted) if h.type.shape and h.rank == 2 else ():
            roles = [role for each in body.arguments if (role := _role(each, frame, cell, counted[h]))]
            whole = with_padding_input(cell) if frame.mask_row else cell
            if whole and len(roles) == len(body.arguments):
                return _replace(frame, whole, roles)


def _is_outer(value: Value, loop: Op) -> bool:
    body = loop.regions[1]
    return value.op.block is not body if value.op else value not in body.arguments


def _reads_row(op: Op, loop: Op) -> bool:
    if op.name != core.gather.name or op.attrs["axis"] or not op.result.type.shape:
        return False
    return _is_outer(op.operands[0], loop) and op.block is loop.regions[1]


def _sequence(row: Value) -> Value:
    assert row.op
    return row.op.operands[0]


def _runs_over(loop: Op, counters: list[Value], length: Size) -> bool:
    """Whether the loop's condition is equivalent to `counter < length`."""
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


def _role(argument: Value, frame: _Frame, cell: Cell, output: Value) -> _Role | None:
    """Which result of the layer can replace this loop value, or None if none can. `output` is the cell's output."""
    if argument in frame.counters:
        return _Role("count")
    after = frame.following[argument]
    if argument in cell.states:
        if frame.mask_row and choices(after, frame.mask_row)[1] is not argument:
            return None
        return _Role("output" if argument is cell.states[0] else "cell", Filler(frame.initial[argument], held=True))
    kind = "output"
    if write := after.defined_by(core.scatter.name):
        rows, at, row = write.operands
        if write.attrs["combine"] != "replace" or rows is not argument or _reshaped(at) not in frame.counters:
            return None
        if after.shape != (_sequence(frame.row).shape[0], *_reshaped(row).shape):
            return None
        kind, after = "all", _reshaped(row)
    elif _reshaped(after) is not after and after.shape == (1, *_reshaped(after).shape):
        kind, after = "one row", _reshaped(after)
    counted, skipped = choices(after, frame.mask_row)
    filler = _filler(skipped, after, frame) if skipped else None
    return _Role(kind, filler) if counted is output and bool(filler) == bool(frame.mask_row) else None


def _filler(skipped: Value, output: Value, frame: _Frame) -> Filler | None:
    if frame.following.get(skipped) is output:
        return Filler(frame.initial[skipped], held=True)
    spread = skipped.defined_by(core.broadcast_to.name)
    value = spread.operands[0] if spread else skipped
    return Filler(value, held=False) if value.constant is not None or _is_outer(value, frame.loop) else None


def _unflipped(sequences: list[Value]) -> list[Value]:
    """The sequences as they were, if all have been reversed for the loop."""
    flips = [op for each in sequences if (op := each.defined_by(core.reverse.name)) and op.attrs["axes"] == (0,)]
    if len(flips) < len(sequences) or len({each.shape[0] for each in sequences}) > 1:
        return sequences
    return [flip.operands[0] for flip in flips]


def _replace(frame: _Frame, cell: Cell, roles: list[_Role]) -> None:
    loop, states = frame.loop, [frame.initial[state] for state in cell.states]
    assert loop.block is not None
    sequences = [_sequence(row) for row in (frame.row, frame.mask_row) if row]
    x, *masks = _unflipped(sequences) if not frame.mask_row or can_start_with_padding(cell, states[0]) else sequences
    reverse = x is not _sequence(frame.row)
    with Builder(loop.block, loop, loop.origin):
        offer_sizes([x, *masks, *states])
        masks = [core.narrow(core.reshape(mask, (*mask.shape[:2], 1)), 0, 0, x.shape[0]) for mask in masks]
        rows, *rest = _with_one_batch([x, *masks, *states])
        packing = Packing(core.squeeze(rest.pop(0), axes=(2,)), reverse) if masks else None
        operands = [packing.packed(rows) if packing else rows, *map(core.const, cell.parameters), *rest]
        outputs, *last = cell.layer(*operands, packing and packing.lengths, reverse=reverse, **cell.attrs)
        if packing:
            last[0] = packing.last_output(outputs)
        for result, (kind, filler) in zip(loop.results, roles):
            value = outputs if kind == "all" else last[-1 if kind == "cell" else 0]
            if packing and filler:
                if filler.value.constant is not None:  # it may be defined in the body, which is erased
                    filler = filler._replace(value=core.const(filler.value.constant))
                value = (packing.unpacked if kind == "all" else packing.last)(value, filler)
            if kind == "count":
                value = core.size_value(x.shape[0], result.element)
            elif kind == "one row":
                value = core.unsqueeze(value, axes=(0,))
            elif kind == "all" and reverse:
                _skip_second_flip(result, value)
                value = core.reverse(value, axes=(0,))
            result.replace_with(value)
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
