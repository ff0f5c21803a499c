"""A layer, its bias and its activation as one kernel."""

from __future__ import annotations

from typing import Any

from tensorferry.graph.nodes import is_plain, placement
from tensorferry.ir import Module, Op, Value
from tensorferry.ir.types import f32
from tensorferry.rewrite.builders import float32_type_of, int_array_attr, string_attr, typed_op
from tensorferry.rewrite.constraints import attribute_false, has_one_use, is_float32, is_nhwc, no_control_edges, on_cpu
from tensorferry.rewrite.driver import apply_patterns
from tensorferry.rewrite.passes import graph_pass
from tensorferry.rewrite.patterns import Capture, Match, pattern
from tensorferry.text import counted


def _is_fusable_conv(conv: Op) -> bool:
    """Explicit padding is left alone. The fused kernel has no groups, so the channels must be known to agree."""
    image, weights = (operand.type.shape for operand in conv.operands)
    return conv.attrs.get("padding") != "EXPLICIT" and bool(image and weights and image[-1] == weights[-2])


_INNER = [has_one_use, no_control_edges, is_nhwc, is_float32, on_cpu]
_LAYERS = (
    Match("tf.Conv2D", where=[*_INNER, _is_fusable_conv], name="layer"),
    Match("tf.MatMul", where=[*_INNER, attribute_false("transpose_a")], name="layer"),
)
_BIASED = [Match("tf.BiasAdd", layer, Capture("bias"), where=_INNER) for layer in _LAYERS]


@pattern(*(Match(("tf.Relu", "tf.Relu6", "tf.Elu"), biased, where=[no_control_edges, on_cpu]) for biased in _BIASED))
def fused_layer(root: Op, layer: Op, bias: Value) -> Value:
    """Compute a Conv2D or a MatMul, a BiasAdd and an activation with one CPU kernel."""
    attrs: dict[str, Any] = {name: layer.attrs[name] for name in ("padding", "transpose_b") if name in layer.attrs}
    attrs |= {name: int_array_attr(layer.attrs[name]) for name in ("strides", "dilations") if name in layer.attrs}
    attrs |= {"TArgs": (f32,)} if layer.kind == "Conv2D" else {}
    steps = (string_attr("BiasAdd"), string_attr(root.kind))
    operands, type = (*layer.operands, bias), float32_type_of(root.result)
    return typed_op(
        f"tf._Fused{layer.kind}", operands, type, T=f32, num_args=1, fused_ops=steps, **attrs, **placement(root)
    )


@graph_pass(
    before="""
        func.func @main(%x: tensor<1x1xf32>, %b: tensor<1xf32>) -> tensor<*xf32> {
          %sum = "tf.MatMul"(%x, %x) {T = f32, device = "/CPU:0"} : (tensor<1x1xf32>, tensor<1x1xf32>) -> tensor<*xf32>
          %z = "tf.BiasAdd"(%sum, %b) {T = f32, device = "/CPU:0"} : (tensor<*xf32>, tensor<1xf32>) -> tensor<*xf32>
          %y = "tf.Relu"(%z) {T = f32, device = "/CPU:0"} : (tensor<*xf32>) -> tensor<*xf32>
          return %y : tensor<*xf32>
        }""",
    after="""
        func.func @main(%x: tensor<1x1xf32>, %b: tensor<1xf32>) -> tensor<*xf32> {
          %y = "tf._FusedMatMul"(%x, %x, %b) {T = f32, num_args = 1, fused_ops = ["BiasAdd", "Relu"], device = "/CPU:0"}
            : (tensor<1x1xf32>, tensor<1x1xf32>, tensor<1xf32>) -> tensor<*xf32>
          return %y : tensor<*xf32>
        }""",
    by_default=False,
)
def fuse_bias_activation(module: Module) -> None:
    """Replace a float32 Conv2D or MatMul, its BiasAdd and a Relu, Relu6 or Elu by one of TensorFlow's CPU kernels.

    All three must be placed on a CPU. A Conv2D is fused only where its input's channels are known, which
    `tf-shape-inference` finds out. The fused ops are internal to TensorFlow, and other tools may not read them.
    """
    fused = apply_patterns(module, [fused_layer], is_plain).total()
    module.note(f"fused {counted(fused, 'layer')} with bias and activation")
