"""Arithmetic, activations and reductions."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

from tensorferry import ops as core
from tensorferry.ir import Element, Value
from tensorferry.ir.types import i32
from tensorferry.rewrite.builders import scalar_constant, tf_op
from tensorferry.rewrite.translator import result_type, source_op
from tensorferry_exporters.shared.expansions import on_floats
from tensorferry_exporters.tensorflow.table import cast, emits, held, node, numbers

_SAME = {
    "abs": "Abs", "neg": "Neg", "ceil": "Ceil", "floor": "Floor", "exp": "Exp", "log": "Log", "sqrt": "Sqrt",
    "rsqrt": "Rsqrt", "reciprocal": "Reciprocal", "sin": "Sin", "cos": "Cos", "tanh": "Tanh", "sigmoid": "Sigmoid",
    "erf": "Erf", "erfc": "Erfc", "atan2": "Atan2", "round_half_even": "Rint", "elu": "Elu", "selu": "Selu",
    "softplus": "Softplus", "logical_not": "LogicalNot", "bitwise_not": "Invert", "add": "AddV2", "sub": "Sub",
    "mul": "Mul", "div": "Div", "pow": "Pow", "maximum": "Maximum", "minimum": "Minimum", "logical_and": "LogicalAnd",
    "logical_or": "LogicalOr", "logical_xor": "NotEqual", "bitwise_and": "BitwiseAnd", "bitwise_or": "BitwiseOr",
    "bitwise_xor": "BitwiseXor", "shift_left": "LeftShift", "shift_right": "RightShift", "equal": "Equal",
    "greater": "Greater", "greater_equal": "GreaterEqual", "select": "SelectV2", "floor_div": "FloorDiv",
    "floor_mod": "FloorMod",
}  # fmt: skip
_REDUCTIONS = {"reduce_sum": "Sum", "reduce_product": "Prod", "reduce_max": "Max", "reduce_min": "Min"}
_REDUCTIONS |= {"reduce_any": "Any", "reduce_all": "All"}


def _reduction(kind: str) -> Callable[..., Value]:
    def reduce(x: Value, *, axes: tuple[int, ...], keep: bool) -> Value:
        return node(kind, x, numbers(axes), keep_dims=keep)

    return reduce


for _name, _kind in _SAME.items():
    emits(f"core.{_name}")(partial(node, _kind))
for _name, _kind in _REDUCTIONS.items():
    emits(f"core.{_name}")(_reduction(_kind))
emits(core.mean, where=[on_floats])(_reduction("Mean"))


@emits(core.abs_, core.neg, where=[lambda op: op.result.element.kind == "uint"], expands=True)
def unsigned_sign(x: Value) -> Value:
    return x if source_op().name == core.abs_.name else core.sub(0, x)


@emits(core.remainder, where=[lambda op: op.result.element.bits >= 32 and op.result.element.kind != "uint"])
def remainder(x: Value, y: Value) -> Value:
    return node("Mod", x, y)


@emits(core.cast)
def convert(x: Value, *, to: Element) -> Value:
    return cast(x, to)


@emits("core.bitcast")
def bitcast(x: Value) -> Value:
    return node("Bitcast", x, type=held(result_type().element))


@emits(core.clamp, where=[on_floats, lambda op: op.attrs["low"] == 0 and op.attrs["high"] in (6, math.inf)])
def relu(x: Value, *, high: float) -> Value:
    return node("Relu6" if high == 6 else "Relu", x)


@emits(core.leaky_relu)
def leaky_relu(x: Value, *, alpha: float) -> Value:
    return node("LeakyRelu", x, alpha=float(alpha))


@emits(core.softmax, core.log_softmax, where=[lambda op: op.attrs["axis"] == op.result.rank - 1 < 5])
def softmax(x: Value) -> Value:
    """oneDNN's kernel takes at most five axes."""
    return node("Softmax" if source_op().name == core.softmax.name else "LogSoftmax", x)


@emits(core.argmax)
def argmax(x: Value, *, axis: int, smallest: bool, element: Element) -> Value:
    return cast(node("ArgMin" if smallest else "ArgMax", x, scalar_constant(axis), output_type=i32), element)


@emits(core.top_k)
def top_k(x: Value, count: Value) -> list[Value]:
    return tf_op("TopKV2", x, node("Reshape", cast(count, i32), numbers(()))).results


@emits(core.cumsum)
def cumsum(x: Value, *, axis: int) -> Value:
    return node("Cumsum", x, scalar_constant(axis))
