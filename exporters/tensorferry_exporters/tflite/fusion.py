"""Patterns on `tfl.*` ops that make one builtin op of several."""

from __future__ import annotations

from tensorferry.ir import Module, Op, Value
from tensorferry.ir.types import boolean, i32, i64
from tensorferry.lowering.walk import ACTIVATION
from tensorferry.passes.common_subexpressions import merge_equal_ops
from tensorferry.rewrite.builders import cloned
from tensorferry.rewrite.constraints import has_one_use, is_float32
from tensorferry.rewrite.driver import apply_patterns
from tensorferry.rewrite.passes import graph_pass
from tensorferry.rewrite.patterns import Capture, Match, pattern, patterns_in
from tensorferry_exporters.tflite.pruning import is_removable
from tensorferry_exporters.tflite.rules.ranks import MOST_AXES
from tensorferry_exporters.tflite.table import operator

X, Y = Capture("x"), Capture("y")
_ACTIVATIONS = ("tfl.RELU", "tfl.RELU6", "tfl.RELU_N1_TO_1")
_WITH_ACTIVATION = (
    "tfl.ADD", "tfl.SUB", "tfl.MUL", "tfl.DIV", "tfl.CONV_2D", "tfl.DEPTHWISE_CONV_2D", "tfl.CONV_3D",
    "tfl.TRANSPOSE_CONV", "tfl.FULLY_CONNECTED", "tfl.AVERAGE_POOL_2D", "tfl.MAX_POOL_2D",
)  # fmt: skip
_MEASURING = (
    "tfl.SHAPE", "tfl.STRIDED_SLICE", "tfl.RESHAPE", "tfl.CONCATENATION", "tfl.CAST", "tfl.ADD", "tfl.MUL",
    "tfl.FLOOR_DIV",
)  # fmt: skip


def _has_no_activation(op: Op) -> bool:
    return bool(op.attrs.get(ACTIVATION, "NONE") == "NONE")


_SOLE = (has_one_use, _has_no_activation, is_float32)
_LAYER = Match(_WITH_ACTIVATION, where=_SOLE, name="layer")


@pattern(Match(_ACTIVATIONS, _LAYER))
def fuse_activation(root: Op, layer: Op) -> Op:
    """Let a layer apply the ReLU that follows it."""
    return cloned(layer, **{ACTIVATION: root.kind})


@pattern(Match(_ACTIVATIONS, Match("tfl.RESHAPE", _LAYER, Y, where=[has_one_use], name="view")))
def activate_before_reshape(root: Op, layer: Op, view: Op) -> Op:
    """Bring a ReLU next to its layer, past the reshape that ends a 1-D convolution or a tensordot."""
    return cloned(view, cloned(layer, **{ACTIVATION: root.kind}).result, view.operands[1])


@pattern(Match("tfl.LOGICAL_NOT", Match("tfl.EQUAL", X, Y, where=[has_one_use])))
def not_equal(root: Op, x: Value, y: Value) -> Op:
    """not (x == y)"""
    return operator("NOT_EQUAL", [x, y], [root.result.type.with_element(boolean)])


def _is_used_twice(op: Op) -> bool:
    return op.result.use_count == 2


_DIFFERENCE = Match("tfl.SUB", X, Y, where=[_has_no_activation, is_float32, _is_used_twice], name="difference")


@pattern(Match("tfl.MUL", _DIFFERENCE, _DIFFERENCE, where=[_has_no_activation]))
def squared_difference(root: Op, x: Value, y: Value) -> Op:
    """(x - y) * (x - y)"""
    return operator("SQUARED_DIFFERENCE", [x, y], [root.result.type])


def _swaps_last_axes(op: Op) -> bool:
    order = op.operands[1].constant
    return order is not None and order.tolist() == [*range(len(order) - 2), len(order) - 1, len(order) - 2]


@pattern(Match("tfl.BATCH_MATMUL", X, Match("tfl.TRANSPOSE", Y, Capture("order"), where=[_swaps_last_axes])))
def transposed_factor(root: Op, x: Value, y: Value) -> Op:
    """Let a matrix product transpose its second factor itself."""
    return cloned(root, x, y, adj_y=not root.attrs["adj_y"])


@pattern(Match("tfl.RESHAPE", Match("tfl.RESHAPE", X, Capture("earlier")), Y))
def reshape_once(root: Op, x: Value, y: Value) -> Value:
    """Two reshapes in a row are one, or none."""
    return x if x.type.shape is not None and x.type == root.result.type else cloned(root, x, y).result


_ROWS = Match("tfl.RESHAPE", X, Capture("rows"))
_ON_ROWS = Match("tfl.FULLY_CONNECTED", _ROWS, Capture("weights"), Capture("bias"), where=[has_one_use], name="layer")


def _has_those_rows(root: Op, x: Value, weights: Value) -> bool:
    return 2 <= len(x.type.shape or ()) <= MOST_AXES and x.shape[-1] == weights.shape[-1] and is_float32(x)


@pattern(Match("tfl.RESHAPE", _ON_ROWS, Y), provided=_has_those_rows)
def keep_leading_axes(root: Op, layer: Op, x: Value, y: Value) -> Value:
    """A fully connected layer needs no reshapes around it to work on the last axis."""
    result = cloned(layer, x, *layer.operands[1:], keep_num_dims=x.rank > 2).result
    result.type = x.type.with_shape((*x.shape[:-1], layer.result.shape[-1]))
    return result if result.type == root.result.type else cloned(root, result, y).result


def _is_size_arithmetic(op: Op) -> bool:
    return op.name in _MEASURING and op.result.element in (i32, i64)


@graph_pass(
    before="""
        func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
          %s = "tfl.ADD"(%x, %x) {fused_activation_function = "NONE"} : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
          %y = "tfl.RELU"(%s) : (tensor<2xf32>) -> tensor<2xf32>
          return %y : tensor<2xf32>
        }""",
    after="""
        func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
          %y = "tfl.ADD"(%x, %x) {fused_activation_function = "RELU"} : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
          return %y : tensor<2xf32>
        }""",
)
def fuse_tflite(module: Module) -> None:
    """Fuse activations into float layers, and make one builtin op of several where LiteRT has one."""
    apply_patterns(module, [*patterns_in(__name__), *patterns_in(f"{__package__}.sizes")], is_removable)
    if next(module.walk("tfl.SHAPE"), None):  # each op that needs an open size has measured it anew
        for function in module.functions.values():
            merge_equal_ops(function.body, _is_size_arithmetic)
