"""What the forms of batch normalization share."""

from __future__ import annotations

from tensorferry import ops as core
from tensorferry.ir import Value


def normalized(x: Value, scale: Value, offset: Value, mean: Value, variance: Value, epsilon: float) -> Value:
    """One multiply and one add on the last axis, which can be folded into the op before. `x` may be narrower."""
    factor = core.mul(core.rsqrt(core.add(variance, epsilon)), scale)
    shift = core.sub(offset, core.mul(mean, factor))
    return core.cast(core.add(core.mul(core.cast(x, to=scale.element), factor), shift), to=x.element)
