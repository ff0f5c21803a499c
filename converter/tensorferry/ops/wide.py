"""Numbers of about 46 bits, each the sum of two float32.

TensorFlow's Quantized ops work out their ranges in float64 and round with them, so float32 would give other integers.
TOSA has nothing wider.
"""

from __future__ import annotations

import itertools
import math
from functools import reduce

import numpy as np

from tensorferry import ops as core
from tensorferry.ir import Value
from tensorferry.ir.types import f32, i32


def stacked(*numbers: Value) -> Value:
    return core.concat(*(core.reshape(number, (-1,)) for number in numbers), axis=0)


def entry(numbers: Value, index: int) -> Value:
    return core.reshape(core.narrow(numbers, 0, index, 1), ())


def halves(x: Value) -> tuple[Value, Value]:
    """Two parts of 12 bits each, whose products with other such parts are exact."""
    spread = core.mul(x, 4097)
    high = core.sub(spread, core.sub(spread, x))
    return high, core.sub(x, high)


def _exact_sum(a: Value, b: Value) -> Wide:
    total = core.add(a, b)
    from_b = core.sub(total, a)
    return Wide(total, core.add(core.sub(a, core.sub(total, from_b)), core.sub(b, from_b)))


def _exact_product(a: Value, b: Value) -> Wide:
    product = core.mul(a, b)
    parts = ([half for half in halves(x) if half.constant is None or half.constant.any()] or [x] for x in (a, b))
    first, *others = itertools.starmap(core.mul, itertools.product(*parts))
    return Wide(product, reduce(core.add, others, core.sub(first, product)))


class Wide:
    """`high` is the nearest float32, and `low` what is left. None is a `low` that is known to be zero."""

    __slots__ = ("high", "low")

    def __init__(self, high: Value, low: Value | None = None) -> None:
        self.high = high
        self.low = low

    def _corrected(self, *terms: Value | None) -> Wide:
        """With small terms added to `low`."""
        if not any(terms):
            return self
        low = reduce(core.add, filter(None, (self.low, *terms)))
        high = core.add(self.high, low)
        return Wide(high, core.sub(low, core.sub(high, self.high)))

    def _exactly_times(self, factor: Value | float) -> Wide:
        """Multiply by a sign or a power of two, which needs no correction."""
        return Wide(core.mul(self.high, factor), self.low and core.mul(self.low, factor))

    def __add__(self, other: Wide | Value | float) -> Wide:
        if other == 0:
            return self
        other = wide(other)
        return _exact_sum(self.high, other.high)._corrected(self.low, other.low)

    def __sub__(self, other: Wide | Value | float) -> Wide:
        return self + wide(other)._exactly_times(-1)

    def __mul__(self, other: Wide | Value | float) -> Wide:
        if isinstance(other, int | float) and math.frexp(other)[0] in (0, 0.5):
            return self._exactly_times(other)
        other = wide(other)
        crossed = self.low and core.mul(self.low, other.high), other.low and core.mul(other.low, self.high)
        return _exact_product(self.high, other.high)._corrected(*crossed)

    def __truediv__(self, other: Wide | Value | float) -> Wide:
        """A division by zero gives zero, which is what the ops make of an empty range."""
        if isinstance(other, int | float):
            return self * (1 / other)
        other = wide(other)
        inverse = core.select(core.equal(other.high, 0), other.high, core.reciprocal(other.high))
        estimate = core.mul(self.high, inverse)
        back = _exact_product(other.high, estimate)
        rest = reduce(
            core.sub, filter(None, (self.high, back.high, back.low, other.low and core.mul(other.low, estimate)))
        )
        rest = core.add(rest, self.low) if self.low else rest
        return Wide(estimate)._corrected(core.mul(rest, inverse))

    def floor(self) -> Wide:
        whole = core.floor(self.high)
        if self.low is None:
            return Wide(whole)
        rest = core.select(core.equal(whole, self.high), core.floor(self.low), core.scalar(0, f32))
        return Wide(whole)._corrected(rest)

    def truncated(self, nudge: Value | float) -> Wide:
        """Add `nudge` to the magnitude, and round toward zero. A nudge of 0.5 gives C's `round`."""
        sign = core.sign(self.high)
        return (self._exactly_times(sign) + nudge).floor()._exactly_times(sign)

    def entry(self, index: int) -> Wide:
        """One number of a vector. Each step takes many ops, so callers compute several numbers as one vector."""
        return Wide(entry(self.high, index), self.low and entry(self.low, index))

    def as_int32(self) -> Value:
        """Convert a whole number to int32, with saturation."""
        high = core.clamp(self.high, low=-(2.0**31), high=2.0**31 - 128)
        rest = core.add(core.sub(self.high, high), self.low or 0)
        rest = core.minimum(core.maximum(rest, core.sub(-(2.0**31), high)), core.add(core.sub(2.0**31, high), -1))
        return core.add(core.cast(high, to=i32), core.cast(rest, to=i32))


def wide(x: Wide | Value | float) -> Wide:
    """From a Python number, a float32 or an integer of up to 32 bits."""
    if isinstance(x, Wide):
        return x
    if not isinstance(x, Value):
        rest = x - float(np.float32(x))
        return Wide(core.scalar(x, f32), core.scalar(rest, f32) if rest else None)
    if x.element.is_float or x.element.bits < 32:
        return Wide(core.cast(x, to=f32))
    x = core.cast(x, to=i32)
    high, low = (core.cast(core.bitwise_and(x, mask), to=f32) for mask in (-256, 255))
    return Wide(high)._corrected(low)


def quotient(a: Value | float, b: Value | float) -> Value:
    """The float32 quotient, right to its last bit on every target."""
    return (wide(a) / b).high
