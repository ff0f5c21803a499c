"""Swish as one CPU kernel."""

from __future__ import annotations

from tensorferry.graph.nodes import is_plain
from tensorferry.ir import Module, Op, Value
from tensorferry.ir.types import bf16, f32
from tensorferry.rewrite.builders import rebuilt_as
from tensorferry.rewrite.constraints import element_in, on_cpu
from tensorferry.rewrite.driver import apply_patterns
from tensorferry.rewrite.passes import graph_pass
from tensorferry.rewrite.patterns import Capture, Match, pattern
from tensorferry.text import counted

X = Capture("x")
SIGMOID = Match("tf.Sigmoid", X, name="sigmoid")
ANYWHERE = Match("tf.Mul", SIGMOID, X, any_order=True, where=[element_in(f32, bf16)])


@pattern(ANYWHERE, provided=on_cpu)
def mkl_swish(root: Op, sigmoid: Op, x: Value) -> Op:
    """Compute x * sigmoid(x) with one CPU kernel."""
    return rebuilt_as(root, "tf._MklSwish", x, after=[sigmoid])


@graph_pass(
    before="""
        func.func @main(%x: tensor<8xf32>) -> tensor<8xf32> {
          %gate = "tf.Sigmoid"(%x) {T = f32} : (tensor<8xf32>) -> tensor<8xf32>
          %y = "tf.Mul"(%gate, %x) {T = f32, device = "/device:CPU:0"} : (tensor<8xf32>, tensor<8xf32>) -> tensor<8xf32>
          return %y : tensor<8xf32>
        }""",
    after="""
        func.func @main(%x: tensor<8xf32>) -> tensor<8xf32> {
          %y = "tf._MklSwish"(%x) {T = f32, device = "/device:CPU:0"} : (tensor<8xf32>) -> tensor<8xf32>
          return %y : tensor<8xf32>
        }""",
    by_default=False,
)
def fuse_swish(module: Module) -> None:
    """Replace `x * sigmoid(x)` by `_MklSwish(x)` where it is float32 or bfloat16 and the Mul is placed on a CPU.

    The new node has the Mul's name, attributes and control inputs, and the Sigmoid's control inputs too. The Sigmoid
    stays while anything reads or awaits it. A fused graph needs an x86 build of TensorFlow with oneDNN, and no longer
    works with XLA, gradients, TFLiteConverter or tf2onnx. It gains only where Grappler or oneDNN is off: with both on,
    TensorFlow does this fusion itself when it loads the graph.
    """
    fused = apply_patterns(module, [mkl_swish], is_plain).total()
    unplaced = sum(not op.attrs.get("device") and any(ANYWHERE.matches_op(op, {})) for op in module.walk("tf.Mul"))
    more = f"; {unplaced:,} more would be with --device CPU:0" if unplaced else ""
    module.note(f"fused {counted(fused, 'Swish activation')}{more}")
