"""What is left of dropout that keeps everything: a mask of ones, whose shape may be open."""

from __future__ import annotations

from tensorferry import ops as core
from tensorferry.ir import Op, Value
from tensorferry.passes.neutral import keeps_type
from tensorferry.rewrite.constraints import splat_equal
from tensorferry.rewrite.patterns import Capture, Match, pattern


def _is_all_ones(mask: Value) -> bool:
    while op := mask.defined_by(core.cast.name, core.broadcast_to.name):
        mask = op.operands[0]
    return splat_equal(1)(mask)


X, MASK = Capture("x"), Capture("mask", where=[_is_all_ones])


@pattern(Match(core.mul, X, MASK, any_order=True), Match(core.select, MASK, X, Capture("dropped")), provided=keeps_type)
def drop_full_mask(root: Op, x: Value) -> Value:
    """A mask that keeps every entry changes nothing."""
    return x
