"""What a pattern needs to drop an operand: the neutral constants, and a test that the operand did not broadcast."""

from __future__ import annotations

import math

from tensorferry.ir import Op, Value
from tensorferry.rewrite.constraints import splat_equal, splat_of
from tensorferry.rewrite.patterns import Capture


def keeps_type(root: Op, x: Value) -> bool:
    """Whether the result is known to have the type of `x`. If its rank is unknown, a constant may have added axes."""
    return x.type.shape is not None and x.type == root.result.type


def _is_zero(value: Value, float_sign: int) -> bool:
    """-0.0 + 0.0 is 0.0, so of the two float zeros only one is neutral in a sum, and the other in a difference."""
    return splat_equal(0)(value) and (not value.element.is_float or math.copysign(1, splat_of(value)) == float_sign)


NEUTRAL_FACTOR = Capture("neutral", where=[splat_equal(1)])
NEUTRAL_TERM = Capture("neutral", where=[lambda value: _is_zero(value, -1)])
NEUTRAL_SUBTRAHEND = Capture("neutral", where=[lambda value: _is_zero(value, 1)])
