"""How TensorFlow's Quantized ops map integers to the real numbers between two tensors, a minimum and a maximum.

Each kernel has its own order of operations, and the results differ in their last bits. Those decide the integers of the
next op, so the orders are kept.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from tensorferry import ops as core
from tensorferry.ir import Element, Value
from tensorferry.ir.types import f32, i32
from tensorferry.ops.wide import Wide, quotient, wide


def saturated(x: Value, element: Element) -> Value:
    """Floats that are whole numbers, clamped to the range of `element` and cast to it."""
    low, high = element.bounds
    return core.cast(core.cast(core.clamp(x, low=low, high=high - (high >> 24)), to=i32), to=element)


def _falls_short_of_tie(reach: Value) -> Value:
    """Whether reach * (2**32 / (2 * reach * (1 + 2**-32))), in float64, ends below its true value of 2**31 - 1/2.

    That tie decides the zero of each symmetric 32-bit range. With m for the 24 digits of `reach`, the first product is
    off by d = round(m / 8) - m / 8 in its last place, and the quotient's last place follows from a remainder by m.
    """
    digits = core.mul(reach, 2.0**-40)
    for bits in (64, 32, 16, 8, 4, 2, 1):
        digits = core.select(core.less(digits, 2.0 ** (24 - bits)), core.mul(digits, 2.0**bits), digits)
    digits = core.maximum(digits, 1)
    bound, modulus = (1 << 76) - (1 << 44) - (1 << 22) - 1, core.cast(digits, to=i32)
    rest = core.remainder(bound >> 49, modulus)
    for place in range(42, -1, -7):
        rest = core.remainder(core.add(core.mul(rest, 128), bound >> place & 127), modulus)
    eighth = core.mul(digits, 0.125)
    drift = core.div(core.mul(core.sub(core.round_half_even(eighth), eighth), 2.0**47), digits)
    return core.greater(core.add(drift, core.mul(digits, 0.5)), core.add(core.cast(rest, to=f32), 2**22 + 2**12 + 1))


class Range(NamedTuple):
    low: Value
    high: Value
    element: Element

    @property
    def width(self) -> Value:
        return core.sub(self.high, self.low)

    @property
    def steps(self) -> int:
        return (1 << self.element.bits) - 1

    @property
    def lowest(self) -> int:
        return self.element.bounds[0]

    @property
    def is_of_sums(self) -> bool:
        """Whether it is known to have 32 bits and to be symmetric, as the range of each sum and product is."""
        negation = self.low.defined_by(core.neg.name)
        return self.element.bits == 32 and negation is not None and negation.operands[0] is self.high

    def _origin(self, step: Value) -> Value:
        """The minimum, moved so that zero is one of the steps."""
        origin = core.mul(core.round_half_away(quotient(self.low, step)), step)
        return core.select(core.equal(step, 0), self.low, origin)

    def reals(self, x: Value) -> Value:
        """The real numbers that a tensor of integers stands for, worked out in float32."""
        step = quotient(self.width, self.steps)
        first = core.sub(self._origin(step), core.mul(step, self.lowest))
        return core.add(first, core.mul(core.cast(x, to=f32), step))

    def integers(self, x: Value) -> Value:
        """The way back from `reals`."""
        scale = quotient(self.steps, self.width)
        first = core.sub(core.round_half_away(core.mul(self.low, scale)), self.lowest)
        return saturated(core.sub(core.round_half_away(core.mul(x, scale)), first), self.element)

    def real(self, x: Value) -> Value:
        """The values of a few integers, worked out in float64 once they are rounded to float32."""
        x = core.cast(x, to=f32)
        if self.is_of_sums:
            near = (wide(x) + 0.5) * core.mul(self.high, 2.0**-31)
            return core.add(near.high, core.add(near.low or 0, core.mul(near.high, 2.0**-32)))
        step = wide(self.width) / self.steps
        return (step * -self.lowest + self._origin(step.high) + step * x).high

    def _zero(self, scale: Wide) -> Wide:
        """lowest - round(low * scale). In a symmetric range that is a tie, and the errors of float64 decide it."""
        low, width = self.low.constant, self.width.constant
        if low is not None and width is not None and width:
            count = self.steps + 1
            product = float(low) * (count / (float(width) * (count / self.steps)))
            return wide(self.lowest - float(np.copysign(np.floor(abs(product) + 0.5), product)))
        zero = (scale * core.neg(self.low)).truncated(0.5) + self.lowest
        if self.element.bits < 32:
            return zero
        at_tie = core.neg(core.cast(_falls_short_of_tie(self.high), to=f32))
        if self.is_of_sums:
            return Wide(at_tie)
        is_symmetric = core.equal(core.neg(self.low), self.high)
        assert zero.low
        return Wide(
            core.select(is_symmetric, at_tie, zero.high), core.select(is_symmetric, core.scalar(0, f32), zero.low)
        )

    def integer(self, x: Value | float) -> Value:
        """The int32 that stands for each of a few real numbers, worked out in float64. It may lie outside the type."""
        scale = wide(self.steps) / self.width
        zero = self._zero(scale)
        return (zero if x == 0 else zero + (scale * x).truncated(0.5)).as_int32()

    def nearest(self, x: Value | float) -> Value:
        """`integer`, within the type."""
        low, high = self.element.bounds
        return core.cast(core.clamp(self.integer(x), low=low, high=high), to=self.element)


def range_of(x: Value, low: Value, high: Value) -> Range:
    return Range(core.reshape(low, ()), core.reshape(high, ()), x.element)
