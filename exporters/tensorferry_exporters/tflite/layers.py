"""Patterns on core ops that bring out the dense layers, so that their biases and scales can be folded in."""

from __future__ import annotations

import math

from tensorferry import ops as core
from tensorferry.ir import Module, Op, Value
from tensorferry.ir.sizes import is_static
from tensorferry.ops.definition import CORE_OPS
from tensorferry.passes.dead_code import is_pure
from tensorferry.rewrite.builders import cloned
from tensorferry.rewrite.constraints import has_one_use, is_float_constant
from tensorferry.rewrite.driver import apply_patterns
from tensorferry.rewrite.passes import graph_pass
from tensorferry.rewrite.patterns import Capture, Match, pattern, patterns_in


def _has_weights(op: Op) -> bool:
    return len(op.operands) == 2 and any(map(is_float_constant, op.operands))


@pattern(Match("core.einsum", where=[_has_weights]))
def einsum_as_layer(root: Op) -> Value:
    """An einsum with weights is a dense layer between reshapes."""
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
    """Make a dense layer of each einsum with weights, and bring its bias next to it, for a target without einsum."""
    if next(module.walk("core.einsum"), None):
        import tensorferry.ops.einsum  # noqa: F401  IR text may name the op before anything has declared it.

    apply_patterns(module, patterns_in(__name__), is_pure)
