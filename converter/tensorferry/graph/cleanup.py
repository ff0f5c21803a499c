"""Patterns that remove nodes which change nothing, to the last bit."""

from __future__ import annotations

from tensorferry import ops as core
from tensorferry.graph.nodes import is_plain, placement, touches_reference
from tensorferry.ir import Module, Op, Value
from tensorferry.passes.common_subexpressions import merge_equal_ops
from tensorferry.passes.neutral import NEUTRAL_FACTOR, NEUTRAL_SUBTRAHEND, NEUTRAL_TERM
from tensorferry.rewrite.constraints import has_static_shape, is_dense_constant
from tensorferry.rewrite.driver import apply_patterns
from tensorferry.rewrite.passes import graph_pass
from tensorferry.rewrite.patterns import Capture, Match, added_patterns, pattern, patterns_in

X = Capture("x")


def _is_free(op: Op) -> bool:
    """Whether removing it loses no ordering. A control edge from a node that it reads anyway does not count."""
    read = [operand.op for operand in op.operands if op.name != "tf.IdentityN"]  # each result is another's copy
    return not op.awaited_by and all(awaited in read for awaited in op.awaits) and not touches_reference(op)


def _stays_in_place(root: Op) -> bool:
    """An Identity on another device than its operand is a copy that somebody asked for."""
    return not placement(root) or all(
        each.op is not None and placement(each.op) == placement(root) for each in root.operands
    )


@pattern(
    Match(("tf.Identity", "tf.IdentityN", "tf.StopGradient", "tf.PreventGradient"), where=[_is_free, _stays_in_place])
)
def forward_identity(root: Op) -> tuple[Value, ...]:
    """Read what an Identity reads. What StopGradient and a custom gradient say matters only in training."""
    return root.operands


def _adds_no_axis(root: Op, x: Value, neutral: Value) -> bool:
    assert neutral.op is not None
    fits = neutral.rank == 0 or (x.type.shape is not None and x.shape[-neutral.rank :] == neutral.shape)
    return fits and not neutral.op.awaits


@pattern(
    Match("tf.Mul", X, NEUTRAL_FACTOR, any_order=True, where=[_is_free]),
    Match(("tf.RealDiv", "tf.Div"), X, NEUTRAL_FACTOR, where=[_is_free]),
    Match(("tf.Add", "tf.AddV2"), X, NEUTRAL_TERM, any_order=True, where=[_is_free]),
    Match("tf.Sub", X, NEUTRAL_SUBTRAHEND, where=[_is_free]),
    provided=_adds_no_axis,
)
def drop_neutral_operand(root: Op, x: Value) -> Value:
    """`x * 1`, `x / 1`, `x - 0` and `x + 0` are `x`. For floats the last needs -0.0, since -0.0 + 0.0 is 0.0."""
    return x


@pattern(
    Match(
        "tf.Reshape",
        Capture("x", where=[has_static_shape]),
        Capture("shape", where=[is_dense_constant]),
        where=[_is_free],
    ),
    provided=lambda root, x, shape: x.op is None and x.shape == core.integers(shape),
)
def drop_reshape_of_input(root: Op, x: Value) -> Value:
    """An input that is reshaped to its own shape stays as it is."""
    return x


@graph_pass(
    before="""
        func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
          %one = "tf.Const"() {dtype = f32, value = dense<1.0> : tensor<f32>} : () -> tensor<f32>
          %same = "tf.Mul"(%one, %x) {T = f32} : (tensor<f32>, tensor<2xf32>) -> tensor<2xf32>
          %y = "tf.Identity"(%same) {T = f32} : (tensor<2xf32>) -> tensor<2xf32>
          return %y : tensor<2xf32>
        }""",
    after="""
        func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
          return %x : tensor<2xf32>
        }""",
)
def tf_cleanup(module: Module) -> None:
    """Remove Identity nodes and arithmetic that changes nothing. The patterns of plugins on `tf.*` ops run here too."""
    apply_patterns(module, [*added_patterns(module, "tf"), *patterns_in(__name__)], is_plain)


@graph_pass(
    before="""
        func.func @main(%x: tensor<2xf32>) -> (tensor<2xf32>, tensor<2xf32>) {
          %a = "tf.Exp"(%x) {T = f32} : (tensor<2xf32>) -> tensor<2xf32>
          %b = "tf.Exp"(%x) {T = f32} : (tensor<2xf32>) -> tensor<2xf32>
          return %a, %b : tensor<2xf32>, tensor<2xf32>
        }""",
    after="""
        func.func @main(%x: tensor<2xf32>) -> (tensor<2xf32>, tensor<2xf32>) {
          %a = "tf.Exp"(%x) {T = f32} : (tensor<2xf32>) -> tensor<2xf32>
          return %a, %a : tensor<2xf32>, tensor<2xf32>
        }""",
)
def tf_merge_equal_nodes(module: Module) -> None:
    """Keep one of several nodes that compute the same thing in the same place, small constants among them."""
    for function in module.functions.values():
        merge_equal_ops(function.body, is_plain, constants=True)
