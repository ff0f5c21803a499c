"""`jax.lax.scan`: a loop that counts over a sequence, reads one row of it, and writes one row of its result.

The rows are in range, so their positions need no clamping, and a scan from the end is one over the reversed sequence.
That is the form in which a recurrent layer is recognised.
"""

from __future__ import annotations

from tensorferry import ops as core
from tensorferry.ir import Builder, Op, Size, Value
from tensorferry.ops.control import WHILE
from tensorferry.ops.definition import partial_of
from tensorferry.rewrite.builders import cloned
from tensorferry.rewrite.constraints import splat_of
from tensorferry.rewrite.patterns import Match, pattern


def _size(number: Value) -> Size | None:
    known = partial_of(number)
    return None if known is None or known.size != 1 else known.item()


def _counter(loop: Op, length: Size) -> Value | None:
    """The argument of the loop's body that goes from 0 up to `length`, and ends the loop there."""
    test, body = loop.regions
    below = test.results[0].defined_by(core.greater.name)
    if below is None or below.operands[1] not in test.arguments or _size(below.operands[0]) != length:
        return None
    at = test.arguments.index(below.operands[1])
    step = body.results[at].defined_by(core.add.name)
    counts = step and step.operands[0] is body.arguments[at] and splat_of(step.operands[1]) == 1
    return body.arguments[at] if counts and splat_of(loop.operands[at]) == 0 else None


def _unclamped(position: Value, length: Size) -> Value | None:
    """What is clamped to a sequence of this length to give the position."""
    position = view.operands[0] if (view := position.defined_by(core.reshape.name)) else position
    if op := position.defined_by(core.clamp.name):
        return op.operands[0] if (op.attrs["low"], op.attrs["high"]) == (0, length - 1) else None
    top = position.defined_by(core.minimum.name)
    floor = top.operands[0].defined_by(core.maximum.name) if top and _size(top.operands[1]) == length - 1 else None
    return floor.operands[0] if floor and splat_of(floor.operands[1]) == 0 else None


def _counts_down(position: Value, counter: Value, length: Size) -> bool:
    """`length - counter - 1`"""
    outer = position.defined_by(core.sub.name)
    inner = outer.operands[0].defined_by(core.sub.name) if outer and splat_of(outer.operands[1]) == 1 else None
    return inner is not None and inner.operands[1] is counter and _size(inner.operands[0]) == length


def _walk(op: Op) -> tuple[Op, Value, bool] | None:
    """For an op that takes each row in turn: its loop, the counter, and whether it starts from the end."""
    loop, length = op.block.parent if op.block else None, op.operands[0].shape[0]
    if loop is None or loop.name != WHILE or op.block is not loop.regions[1] or op.attrs.get("axis"):
        return None
    counter, position = _counter(loop, length), _unclamped(op.operands[1], length)
    if counter is None or position is None or not (position is counter or _counts_down(position, counter, length)):
        return None
    return loop, counter, position is not counter


def _reads_in_turn(op: Op) -> bool:
    walk, rows = _walk(op), op.operands[0]
    is_outer = op.block is not None and (rows.op.block is not op.block if rows.op else rows not in op.block.arguments)
    return walk is not None and op.operands[1].rank == 0 and (is_outer or not walk[2])


@pattern(Match(core.gather, where=[_reads_in_turn]))
def scan_reads_rows(root: Op) -> Value:
    """A scan reads the row that its counter names."""
    walk, rows = _walk(root), root.operands[0]
    assert walk
    loop, counter, is_backward = walk
    if is_backward:
        assert loop.block
        with Builder(loop.block, loop, root.origin):
            rows = core.reverse(rows, axes=(0,))
    return core.gather(rows, counter, axis=0)


def _writes_in_turn(op: Op) -> bool:
    """To be written from its other end, the result must be carried by the loop for this op alone."""
    walk, rows = _walk(op), op.operands[0]
    if walk is None or op.block is None or rows not in op.block.arguments:
        return False
    at = op.block.arguments.index(rows)
    is_alone = rows.use_count == op.result.use_count == 1 and not walk[0].regions[0].arguments[at].users
    return not walk[2] or (is_alone and op.block.results[at] is op.result)


@pattern(Match(core.scatter, where=[_writes_in_turn]))
def scan_writes_rows(root: Op) -> Op:
    """A scan writes the row that its counter names."""
    walk, (rows, _, row) = _walk(root), root.operands
    assert walk
    loop, counter, is_backward = walk
    if is_backward:
        assert loop.block
        at = loop.regions[1].arguments.index(rows)
        with Builder(loop.block, loop, root.origin):
            loop.set_operand(at, core.reverse(loop.operands[at], axes=(0,)))
        with Builder(loop.block, loop.next, root.origin):
            readers = list(loop.results[at].users)
            turned = core.reverse(loop.results[at], axes=(0,))
            loop.results[at].replace_with(turned, readers)
            turned.source, loop.results[at].source = loop.results[at].source, None
    return cloned(root, rows, core.reshape(counter, [1]), row)
