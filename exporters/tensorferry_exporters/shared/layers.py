"""Patterns on core ops that bring out the layers which LiteRT and ONNX have as one op."""

from __future__ import annotations

import math

from tensorferry import ops as core
from tensorferry.ir import Module, Op, Value
from tensorferry.ir.sizes import is_static
from tensorferry.ops.definition import CORE_OPS
from tensorferry.ops.windows import no_padding
from tensorferry.passes.dead_code import is_pure
from tensorferry.passes.neutral import keeps_type
from tensorferry.passes.recognise import X, plus, products, times
from tensorferry.rewrite.builders import cloned
from tensorferry.rewrite.constraints import has_one_use, is_float_constant, splat_equal
from tensorferry.rewrite.driver import apply_patterns
from tensorferry.rewrite.passes import graph_pass
from tensorferry.rewrite.patterns import Capture, Match, pattern, patterns_in


@pattern(Match("core.einsum"))
def einsum_as_layer(root: Op) -> Value:
    """An einsum is a matrix product between reshapes. With weights, that is a dense layer."""
    decompose = CORE_OPS[root.name].decompose
    assert decompose
    result: Value = decompose(*root.operands, **root.attrs)
    return result


def _channel_axes(view: Op) -> int:
    """Into how many axes a reshape splits the last axis of its operand, or 0 if it does something else to that."""
    channels, shape = view.operands[0].shape[-1], view.result.type.shape or ()
    counts = range(2, len(shape) + 1)
    return next((count for count in counts if is_static(shape[-count:]) and math.prod(shape[-count:]) == channels), 0)


_HEADS = Match(core.reshape, Match(core.dense, where=[has_one_use]), Capture("shape"), where=[has_one_use], name="view")


@pattern(
    Match((core.add, core.mul), _HEADS, Capture("amount", where=[is_float_constant]), any_order=True),
    provided=lambda root, view, amount: root.result.type == view.result.type and 0 < amount.rank <= _channel_axes(view),
)
def apply_before_heads(root: Op, view: Op, amount: Value) -> Op:
    """Bring a bias next to its layer, past the reshape that splits the layer's channels into attention heads."""
    flat = core.reshape(core.broadcast_to(amount, view.result.shape[-_channel_axes(view) :]), [-1])
    return cloned(view, CORE_OPS[root.name](view.operands[0], flat), *view.operands[1:])


def _looks_at_one_pixel(op: Op) -> bool:
    window = op.attrs.get("window") or op.operands[1].shape[1:-1]
    return set(window) == {1} and op.attrs["padding"] == no_padding(len(window))


_SAMPLING = Match(core.average_pool, X, where=[_looks_at_one_pixel], name="pool")


@pattern(Match(core.conv, _SAMPLING, Capture("weights"), where=[_looks_at_one_pixel]))
def stride_for_pool(root: Op, pool: Op, x: Value, weights: Value) -> Op:
    """A pool of one pixel only skips others, which the convolution of one pixel after it can do itself."""
    return cloned(root, x, weights, strides=tuple(a * b for a, b in zip(root.attrs["strides"], pool.attrs["strides"])))


def _clamped(part: Capture | Match, low: float, high: float) -> Match:
    return Match(core.clamp, part, where=[lambda op: (op.attrs["low"], op.attrs["high"]) == (low, high)])


_SLOPE, _ZERO = Capture("slope", where=[is_float_constant]), Capture("zero", where=[splat_equal(0)])
_POSITIVE = (_clamped(X, 0, math.inf), Match(core.maximum, X, _ZERO, any_order=True))
_NEGATIVE = (
    times(_SLOPE, Match(core.minimum, X, Capture("nought", where=[splat_equal(0)]), any_order=True)),
    *products(_SLOPE, Match(core.sub, X, Match(core.abs_, X)), 0.5),
)
_MIRRORED = times(_SLOPE, _clamped(Match(core.neg, X), 0, math.inf))


@pattern(
    *(plus(above, below) for above in _POSITIVE for below in _NEGATIVE),
    Match(core.sub, _POSITIVE[0], _MIRRORED),
    provided=keeps_type,
)
def prelu(root: Op, x: Value, slope: Value) -> Value:
    """relu(x) + slope * min(x, 0), in its usual spellings."""
    return core.prelu(x, slope)


@pattern(plus(_POSITIVE[0], _MIRRORED), provided=keeps_type)
def keras_prelu(root: Op, x: Value, slope: Value) -> Value:
    """relu(x) + -slope * relu(-x)"""
    return core.prelu(x, core.neg(slope))


@graph_pass(
    before="""
        func.func @main(%x: tensor<1x2xf32>) -> tensor<1x1xf32> {
          %w = "core.const"() {value = dense<[[1.0], [2.0]]> : tensor<2x1xf32>} : () -> tensor<2x1xf32>
          %y = "core.einsum"(%x, %w) {equation = "ab,bc->ac"} : (tensor<1x2xf32>, tensor<2x1xf32>) -> tensor<1x1xf32>
          return %y : tensor<1x1xf32>
        }""",
    after="""
        func.func @main(%x: tensor<1x2xf32>) -> tensor<1x1xf32> {
          %w = "core.const"() {value = dense<[[1.0, 2.0]]> : tensor<1x2xf32>} : () -> tensor<1x2xf32>
          %y = "core.dense"(%x, %w) {zero_points} : (tensor<1x2xf32>, tensor<1x2xf32>) -> tensor<1x1xf32>
          return %y : tensor<1x1xf32>
        }""",
)
def find_layers(module: Module) -> None:
    """Make one op of each PReLU, and a matrix product or a dense layer of each einsum, with its bias next to it."""
    if next(module.walk("core.einsum"), None):
        import tensorferry.ops.einsum  # noqa: F401  IR text may name the op before anything has declared it.

    apply_patterns(module, patterns_in(__name__), is_pure)
