"""The error and gamma functions, and tests for NaN and infinity."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import reduce

from tensorferry.ir import Value
from tensorferry.ops import elementwise as e
from tensorferry.ops.arithmetic import round_half_even, sign, square
from tensorferry.ops.definition import composite
from tensorferry.ops.operands import scalar
from tensorferry.ops.series import float_function, polynomial

# log(erfc(x) / t) + x * x as a polynomial in t = 2 / (2 + x): a Chebyshev fit that is within 1.2e-7 for all x >= 0.
_ERFC = (
    -1.26551223, 1.00002368, 0.37409196, 0.09678418, -0.18628806, 0.27886807, -1.13520398, 1.48851587, -0.82215223,
    0.17087277,
)  # fmt: skip

# The normal quantile to seven digits as three quotients of polynomials (Wichura, Applied Statistics 37, AS 241).
_CENTRE = (3.3871327179, 50.434271938, 159.29113202, 59.10937472), (1, 17.895169469, 78.757757664, 67.1875636)
_NEAR_TAIL = (1.4234372777, 2.75681539, 1.3067284816, 0.17023821103), (1, 0.7370016425, 0.12021132975)
_FAR_TAIL = (6.657905115, 3.081226386, 0.42868294337, 0.017337203997), (1, 0.24197894225, 0.012258202635)

_BERNOULLI = {2: 1 / 6, 4: -1 / 30, 6: 1 / 42, 8: -1 / 30, 10: 5 / 66, 12: -691 / 2730}


@composite
def is_nan(x: Value) -> Value:
    return e.not_equal(x, x)


@composite
def is_inf(x: Value) -> Value:
    return e.equal(e.abs_(x), math.inf)


@float_function
def erfc(x: Value) -> Value:
    """1 - erf(x), with all its digits also where that is tiny."""
    t = e.div(2, e.add(e.abs_(x), 2))
    tail = e.mul(t, e.exp(e.sub(polynomial(t, _ERFC), square(x))))
    return e.select(e.less(x, 0), e.sub(2, tail), tail)


def _rational(x: Value, coefficients: Sequence[Sequence[float]]) -> Value:
    above, below = coefficients
    return e.div(polynomial(x, above), polynomial(x, below))


def _normal_quantile(offset: Value, tail: Value) -> Value:
    """For a probability p, `offset` is p - 0.5 and `tail` is min(p, 1 - p). Each is precise where it is used."""
    centre = e.mul(offset, _rational(e.sub(0.425**2, square(offset)), _CENTRE))
    depth = e.sqrt(e.neg(e.log(tail)))
    far = e.select(e.equal(tail, 0), depth, _rational(e.sub(depth, 5), _FAR_TAIL))
    outer = e.select(e.greater(depth, 5), far, _rational(e.sub(depth, 1.6), _NEAR_TAIL))
    return e.select(e.greater(tail, 0.075), centre, e.mul(outer, sign(offset)))


@float_function
def ndtri(p: Value) -> Value:
    return _normal_quantile(e.sub(p, 0.5), e.minimum(p, e.sub(1, p)))


@float_function
def erfinv(x: Value) -> Value:
    return e.mul(_normal_quantile(e.mul(x, 0.5), e.mul(e.sub(1, e.abs_(x)), 0.5)), math.sqrt(0.5))


def _ladder(z: Value) -> list[Value]:
    """z, z + 1 and so on, up to where Stirling's series has all the digits of the type."""
    return [z, *(e.add(z, step) for step in range(1, 13 if z.element.bits == 64 else 4))]


def _phase(x: Value) -> Value:
    """pi * x, less the nearest multiple of pi."""
    return e.mul(e.sub(x, round_half_even(x)), math.pi)


@float_function
def lgamma(x: Value) -> Value:
    negative = e.less(x, 0)
    z = e.select(negative, e.sub(1, x), x)
    *rungs, top = _ladder(z)
    small = e.less(z, len(rungs))
    w = e.select(small, top, z)
    inverse = e.reciprocal(w)
    series = e.mul(inverse, polynomial(square(inverse), [b / (n * (n - 1)) for n, b in _BERNOULLI.items()]))
    stirling = e.add(e.mul(e.sub(w, 0.5), e.sub(e.log(w), 1)), e.add(series, (math.log(2 * math.pi) - 1) / 2))
    direct = e.select(small, e.sub(stirling, e.log(e.abs_(reduce(e.mul, rungs)))), stirling)
    reflected = e.sub(e.sub(math.log(math.pi), e.log(e.abs_(e.sin(_phase(x))))), direct)
    return e.select(e.logical_and(negative, e.greater(x, -math.inf)), reflected, direct)


@float_function
def digamma(x: Value) -> Value:
    positive = e.greater_equal(x, 0)
    *rungs, top = _ladder(e.select(positive, e.abs_(x), e.sub(1, x)))  # in TensorFlow -0.0 gives -inf, as 0.0 does
    inverse = e.reciprocal(top)
    series = e.mul(inverse, polynomial(square(inverse), [b / n for n, b in _BERNOULLI.items()]))
    direct = reduce(e.sub, map(e.reciprocal, rungs), e.sub(e.log(top), e.mul(inverse, e.add(series, 0.5))))
    phase = _phase(x)
    reflected = e.sub(direct, e.mul(e.div(e.cos(phase), e.sin(phase)), math.pi))
    return e.select(positive, direct, e.select(e.equal(phase, 0), scalar(math.nan, like=x), reflected))
