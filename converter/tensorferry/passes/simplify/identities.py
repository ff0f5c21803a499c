"""Arithmetic that changes nothing, to the last bit. So `x * 0` stays, for the sake of NaN and infinity."""

from __future__ import annotations

from tensorferry import ops as core
from tensorferry.ir import Op, Value
from tensorferry.passes.neutral import NEUTRAL_FACTOR, NEUTRAL_SUBTRAHEND, NEUTRAL_TERM, keeps_type
from tensorferry.rewrite.constraints import equal_splats, has_one_use, is_int32
from tensorferry.rewrite.patterns import Capture, Match, pattern

X = Capture("x")


@pattern(Match(core.mul, X, NEUTRAL_FACTOR, any_order=True), Match(core.div, X, NEUTRAL_FACTOR), provided=keeps_type)
def drop_times_one(root: Op, x: Value) -> Value:
    """`x * 1` and `x / 1` are `x`."""
    return x


@pattern(Match(core.add, X, NEUTRAL_TERM, any_order=True), Match(core.sub, X, NEUTRAL_SUBTRAHEND), provided=keeps_type)
def drop_plus_zero(root: Op, x: Value) -> Value:
    """`x + 0` and `x - 0` are `x`, where that holds for -0.0 too."""
    return x


@pattern(
    Match(core.sub, Match(core.add, X, Capture("added"), any_order=True), Capture("taken"), where=[is_int32]),
    provided=lambda root, x, added, taken: equal_splats(added, taken) and keeps_type(root, x),
)
def drop_added_and_taken(root: Op, x: Value) -> Value:
    """`(x + c) - c` is `x` for integers, as with a zero point that is added and taken off again."""
    return x


def _ranges_meet(root: Op, inner: Op) -> bool:
    return bool(max(root.attrs["low"], inner.attrs["low"]) <= min(root.attrs["high"], inner.attrs["high"]))


@pattern(Match(core.clamp, Match(core.clamp, X, where=[has_one_use], name="inner")), provided=_ranges_meet)
def merge_clamps(root: Op, inner: Op, x: Value) -> Value:
    """Two clamps in a row are one."""
    low, high = max(root.attrs["low"], inner.attrs["low"]), min(root.attrs["high"], inner.attrs["high"])
    return core.clamp(x, low=low, high=high)
