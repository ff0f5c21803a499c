"""Rotary embeddings."""

from __future__ import annotations

import numpy as np

from tensorferry import ops as core
from tensorferry.ir import Op, Shape, Value
from tensorferry.ops.transformers import rotary
from tensorferry.passes.recognise import plus, times
from tensorferry.rewrite.constraints import is_float32, static_at
from tensorferry.rewrite.patterns import Capture, Match, pattern

X = Capture("x", where=[is_float32, static_at(-1)])
COS, SIN, FIRST, SECOND = map(Capture, ("cos", "sin", "first", "second"))
_VIEWS = (core.reshape.name, core.squeeze.name, core.unsqueeze.name, core.broadcast_to.name)
_ENTRYWISE = (core.cos.name, core.sin.name, core.mul.name, core.cast.name, core.select.name)
_MOST_STEPS = 8


def _halved(first: Value, second: Value) -> Value | None:
    """The tensor of which these are the two halves, along its last axis."""
    if not (first.op and second.op and first.op.operands and first.op.operands[:1] == second.op.operands[:1]):
        return None
    whole = first.op.operands[0]
    if not static_at(-1)(whole) or whole.shape[-1] % 2:
        return None
    half = (*whole.shape[:-1], whole.shape[-1] // 2)
    starts = [_start(each) for each in (first, second)]
    return whole if first.type.shape == second.type.shape == half and starts == [0, half[-1]] else None


def _start(part: Value) -> int | None:
    """Where a part that was cut from a tensor begins on the last axis."""
    if (op := part.defined_by(core.split.name)) and op.attrs["axis"] == part.rank - 1:
        return int(sum(op.attrs["sizes"][: op.results.index(part)]))
    if (op := part.defined_by(core.slice_.name)) and op.attrs == {"axes": (part.rank - 1,), "steps": ()}:
        return None if op.operands[1].constant is None else int(op.operands[1].constant.item())
    return None


def _joined(x: Value) -> list[Value]:
    """The two halves that `x` is joined from. They may have been stacked, and then reshaped."""
    if (join := x.defined_by(core.concat.name)) and join.attrs["axis"] == x.rank - 1:
        return list(join.operands)
    if (view := x.defined_by(core.reshape.name)) and (join := view.operands[0].defined_by(core.concat.name)):
        stacked = [part.defined_by(core.unsqueeze.name, core.reshape.name) for part in join.operands]
        if join.attrs["axis"] == x.rank - 1 and join.result.shape[x.rank - 1 :] == (2, x.shape[-1] // 2):
            return [op.operands[0] for op in stacked if op and op.operands[0].type.shape == _without(op, x.rank - 1)]
    return []


def _without(op: Op, axis: int) -> Shape:
    return core.replaced(op.result.shape, axis)


def _repeats(table: Value, steps: int = _MOST_STEPS) -> bool:
    """Whether the second half of the last axis is known to equal the first."""
    if table.type.shape is None or table.shape[-1:] in ((), (1,)):
        return table.type.shape is not None
    if not static_at(-1)(table) or table.shape[-1] % 2:
        return False
    if table.constant is not None:
        first, second = np.split(table.constant, 2, axis=-1)
        return bool(np.array_equal(first, second))
    if len(halves := _joined(table)) == 2:
        return halves[0] is halves[1]
    op = table.op
    if op is None or not steps:
        return False
    if op.name in _ENTRYWISE:
        return all(_repeats(operand, steps - 1) for operand in op.operands)
    if op.name == core.gather.name:
        keeps_rows = op.attrs["axis"] < op.operands[0].rank - 1
    elif op.name == core.slice_.name:
        keeps_rows = table.rank - 1 not in op.attrs["axes"]
    else:
        keeps_rows = op.name in _VIEWS and (op.operands[0].type.shape or ())[-1:] == table.shape[-1:]
    return keeps_rows and _repeats(op.operands[0], steps - 1)


def _are_tables(x: Value, tables: tuple[Value, Value], width: int) -> bool:
    return x.rank == 4 and all(static_at(-1)(each) and each.rank <= 4 and each.shape[-1] == width for each in tables)


def _turns_halves(root: Op, x: Value, cos: Value, crossed: Value, sin: Value) -> bool:
    parts = _joined(crossed) if static_at(-1)(crossed) else []
    minus = parts[0].defined_by(core.neg.name) if len(parts) == 2 else None
    if not minus or _halved(parts[1], minus.operands[0]) is not x or crossed.shape != x.shape:
        return False
    return _are_tables(x, (cos, sin), int(x.shape[-1])) and _repeats(cos) and _repeats(sin)


def _rotated(root: Op, x: Value, *tables: Value) -> Value:
    cos, sin = (
        core.unsqueeze(core.narrow(each, each.rank - 1, 0, x.shape[-1] // 2), axes=tuple(range(4 - each.rank)))
        for each in tables
    )
    result = rotary(x, cos, sin)
    result.type = root.result.type
    return result


@pattern(plus(times(X, COS), times(Capture("crossed"), SIN)), provided=_turns_halves)
def rotary_on_whole_rows(root: Op, x: Value, cos: Value, sin: Value) -> Value:
    """x * cos + concat(-second half, first half) * sin, with tables that hold each angle twice."""
    return _rotated(root, x, cos, sin)


def _same(a: Value, b: Value) -> bool:
    return a is b or (a.constant is not None and b.constant is not None and np.array_equal(a.constant, b.constant))


def _joins_turned_halves(
    root: Op, first: Value, second: Value, cos: Value, sin: Value, cos2: Value, sin2: Value
) -> bool:
    x = _halved(first, second) if _same(cos, cos2) and _same(sin, sin2) else None
    return x is not None and root.attrs["axis"] == 3 and _are_tables(x, (cos, sin), int(first.shape[-1]))


@pattern(
    Match(
        core.concat,
        Match(core.sub, times(Capture("first", where=[is_float32]), COS), times(SECOND, SIN)),
        plus(times(SECOND, Capture("cos2")), times(FIRST, Capture("sin2"))),
    ),
    provided=_joins_turned_halves,
)
def rotary_on_halves(root: Op, first: Value, cos: Value, sin: Value) -> Value:
    """concat(first * cos - second * sin, second * cos + first * sin)"""
    assert first.op
    return _rotated(root, first.op.operands[0], cos, sin)
