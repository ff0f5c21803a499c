"""Activations and normalizations. Each stays one op for the targets that have it."""

from __future__ import annotations

import math

from tensorferry.ir import Value
from tensorferry.ops import elementwise as e
from tensorferry.ops.definition import composite, same_type_composite
from tensorferry.ops.reductions import mean, reduce_max, reduce_sum


def relu(x: Value) -> Value:
    return e.clamp(x, low=0)


@same_type_composite
def leaky_relu(x: Value, *, alpha: float) -> Value:
    return e.select(e.greater(x, 0), x, e.mul(x, alpha))


@composite
def prelu(x: Value, alpha: Value) -> Value:
    return e.select(e.greater_equal(x, 0), x, e.mul(x, alpha))


def expm1(x: Value) -> Value:
    """exp(x) - 1, without the loss of digits near zero."""
    grown = e.exp(x)
    return e.mul(e.tanh(e.mul(x, 0.5)), e.add(grown, 1))


def log1p(x: Value) -> Value:
    """log(1 + x), without the loss of digits near zero, where a short series takes over."""
    series = e.mul(x, e.add(e.mul(x, e.add(e.mul(x, e.add(e.mul(x, -1 / 4), 1 / 3)), -1 / 2)), 1))
    return e.select(e.less(e.abs_(x), 1e-4 if x.element.bits == 64 else 0.03), series, e.log(e.add(x, 1)))


@same_type_composite
def elu(x: Value) -> Value:
    return e.select(e.less(x, 0), expm1(x), x)


@same_type_composite
def selu(x: Value) -> Value:
    return e.mul(e.select(e.less(x, 0), e.mul(expm1(x), 1.6732632423543772), x), 1.0507009873554805)


@same_type_composite
def softplus(x: Value) -> Value:
    return e.add(relu(x), log1p(e.exp(e.neg(e.abs_(x)))))


@same_type_composite
def hard_sigmoid(x: Value) -> Value:
    """relu6(x + 3) / 6"""
    return e.mul(e.clamp(e.add(x, 3), low=0, high=6), 1 / 6)


@same_type_composite
def hard_swish(x: Value) -> Value:
    return e.mul(x, hard_sigmoid(x))


@same_type_composite
def gelu(x: Value, *, approximate: bool) -> Value:
    if approximate:
        cubic = e.add(x, e.mul(e.mul(e.mul(x, x), x), 0.044715))
        gate = e.tanh(e.mul(cubic, math.sqrt(2 / math.pi)))
    else:
        gate = e.erf(e.mul(x, math.sqrt(0.5)))
    return e.mul(e.mul(x, 0.5), e.add(gate, 1))


def _below_greatest(x: Value, axis: int) -> Value:
    return e.sub(x, reduce_max(x, axes=(axis,), keep=True))


@same_type_composite
def softmax(x: Value, *, axis: int) -> Value:
    weights = e.exp(_below_greatest(x, axis))
    return e.mul(weights, e.reciprocal(reduce_sum(weights, axes=(axis,), keep=True)))


@same_type_composite
def log_softmax(x: Value, *, axis: int) -> Value:
    shifted = _below_greatest(x, axis)
    return e.sub(shifted, e.log(reduce_sum(e.exp(shifted), axes=(axis,), keep=True)))


@same_type_composite
def layer_norm(x: Value, scale: Value, offset: Value, *, axis: int, epsilon: float) -> Value:
    """Normalize over `axis` and all axes after it. `scale` and `offset` broadcast to those axes."""
    axes = tuple(range(axis, x.rank))
    centred = e.sub(x, mean(x, axes=axes, keep=True))
    variance = mean(e.mul(centred, centred), axes=axes, keep=True)
    return e.add(e.mul(e.mul(centred, e.rsqrt(e.add(variance, epsilon))), scale), offset)
