"""Finding well-known functions that a framework has written out in small ops."""

from __future__ import annotations

import math
from itertools import count

from tensorferry import ops as core
from tensorferry.ir import Module, Op, Value
from tensorferry.passes.dead_code import is_pure
from tensorferry.passes.neutral import keeps_type
from tensorferry.rewrite.constraints import is_float32, is_float_constant, splat_equal, splat_of, static_at
from tensorferry.rewrite.driver import apply_patterns
from tensorferry.rewrite.passes import graph_pass
from tensorferry.rewrite.patterns import Capture, Match, pattern, patterns_in

Part = Capture | Match
X = Capture("x", where=[is_float32])
_numbers = count()  # two equal numbers need not be one tensor, so each capture has its own name


def number(value: float) -> Capture:
    """A constant that is nearly `value`. Some frameworks write such constants with only 6 digits."""
    return Capture(f"number {next(_numbers)}", where=[splat_equal(value, rtol=2e-6)])


def times(a: Part, b: Part) -> Match:
    return Match(core.mul, a, b, any_order=True)


def plus(a: Part, b: Part) -> Match:
    return Match(core.add, a, b, any_order=True)


def scaled(a: Part, factor: float) -> list[Match]:
    return [times(a, number(factor)), Match(core.div, a, number(1 / factor))]


def products(a: Part, b: Part, factor: float) -> list[Match]:
    """`a * b * factor`, bracketed in every way."""
    return [
        *scaled(times(a, b), factor),
        *(times(each, other) for one, other in ((a, b), (b, a)) for each in scaled(one, factor)),
    ]


RELU6 = Match(core.clamp, plus(X, number(3)), where=[lambda op: (op.attrs["low"], op.attrs["high"]) == (0, 6)])


@pattern(*scaled(RELU6, 1 / 6), provided=keeps_type)
def hard_sigmoid(root: Op, x: Value) -> Value:
    """relu6(x + 3) / 6"""
    return core.hard_sigmoid(x)


@pattern(times(X, Match(core.hard_sigmoid, X)), *products(X, RELU6, 1 / 6), provided=keeps_type)
def hard_swish(root: Op, x: Value) -> Value:
    """x * relu6(x + 3) / 6"""
    return core.hard_swish(x)


_GATES = [
    *(plus(Match(core.erf, each), number(1)) for each in scaled(X, math.sqrt(0.5))),
    *(Match("core.erfc", each) for each in (*scaled(Match(core.neg, X), math.sqrt(0.5)), *scaled(X, -math.sqrt(0.5)))),
]


@pattern(*(each for gate in _GATES for each in products(X, gate, 0.5)), provided=keeps_type)
def exact_gelu(root: Op, x: Value) -> Value:
    """x / 2 * (1 + erf(x / sqrt(2))), also by way of erfc."""
    return core.gelu(x, approximate=False)


_CUBES = (Match(core.pow_, X, number(3)), times(times(X, X), X))
_TANH_GATES = [
    plus(Match(core.tanh, times(plus(X, times(cube, number(0.044715))), number(math.sqrt(2 / math.pi)))), number(1))
    for cube in _CUBES
]


@pattern(*(each for gate in _TANH_GATES for each in products(X, gate, 0.5)), provided=keeps_type)
def tanh_gelu(root: Op, x: Value) -> Value:
    """The approximation of GELU by tanh."""
    return core.gelu(x, approximate=True)


_ALPHA = Capture("alpha", where=[lambda value: 0 < (splat_of(value) or 0) < 1])


@pattern(Match(core.maximum, X, times(X, _ALPHA), any_order=True), provided=keeps_type)
def leaky_relu(root: Op, x: Value, alpha: Value) -> Value:
    """max(x, alpha * x), for an alpha between 0 and 1."""
    return core.leaky_relu(x, alpha=splat_of(alpha))


def over_last_axis(op: Op) -> bool:
    return bool(op.attrs["keep"] and op.attrs["axes"] == (op.result.rank - 1,))


MEAN = Match(core.mean, Capture("x", where=[is_float32, static_at(-1)]), where=[over_last_axis])
CENTRED = Match(core.sub, X, MEAN)
SQUARES, DRIFT = (
    Match(core.mean, each, where=[over_last_axis]) for each in (Match(core.mul, CENTRED, CENTRED), CENTRED)
)
# Newer TensorFlow corrects the variance for the rounding of the mean.
VARIANCES = (SQUARES, Match(core.maximum, Match(core.sub, SQUARES, Match(core.mul, DRIFT, DRIFT)), number(0)))
EPSILON = Capture("epsilon", where=[lambda value: splat_of(value) is not None])
SCALE, OFFSET = (Capture(name, where=[is_float_constant]) for name in ("scale", "offset"))


def _layer_norms(variance: Match) -> list[Match]:
    spread = plus(variance, EPSILON)
    factor = times(Match(core.rsqrt, spread), SCALE)
    shifts = (Match(core.sub, OFFSET, times(MEAN, factor)), plus(times(Match(core.neg, MEAN), factor), OFFSET))
    normalized = (times(CENTRED, Match(core.rsqrt, spread)), Match(core.div, CENTRED, Match(core.sqrt, spread)))
    return [
        *(plus(times(X, factor), each) for each in shifts),
        *(plus(times(each, SCALE), OFFSET) for each in normalized),
        plus(times(CENTRED, factor), OFFSET),
    ]


def is_per_channel(constant: Value) -> bool:
    return math.prod(constant.static_shape[:-1]) == 1


def _varies_by_channel(root: Op, x: Value, scale: Value, offset: Value) -> bool:
    return keeps_type(root, x) and is_per_channel(scale) and is_per_channel(offset)


@pattern(*(form for variance in VARIANCES for form in _layer_norms(variance)), provided=_varies_by_channel)
def layer_norm(root: Op, x: Value, scale: Value, offset: Value, epsilon: Value) -> Value:
    """Normalization over the last axis, with a constant scale and offset."""
    scale, offset = (core.broadcast_to(core.reshape(each, [-1]), x.shape[-1:]) for each in (scale, offset))
    return core.layer_norm(x, scale, offset, axis=x.rank - 1, epsilon=splat_of(epsilon))


def _bare_layer_norm(variance: Match) -> Match:
    factor = Match(core.rsqrt, plus(variance, EPSILON))
    return plus(times(X, factor), Match(core.sub, number(0), times(MEAN, factor)))


@pattern(*map(_bare_layer_norm, VARIANCES), provided=keeps_type)
def bare_layer_norm(root: Op, x: Value, epsilon: Value) -> Value:
    """Normalization over the last axis, with no scale or offset."""
    scale, offset = (core.full(x.shape[-1:], entry, like=x) for entry in (1, 0))
    return core.layer_norm(x, scale, offset, axis=x.rank - 1, epsilon=splat_of(epsilon))


@graph_pass(
    before="""
        func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
          %slope = "core.const"() {value = dense<0.125> : tensor<f32>} : () -> tensor<f32>
          %small = "core.mul"(%x, %slope) : (tensor<4xf32>, tensor<f32>) -> tensor<4xf32>
          %y = "core.maximum"(%x, %small) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
          return %y : tensor<4xf32>
        }""",
    after="""
        func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
          %y = "core.leaky_relu"(%x) {alpha = 0.125 : f32} : (tensor<4xf32>) -> tensor<4xf32>
          return %y : tensor<4xf32>
        }""",
)
def recognise_functions(module: Module) -> None:
    """Make one core op of a hard-swish, a GELU, a leaky ReLU or a layer norm, for a target that has it whole."""
    apply_patterns(module, patterns_in(__name__), is_pure)
