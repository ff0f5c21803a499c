"""Simplifying core ops, only where results do not change beyond rounding. NaN and infinity stay where they were."""

from __future__ import annotations

from tensorferry.ir import Module
from tensorferry.passes.dead_code import is_pure
from tensorferry.rewrite.driver import apply_patterns
from tensorferry.rewrite.passes import graph_pass
from tensorferry.rewrite.patterns import added_patterns, patterns_in


@graph_pass(
    before="""
        func.func @main(%x: tensor<1x2xf32>) -> tensor<1x1xf32> {
          %weights = "core.const"() {value = dense<[[1.0, 2.0]]> : tensor<1x2xf32>} : () -> tensor<1x2xf32>
          %sum = "core.dense"(%x, %weights) {zero_points} : (tensor<1x2xf32>, tensor<1x2xf32>) -> tensor<1x1xf32>
          %three = "core.const"() {value = dense<3.0> : tensor<f32>} : () -> tensor<f32>
          %y = "core.mul"(%sum, %three) : (tensor<1x1xf32>, tensor<f32>) -> tensor<1x1xf32>
          return %y : tensor<1x1xf32>
        }""",
    after="""
        func.func @main(%x: tensor<1x2xf32>) -> tensor<1x1xf32> {
          %weights = "core.const"() {value = dense<[[3.0, 6.0]]> : tensor<1x2xf32>} : () -> tensor<1x2xf32>
          %y = "core.dense"(%x, %weights) {zero_points} : (tensor<1x2xf32>, tensor<1x2xf32>) -> tensor<1x1xf32>
          return %y : tensor<1x1xf32>
        }""",
)
def simplify(module: Module) -> None:
    """Fold batch norms, biases and pads into convolutions and dense layers, and drop core ops that change nothing."""
    apply_patterns(module, [*added_patterns(module, "core"), *patterns_in(__name__)], is_pure)
