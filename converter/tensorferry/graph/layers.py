"""Folding batch norms and biases into the convolution or matrix product before them."""

from __future__ import annotations

from typing import Any

import numpy as np

from tensorferry import ops as core
from tensorferry.graph.nodes import is_plain, node_name, placement, rename
from tensorferry.ir import Array, Module, Op, Value
from tensorferry.passes.channels import folded, per_channel
from tensorferry.rewrite.builders import cloned, tf_constant, tf_op, vector_constant
from tensorferry.rewrite.constraints import (
    attribute_false,
    has_one_use,
    is_float_constant,
    is_nhwc,
    no_control_edges,
    no_control_inputs,
)
from tensorferry.rewrite.driver import apply_patterns
from tensorferry.rewrite.passes import graph_pass
from tensorferry.rewrite.patterns import Capture, Match, pattern, patterns_in

_RANKS = {"tf.Conv2D": 4, "tf.DepthwiseConv2dNative": 4, "tf.Conv3D": 5, "tf.MatMul": 2}
_NORMS = ("tf.FusedBatchNorm", "tf.FusedBatchNormV2", "tf.FusedBatchNormV3")
_INNER = [has_one_use, is_nhwc, no_control_edges]


def _constant(name: str) -> Capture:
    """A float constant without control inputs. One that has them is part of a TF1 branch or loop."""
    return Capture(name, where=[is_float_constant, lambda value: value.op and no_control_inputs(value.op)])


def _has_own_weights(layer: Op) -> bool:
    """Folding into weights that another node shares would put them in the file twice."""
    weights = layer.operands[1]
    return has_one_use(weights) and weights.rank == _RANKS[layer.name] and not layer.attrs.get("transpose_b")


LAYER = Match(tuple(_RANKS), Capture("x"), _constant("weights"), where=[*_INNER, _has_own_weights], name="layer")
BIASED = Match("tf.BiasAdd", LAYER, _constant("bias"), where=_INNER, name="biased")
AMOUNT = _constant("amount")


def _by_channel(layer: Op, amount: Value) -> Any:
    *_, inputs, outputs = layer.operands[1].static_shape
    return per_channel(amount, outputs * (inputs if layer.kind.startswith("Depthwise") else 1), _RANKS[layer.name])


def _fits(root: Op, layer: Op, biased: Op | None = None) -> bool:
    constants = [each for op in (root, biased or root) for each in op.operands if each.constant is not None]
    together = placement(root) == placement(layer) == placement(biased or layer)
    return together and all(
        each.element is layer.result.element and _by_channel(layer, each) is not None for each in constants
    )


def _like(old: Value, new: Value) -> Value:
    """Give `new` the placement of `old`, and its name with "/folded". The old name must not mean another tensor."""
    assert old.op is not None and new.op is not None
    rename(new.op, node_name(old.op).removesuffix("/folded") + "/folded").attrs.update(placement(old.op))
    return new


def _scaled(layer: Op, scale: Array) -> Op:
    x, weights = layer.operands
    shape = weights.static_shape[-2:] if layer.kind.startswith("Depthwise") else -1
    scaled = cloned(
        layer, x, _like(weights, tf_constant(core.constant(weights) * scale.reshape(shape), weights.element))
    )
    _like(layer.result, scaled.result)
    return scaled


def _with_bias(root: Op, layer: Op, old: Value, bias: Array) -> Op:
    biased = tf_op("BiasAdd", layer.result, _like(old, vector_constant(bias, old.element)), **placement(root))
    biased.set_awaits(root.awaits)
    return biased


def _taken_in(kind: str, root: Op, layer: Op, amount: Value, old_bias: Value | None) -> Op:
    scale, bias = folded(kind, _by_channel(layer, amount), None if old_bias is None else _by_channel(layer, old_bias))
    if scale is not None:
        layer, amount = _scaled(layer, scale), old_bias or amount
    if bias is not None:
        return _with_bias(root, layer, amount, bias)
    layer.set_awaits(root.awaits)
    return rename(layer, node_name(root))


@pattern(
    Match("tf.Mul", BIASED, AMOUNT, any_order=True), Match("tf.Mul", LAYER, AMOUNT, any_order=True), provided=_fits
)
def fold_mul_into_weights(root: Op, layer: Op, amount: Value, bias: Value | None = None) -> Op:
    """Scale a layer's weights and bias, instead of its result."""
    return _taken_in("mul", root, layer, amount, bias)


_SUMS = ("tf.Add", "tf.AddV2")


@pattern(
    *(Match(_SUMS, inner, AMOUNT, any_order=True) for inner in (BIASED, LAYER)),
    *(Match("tf.Sub", inner, AMOUNT) for inner in (BIASED, LAYER)),
    Match("tf.BiasAdd", BIASED, AMOUNT, where=[is_nhwc]),
    provided=_fits,
)
def fold_add_into_bias(root: Op, layer: Op, amount: Value, bias: Value | None = None) -> Op:
    """Make one BiasAdd of the constants that are added after a layer. TensorFlow fuses that form when it runs."""
    return _taken_in("sub" if root.kind == "Sub" else "add", root, layer, amount, bias)


def _gives_only_y(norm: Op) -> bool:
    return not any(result.users for result in norm.results[1:])


_STATISTICS = [_constant(name) for name in ("scale", "offset", "mean", "variance")]
_INFERENCE = [attribute_false("is_training"), is_nhwc, _gives_only_y]


@pattern(*(Match(_NORMS, inner, *_STATISTICS, where=_INFERENCE) for inner in (BIASED, LAYER)), provided=_fits)
def fold_batch_norm(root: Op, layer: Op, offset: Value, bias: Value | None = None) -> Op:
    """Fold a FusedBatchNorm that uses stored statistics into the layer before it."""
    scale, shift, mean, variance = (_by_channel(layer, operand) for operand in root.operands[1:])
    factor = scale / np.sqrt(variance + np.float32(root.attrs.get("epsilon", 1e-4)))
    centred = (0 if bias is None else _by_channel(layer, bias)) - mean
    return _with_bias(root, _scaled(layer, factor), offset, centred * factor + shift)


@graph_pass(
    before="""
        func.func @main(%x: tensor<1x2xf32>) -> tensor<1x1xf32> {
          %w = "tf.Const"() {dtype = f32, value = dense<[[1.0], [2.0]]> : tensor<2x1xf32>} : () -> tensor<2x1xf32>
          %sum = "tf.MatMul"(%x, %w) {T = f32} : (tensor<1x2xf32>, tensor<2x1xf32>) -> tensor<1x1xf32>
          %three = "tf.Const"() {dtype = f32, value = dense<3.0> : tensor<f32>} : () -> tensor<f32>
          %y = "tf.Mul"(%sum, %three) {T = f32} : (tensor<1x1xf32>, tensor<f32>) -> tensor<1x1xf32>
          return %y : tensor<1x1xf32>
        }""",
    after="""
        func.func @main(%x: tensor<1x2xf32>) -> tensor<1x1xf32> {
          %w = "tf.Const"() {dtype = f32, value = dense<[[3.0], [6.0]]> : tensor<2x1xf32>} : () -> tensor<2x1xf32>
          %y = "tf.MatMul"(%x, %w) {T = f32} : (tensor<1x2xf32>, tensor<2x1xf32>) -> tensor<1x1xf32>
          return %y : tensor<1x1xf32>
        }""",
)
def tf_fold_batch_norms(module: Module) -> None:
    """Fold batch norms, scales and biases into the channels-last convolution or the MatMul that only they read."""
    apply_patterns(module, patterns_in(__name__), is_plain)
