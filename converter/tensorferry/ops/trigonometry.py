"""Trigonometric and hyperbolic functions and their inverses. They keep their relative accuracy near zero."""

from __future__ import annotations

import math

from tensorferry.ir import Value
from tensorferry.ops import elementwise as e
from tensorferry.ops.activations import log1p
from tensorferry.ops.arithmetic import sign, square
from tensorferry.ops.operands import scalar
from tensorferry.ops.series import float_function, polynomial


@float_function
def tan(x: Value) -> Value:
    return e.div(e.sin(x), e.cos(x))


@float_function
def atan(x: Value) -> Value:
    """Two symmetries bring the argument below tan(pi / 8), where the Taylor series is short."""
    size = e.abs_(x)
    steep = e.greater(size, 1)
    slope = e.select(steep, e.reciprocal(size), size)
    turned = e.greater(slope, math.tan(math.pi / 8))
    small = e.select(turned, e.div(e.sub(slope, 1), e.add(slope, 1)), slope)
    terms = [(-1) ** n / (2 * n + 1) for n in range(20 if x.element.bits == 64 else 8)]
    angle = e.mul(small, polynomial(square(small), terms))
    angle = e.select(turned, e.add(angle, math.pi / 4), angle)
    return e.mul(e.select(steep, e.sub(math.pi / 2, angle), angle), sign(x))


def _has_minus_sign(x: Value) -> Value:
    """True for -0.0 too."""
    return e.less(e.add(x, e.reciprocal(x)), 0)


def atan2(y: Value, x: Value) -> Value:
    diagonal = e.equal(e.abs_(x), e.abs_(y))  # two zeros and two infinities have no quotient
    angle = atan(e.select(diagonal, e.mul(sign(x), sign(y)), e.div(y, x)))
    half_turn = e.select(_has_minus_sign(y), scalar(-math.pi, like=y), scalar(math.pi, like=y))
    return e.select(_has_minus_sign(x), e.add(angle, half_turn), angle)


@float_function
def asin(x: Value) -> Value:
    return atan(e.div(x, e.sqrt(e.mul(e.sub(1, x), e.add(x, 1)))))  # some fast rsqrt kernels give NaN at zero


@float_function
def acos(x: Value) -> Value:
    return e.mul(atan(e.div(e.sqrt(e.sub(1, x)), e.sqrt(e.add(x, 1)))), 2)


@float_function
def cosh(x: Value) -> Value:
    """exp(x) overflows a little sooner than the result does, so start from its root."""
    root = e.exp(e.mul(e.abs_(x), 0.5))
    half = e.mul(e.mul(root, 0.5), root)
    return e.add(half, e.div(0.25, half))


@float_function
def sinh(x: Value) -> Value:
    return e.mul(e.tanh(x), cosh(x))


def _or_logarithm(x: Value, moderate: Value) -> Value:
    """Far out, where squaring would overflow, asinh and acosh are both log(2x)."""
    return e.select(e.greater(x, 1e8), e.add(e.log(x), math.log(2)), moderate)


@float_function
def asinh(x: Value) -> Value:
    size, squared = e.abs_(x), square(x)
    moderate = log1p(e.add(size, e.div(squared, e.add(e.sqrt(e.add(squared, 1)), 1))))
    return e.mul(_or_logarithm(size, moderate), sign(x))


@float_function
def acosh(x: Value) -> Value:
    excess = e.sub(x, 1)
    return _or_logarithm(x, log1p(e.add(excess, e.mul(e.sqrt(excess), e.sqrt(e.add(x, 1))))))


@float_function
def atanh(x: Value) -> Value:
    return e.mul(e.sub(log1p(x), log1p(e.neg(x))), 0.5)
