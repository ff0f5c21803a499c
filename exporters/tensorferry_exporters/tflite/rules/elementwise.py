"""Arithmetic and activations."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from tensorferry import ops as core
from tensorferry.ir import Element, Op, Value
from tensorferry.ir.types import f32
from tensorferry.ops.series import polynomial
from tensorferry.ops.special import erfc
from tensorferry.rewrite.translator import source_op
from tensorferry_exporters.shared.expansions import on_floats, on_integers, reciprocal_by_division, same_op
from tensorferry_exporters.tflite.kernels import held
from tensorferry_exporters.tflite.table import cast, emits, has_kernel, node

_PRIMITIVES = {
    "abs": "ABS", "neg": "NEG", "ceil": "CEIL", "floor": "FLOOR", "exp": "EXP", "log": "LOG", "sqrt": "SQRT",
    "rsqrt": "RSQRT", "sin": "SIN", "cos": "COS", "tanh": "TANH", "sigmoid": "LOGISTIC", "logical_not": "LOGICAL_NOT",
    "add": "ADD", "sub": "SUB", "mul": "MUL", "div": "DIV", "pow": "POW", "maximum": "MAXIMUM", "minimum": "MINIMUM",
    "logical_and": "LOGICAL_AND", "logical_or": "LOGICAL_OR", "logical_xor": "NOT_EQUAL", "bitwise_xor": "BITWISE_XOR",
    "shift_right": "RIGHT_SHIFT", "equal": "EQUAL", "greater": "GREATER", "greater_equal": "GREATER_EQUAL",
}  # fmt: skip
_COMPOSITES = {"round_half_even": "ROUND", "elu": "ELU", "hard_swish": "HARD_SWISH", "floor_mod": "FLOOR_MOD"}
_RELUS: dict[tuple[float, float], str] = {(0, math.inf): "RELU", (0, 6): "RELU6", (-1, 1): "RELU_N1_TO_1"}
_ERF_SERIES = [2 / math.sqrt(math.pi) * (-1) ** n / (math.factorial(n) * (2 * n + 1)) for n in range(7)]

for _name, _kind in _PRIMITIVES.items():
    emits(f"core.{_name}")(partial(node, _kind))
for _name, _kind in _COMPOSITES.items():
    emits(f"core.{_name}", where=[has_kernel(_kind)])(partial(node, _kind))
# On floats the kernel divides in double precision, where 1 / 0.1 is just below 10.
emits(core.floor_div, where=[on_integers, has_kernel("FLOOR_DIV")])(partial(node, "FLOOR_DIV"))


def _has_exponent(number: float) -> Callable[[Op], bool]:
    return lambda op: (y := op.operands[1].constant) is not None and y.shape == () and y == number


@emits(core.pow_, where=[_has_exponent(2)], expands=True)
def squared(x: Value, exponent: Value) -> Value:
    """Delegates and NPUs have products, and few have powers."""
    return core.square(x)


emits(core.reciprocal, expands=True)(reciprocal_by_division)


@emits(core.erf, expands=True)
def erf(x: Value) -> Value:
    """Near zero its series keeps the digits that 1 - erfc(x) would lose."""
    wide = core.cast(x, to=f32) if x.element.bits < 32 else x
    near = core.mul(wide, polynomial(core.square(wide), _ERF_SERIES))
    return core.cast(core.select(core.less(core.abs_(wide), 0.6), near, core.sub(1, erfc(wide))), to=x.element)


@emits(core.remainder, where=[on_floats, has_kernel("FLOOR_MOD")], expands=True)
def float_remainder(x: Value, y: Value) -> Value:
    """On positive numbers FLOOR_MOD is C's exact `fmod`."""
    size = core.floor_mod(core.abs_(x), core.abs_(y))
    return core.select(core.less(x, 0), core.neg(size), size)


@emits(core.select)
def select(condition: Value, then: Value, otherwise: Value) -> Value:
    return node("SELECT_V2", condition, then, otherwise)


@emits(core.cast)
def convert(x: Value, *, to: Element) -> Value:
    return cast(x, held(to))


@emits(core.clamp, where=[has_kernel("RELU"), lambda op: (op.attrs["low"], op.attrs["high"]) in _RELUS])
def relu(x: Value, *, low: float, high: float) -> Value:
    return node(_RELUS[low, high], x)


@emits(core.leaky_relu, where=[has_kernel("LEAKY_RELU")])
def leaky_relu(x: Value, *, alpha: float) -> Value:
    return node("LEAKY_RELU", x, alpha=float(np.float32(alpha)))


def _keeps_its_shape(op: Op) -> bool:
    return op.result.type == op.operands[0].type and op.result.rank <= 4


@emits(core.prelu, where=[has_kernel("PRELU"), _keeps_its_shape])
def prelu(x: Value, alpha: Value) -> Value:
    return node("PRELU", x, alpha)


@emits(core.gelu, where=[has_kernel("GELU")])
def gelu(x: Value, *, approximate: bool) -> Value:
    return node("GELU", x, approximate=approximate)


@emits(core.selu, expands=True)
def selu(x: Value) -> Value:
    below = core.mul(core.elu(core.minimum(x, 0)), 1.6732632423543772)
    return core.mul(core.add(core.relu(x), below), 1.0507009873554805)


@emits(core.softmax, core.log_softmax, where=[has_kernel("SOFTMAX")], expands=True)
def softmax_on_last_axis(x: Value, *, axis: int) -> Value:
    if axis < x.rank - 1:
        return core.move_axis(same_op(core.move_axis(x, axis, -1), axis=x.rank - 1), -1, axis)
    return core.reshape(same_op(core.merged(x, 0, axis), axis=1), x.shape) if x.rank > 4 else NotImplemented


@emits(core.softmax, core.log_softmax, where=[has_kernel("SOFTMAX")])
def softmax(x: Value) -> Value:
    return node("SOFTMAX", x, beta=1.0) if source_op().name == core.softmax.name else node("LOG_SOFTMAX", x)
