"""Turning TensorFlow 1's Switch, Merge and loop nodes into ops with regions."""

from __future__ import annotations

from tensorferry.graph.nodes import DATAFLOW_OPS
from tensorferry.graph.raise_control_flow.regions import build_regions
from tensorferry.graph.raise_control_flow.scopes import Scopes
from tensorferry.ir import Block, Module, Op
from tensorferry.rewrite.passes import graph_pass


@graph_pass(
    before="""
        func.func @main(%x: tensor<f32>, %flag: tensor<i1>) -> tensor<f32> {
          %no, %yes = "tf.Switch"(%x, %flag) : (tensor<f32>, tensor<i1>) -> (tensor<f32>, tensor<f32>)
          %negated = "tf.Neg"(%yes) : (tensor<f32>) -> tensor<f32>
          %y, %index = "tf.Merge"(%no, %negated) : (tensor<f32>, tensor<f32>) -> (tensor<f32>, tensor<i32>)
          return %y : tensor<f32>
        }""",
    after="""
        func.func @main(%x: tensor<f32>, %flag: tensor<i1>) -> tensor<f32> {
          %y = "tf.IfRegion"(%flag) ({
            %negated = "tf.Neg"(%x) : (tensor<f32>) -> tensor<f32>
            "tf.Yield"(%negated) : (tensor<f32>) -> ()
          }, {
            "tf.Yield"(%x) : (tensor<f32>) -> ()
          }) : (tensor<i1>) -> tensor<f32>
          return %y : tensor<f32>
        }""",
    needed=True,
)
def tf_raise_control_flow(module: Module) -> None:
    """Turn Switch and Merge into `tf.IfRegion`, and the frames of loops into `tf.WhileRegion`.

    A Switch on a constant, such as an input given with --fix, leaves only the branch that it takes.
    """
    for function in module.functions.values():
        for identity in raise_block(function.body, prune=True):
            if identity.block is not None and not identity.awaits and not identity.awaited_by:
                identity.result.replace_with(identity.operands[0])
                identity.erase()


def raise_block(block: Block, *, prune: bool) -> list[Op]:
    """Build the regions. Each Switch, Merge and the like stays as an Identity, and those are returned."""
    if not any(op.name in DATAFLOW_OPS for op in block.ops()):
        return []
    scopes = Scopes(block, prune)
    build_regions(block, scopes)
    return scopes.identities
