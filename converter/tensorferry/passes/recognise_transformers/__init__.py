"""Attention, RMS norms and rotary embeddings, however a framework has spelled them in core ops."""

from __future__ import annotations

from tensorferry import ops as core
from tensorferry.ir import Module
from tensorferry.passes.dead_code import dead_code, is_pure
from tensorferry.passes.sizes import visit_with_sizes
from tensorferry.rewrite.driver import apply_patterns
from tensorferry.rewrite.passes import graph_pass
from tensorferry.rewrite.patterns import patterns_in


@graph_pass(
    before="""
        func.func @main(%q: tensor<1x2x3x4xf32>, %k: tensor<1x2x5x4xf32>) -> tensor<1x2x3x4xf32> {
          %t = "core.transpose"(%k) {order = [0, 1, 3, 2]} : (tensor<1x2x5x4xf32>) -> tensor<1x2x4x5xf32>
          %s = "core.matmul"(%q, %t) {zero_points} : (tensor<1x2x3x4xf32>, tensor<1x2x4x5xf32>) -> tensor<1x2x3x5xf32>
          %w = "core.softmax"(%s) {axis = 3} : (tensor<1x2x3x5xf32>) -> tensor<1x2x3x5xf32>
          %y = "core.matmul"(%w, %k) {zero_points} : (tensor<1x2x3x5xf32>, tensor<1x2x5x4xf32>) -> tensor<1x2x3x4xf32>
          return %y : tensor<1x2x3x4xf32>
        }""",
    after="""
        func.func @main(%q: tensor<1x2x3x4xf32>, %k: tensor<1x2x5x4xf32>) -> tensor<1x2x3x4xf32> {
          %y = "core.attention"(%q, %k, %k) {scale = 1.0 : f32}
            : (tensor<1x2x3x4xf32>, tensor<1x2x5x4xf32>, tensor<1x2x5x4xf32>) -> tensor<1x2x3x4xf32>
          return %y : tensor<1x2x3x4xf32>
        }""",
)
def recognise_transformers(module: Module) -> None:
    """Make one core op of each attention, RMS norm and rotary embedding, for a target that has a faster form of it.

    A mask becomes a bias that all layers share, and keys that are repeated for a group of heads are read in place.
    """
    if not next(module.walk(core.matmul.name, core.mean.name), None):
        return
    from tensorferry.passes.recognise_transformers.attention import replace_if_attention

    apply_patterns(module, patterns_in(__name__), is_pure)
    if next(module.walk(core.softmax.name), None):
        visit_with_sizes(module.main.body, replace_if_attention)
        dead_code(module)
