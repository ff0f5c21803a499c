"""Ops on single entries. They work in any layout."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from tensorferry import ops as core
from tensorferry.ir import Element, Op, Value
from tensorferry.ir.types import boolean, f64, string
from tensorferry.rewrite.translator import result_type
from tensorferry_exporters.onnx.layout import View, elementwise
from tensorferry_exporters.onnx.nodes import constant, node, wrapped
from tensorferry_exporters.onnx.table import legalizes, on_narrow_floats, opset, require_opset
from tensorferry_exporters.shared.expansions import on_floats, on_integers, reciprocal_by_division


def maps(name: str, kind: str, *where: Callable[[Op], object], **attrs: Any) -> None:
    legalizes(f"core.{name}", where=where)(partial(elementwise, partial(node, kind, **attrs)))


for _kind in ("Abs", "Neg", "Ceil", "Floor", "Exp", "Log", "Sqrt", "Sin", "Cos", "Tanh", "Sigmoid", "Erf"):
    maps(_kind.lower(), _kind)
for _kind in ("Add", "Sub", "Mul", "Div", "Pow"):
    maps(_kind.lower(), _kind)
for _kind in ("Not", "And", "Or", "Xor"):
    maps(f"logical_{_kind.lower()}", _kind)
for _kind in ("Elu", "Selu", "Softplus", "Tan", "Asin", "Acos", "Atan", "Sinh", "Cosh", "Asinh", "Acosh", "Atanh"):
    maps(_kind.lower(), _kind, on_narrow_floats)
maps("maximum", "Max")
maps("minimum", "Min")
maps("select", "Where")
maps("greater", "Greater", gives=boolean)
maps("greater_equal", "GreaterOrEqual", gives=boolean)
maps("is_nan", "IsNaN", on_floats, gives=boolean)
maps("reciprocal", "Reciprocal", on_floats)
maps("round_half_even", "Round", on_floats)
maps("sign", "Sign")
maps("remainder", "Mod", on_floats, fmod=1)  # ONNX Runtime would take integers through float64
maps("floor_mod", "Mod", on_integers)
maps("hard_sigmoid", "HardSigmoid", on_narrow_floats, alpha=1 / 6, beta=0.5)
maps("hard_swish", "HardSwish", on_narrow_floats)


def _has_lone_zero(op: Op) -> bool:
    """ONNX Runtime drops an Add of a single zero, although -0.0 + 0.0 is 0.0. It leaves a Sum alone."""
    return any(x.constant is not None and x.constant.size == 1 and not x.constant.any() for x in op.operands)


def _is_normalized(op: Op) -> bool:
    """ONNX Runtime fuses an Add and a layer norm into a kernel that is five times slower. It leaves a Sum alone."""
    return any(user.name == core.layer_norm.name for user in op.result.users)


maps("add", "Sum", on_floats, _has_lone_zero)
maps("add", "Sum", on_floats, _is_normalized)


@legalizes(core.equal)
def equal(x: View, y: View) -> View | Value:
    if x.element is string:
        require_opset(19)
    return elementwise(partial(node, "Equal", gives=boolean), x, y)


@legalizes(core.cast)
def cast_(x: View, *, to: Element) -> View:
    return x.holding(wrapped(x.value, to))


@legalizes(core.cos, where=[lambda op: op.result.element is f64], expands=True)
def cos_by_sine(x: Value) -> Value:
    """ONNX Runtime 1.18 has only the sine in float64."""
    return core.sub(1, core.mul(core.square(core.sin(core.mul(x, 0.5))), 2))


@legalizes(core.rsqrt)
def rsqrt(x: View) -> View:
    return x.holding(node("Reciprocal", node("Sqrt", x.value)))


legalizes(core.reciprocal, expands=True)(reciprocal_by_division)


@legalizes(core.floor_div, where=[lambda op: op.result.partial is not None], expands=True)
def quotient_of_sizes(x: Value, y: Value) -> Value:
    """Sizes are far from the ends of their type, so this cannot overflow."""
    return core.div(core.sub(x, core.floor_mod(x, y)), y)


@legalizes(core.pow_, where=[on_integers], expands=True)
def integer_power(x: Value, exponent: Value) -> Value:
    """Square and multiply. ONNX Runtime's Pow goes through float64, which loses bits and does not wrap around."""

    def unfinished(result: Value, base: Value, rest: Value) -> Value:
        return core.reduce_any(core.greater(rest, 0), axes=tuple(range(rest.rank)))

    def step(result: Value, base: Value, rest: Value) -> list[Value]:
        is_odd = core.cast(core.floor_mod(rest, 2), to=boolean)
        return [core.select(is_odd, core.mul(result, base), result), core.square(base), core.div(rest, 2)]

    if exponent.constant is not None and not exponent.rank and exponent.constant == 2:
        return core.square(x)
    ones = core.add(core.mul(core.add(x, exponent), 0), 1)
    return core.while_loop([ones, x, exponent], unfinished, step)[0]


@legalizes(core.clamp)
def clamp(x: View, *, low: float, high: float) -> View:
    if x.element.is_float and (low, high) == (0, math.inf):
        return x.holding(node("Relu", x.value))
    if x.element.is_integer:
        low, high = max(low, x.element.bounds[0]), min(high, x.element.bounds[1])
    # Both bounds are written, since Clip takes a missing one for the greatest finite number, not for infinity.
    return x.holding(node("Clip", x.value, constant(low, x.element), constant(high, x.element)))


@legalizes(core.leaky_relu, where=[on_narrow_floats])
def leaky_relu(x: View, *, alpha: float) -> View:
    return x.holding(node("LeakyRelu", x.value, alpha=float(alpha)))


@legalizes(core.prelu, where=[on_narrow_floats])
def prelu(x: View, alpha: View) -> Any:
    """Only the slope may be broadcast."""
    if x.known_shape is None or x.shape != result_type().shape or alpha.value.constant is None:
        return NotImplemented
    return elementwise(partial(node, "PRelu"), x, alpha)


@legalizes(core.gelu, where=[on_narrow_floats, lambda op: opset() >= 20])
def gelu(x: View, *, approximate: bool) -> View:
    return x.holding(node("Gelu", x.value, approximate="tanh" if approximate else "none"))
