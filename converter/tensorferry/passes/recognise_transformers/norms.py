"""RMS norms."""

from __future__ import annotations

from tensorferry import ops as core
from tensorferry.ir import Op, Value
from tensorferry.ops.transformers import rms_norm
from tensorferry.passes.neutral import keeps_type
from tensorferry.passes.recognise import EPSILON, SCALE, is_per_channel, number, over_last_axis, plus, times
from tensorferry.rewrite.constraints import has_one_use, is_float32, splat_of, static_at
from tensorferry.rewrite.patterns import Capture, Match, pattern

X = Capture("x", where=[is_float32, static_at(-1)])
_SPREADS = [
    plus(Match(core.mean, squares, where=[over_last_axis]), EPSILON)
    for squares in (times(X, X), Match(core.pow_, X, number(2)))
]
_FACTORS = [
    factor
    for spread in _SPREADS
    for factor in (
        Match(core.rsqrt, spread),
        Match(core.reciprocal, Match(core.sqrt, spread)),
        Match(core.div, number(1), Match(core.sqrt, spread)),
        Match(core.pow_, spread, number(-0.5)),
    )
]


@pattern(
    *(times(X, factor) for factor in _FACTORS),
    *(Match(core.div, X, Match(core.sqrt, spread)) for spread in _SPREADS),
    provided=keeps_type,
)
def bare_rms_norm(root: Op, x: Value, epsilon: Value) -> Value:
    """x / sqrt(mean(x * x) + epsilon), over the last axis."""
    return rms_norm(x, core.full(x.shape[-1:], 1, like=x), epsilon=splat_of(epsilon))


def _varies_by_channel(root: Op, norm: Op, scale: Value) -> bool:
    return keeps_type(root, norm.result) and is_per_channel(scale)


@pattern(times(Match(rms_norm, where=[has_one_use], name="norm"), SCALE), provided=_varies_by_channel)
def scaled_rms_norm(root: Op, norm: Op, scale: Value) -> Value:
    """An RMS norm takes in the constant that it is multiplied by."""
    x, own = norm.operands
    return rms_norm(x, core.mul(own, core.reshape(scale, [-1])), **norm.attrs)
