"""Primitive ops on single entries. Operands broadcast by NumPy's rules, and integers wrap around."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tensorferry.errors import Invalid, Unsupported
from tensorferry.ir import Array, Element, Shape, TensorType, Value
from tensorferry.ir.sizes import broadcast_shapes, larger, smaller
from tensorferry.ir.types import boolean, i32, i64
from tensorferry.ops.definition import CoreOp, core_op
from tensorferry.ops.operands import common_element, scalar


def broadcast_shape(*operands: Value) -> Shape | None:
    result: Shape = ()
    for operand in operands:
        shape = operand.type.shape
        if shape is None:
            return None
        result = broadcast_shapes(shape, result)
    return result


def _same_type(x: Value) -> TensorType:
    return x.type


def _arithmetic_type(x: Value, y: Value) -> TensorType:
    return x.type if x.type == y.type else TensorType(common_element((x, y)), broadcast_shape(x, y))


def _comparison_type(x: Value, y: Value) -> TensorType:
    return _arithmetic_type(x, y).with_element(boolean)


def _ordering_type(x: Value, y: Value) -> TensorType:
    if x.element.kind == "complex":  # NumPy would order them, and so a formula for real numbers would fold wrongly
        raise Unsupported("it is not supported on complex numbers")
    return _comparison_type(x, y)


class Binary(CoreOp[[Value | float, Value | float], Value]):
    """An op on two operands of one element type. Either may be a Python number."""

    __slots__ = ()

    def __call__(self, x: Value | float, y: Value | float) -> Value:
        if not isinstance(y, Value):
            assert isinstance(x, Value)
            y = scalar(y, like=x)
        elif not isinstance(x, Value):
            x = scalar(x, like=y)
        result: Value = self.create((x, y), {})
        return result


def binary_composite(decomposition: Callable[[Value, Value], Value]) -> Binary:
    op = Binary(decomposition)
    op.infer, op.decompose = _arithmetic_type, decomposition
    return op


def _unary(name: str, evaluate: Callable[[Array], Any]) -> CoreOp[[Value], Value]:
    op: CoreOp[[Value], Value] = CoreOp(_same_type, name)
    op.infer, op.evaluate = _same_type, evaluate
    return op


def _binary(
    name: str,
    evaluate: Callable[..., Any],
    rule: Callable[..., TensorType] = _arithmetic_type,
    on_sizes: np.ufunc | None = None,
) -> Binary:
    op = Binary(rule, name)
    op.infer, op.evaluate, op.on_sizes = rule, evaluate, on_sizes
    return op


def _divide(x: Array, y: Array) -> Any:
    return (x - np.fmod(x, y)) // y if x.dtype.kind in "iu" else x / y


def _power(x: Array, y: Array) -> Any:
    if x.dtype.kind == "i" and (y < 0).any():
        raise Invalid("an integer is raised to a negative power")
    return np.power(x, y)


abs_ = _unary("abs", np.abs)
neg = _unary("neg", np.negative)
ceil = _unary("ceil", np.ceil)
floor = _unary("floor", np.floor)
exp = _unary("exp", np.exp)
log = _unary("log", np.log)
sqrt = _unary("sqrt", np.sqrt)
rsqrt = _unary("rsqrt", lambda x: 1 / np.sqrt(x))
reciprocal = _unary("reciprocal", lambda x: _divide(np.ones_like(x), x))
sin = _unary("sin", np.sin)
cos = _unary("cos", np.cos)
tanh = _unary("tanh", np.tanh)
sigmoid = _unary("sigmoid", lambda x: 1 / (1 + np.exp(-x.astype(np.float64))))
erf = _unary("erf", lambda x: np.vectorize(math.erf, [np.float64])(x.astype(np.float64)))
logical_not = _unary("logical_not", np.logical_not)
bitwise_not = _unary("bitwise_not", np.invert)

add = _binary("add", np.add, on_sizes=np.add)
sub = _binary("sub", np.subtract, on_sizes=np.subtract)
mul = _binary("mul", np.multiply, on_sizes=np.multiply)
div = _binary("div", _divide)  # integers round toward zero
pow_ = _binary("pow", _power)  # as in C: a negative base with a whole exponent is fine, and 0 ** 0 is 1
maximum = _binary("maximum", np.maximum, on_sizes=np.frompyfunc(larger, 2, 1))  # NaN wins
minimum = _binary("minimum", np.minimum, on_sizes=np.frompyfunc(smaller, 2, 1))
logical_and = _binary("logical_and", np.logical_and)
logical_or = _binary("logical_or", np.logical_or)
logical_xor = _binary("logical_xor", np.logical_xor)
bitwise_and = _binary("bitwise_and", np.bitwise_and)
bitwise_or = _binary("bitwise_or", np.bitwise_or)
bitwise_xor = _binary("bitwise_xor", np.bitwise_xor)
shift_left = _binary("shift_left", np.left_shift)  # by at least 0 and less than the width
shift_right = _binary("shift_right", np.right_shift)  # a signed type keeps its sign
equal = _binary("equal", np.equal, _comparison_type)
greater = _binary("greater", np.greater, _ordering_type)
greater_equal = _binary("greater_equal", np.greater_equal, _ordering_type)


@minimum.shortcut
def _pinned(x: Value, y: Value) -> Value | None:
    """min(n, max(n, i)) is n. This is how tf.math.bincount asks for a fixed number of bins."""
    for limit, other in (x, y), (y, x):
        if other.type.shape == () == limit.type.shape and (raised := other.defined_by(maximum.name)):
            floors = [each.constant for each in raised.operands if each.constant is not None]
            if floors and limit.element.is_integer and limit.constant is not None and floors[0] >= limit.constant:
                return limit
    return None


def less(x: Value | float, y: Value | float) -> Value:
    return greater(y, x)


def less_equal(x: Value | float, y: Value | float) -> Value:
    return greater_equal(y, x)


def not_equal(x: Value | float, y: Value | float) -> Value:
    return logical_not(equal(x, y))


@core_op
def select(condition: Value, then: Value, otherwise: Value) -> TensorType:
    """Take each entry from one of two tensors. The other one has no effect on it, even if it is NaN."""
    if condition.element is not boolean:
        raise Invalid(f"its condition must be bool, not {condition.element!r}")
    return TensorType(common_element((then, otherwise)), broadcast_shape(condition, then, otherwise))


select.evaluate = select.on_sizes = np.where


@core_op
def clamp(x: Value, *, low: float = -math.inf, high: float = math.inf) -> TensorType:
    """Limit `x` to a range. NaN stays NaN. An infinite bound is no bound, also for integers."""
    return x.type


@clamp.shortcut
def _unbounded(x: Value, *, low: float, high: float) -> Value | None:
    least, greatest = x.element.bounds if x.element.is_integer else (-math.inf, math.inf)
    return x if low <= least and high >= greatest else None


@clamp.evaluation
def _clamp(x: Array, *, low: float, high: float) -> Any:
    if x.dtype.kind in "iu":
        low, high = max(low, np.iinfo(x.dtype).min), min(high, np.iinfo(x.dtype).max)
    return np.minimum(np.maximum(x, x.dtype.type(low)), x.dtype.type(high))


@clamp.decomposition
def _clamp_by_extremes(x: Value, *, low: float, high: float) -> Value:
    least, greatest = x.element.bounds if x.element.is_integer else (-math.inf, math.inf)
    x = maximum(x, low) if low > least else x
    return minimum(x, high) if high < greatest else x


@core_op
def cast(x: Value, *, to: Element) -> TensorType:
    """Change the element type as C does: a float loses its fraction, an integer wraps, and all but zero is true."""
    return x.type.with_element(to)


@cast.shortcut
def _no_cast(x: Value, *, to: Element) -> Value | None:
    if x.element is i32 and to is i64 and x.partial is not None and (earlier := x.defined_by(cast.name)):
        (original,) = earlier.operands
        if original.partial is not None and np.array_equal(original.partial, x.partial):  # sizes fit in 32 bits
            return cast(original, to=to)
    return x if x.element is to else None


@cast.evaluation
def _cast(x: Array, *, to: Element) -> Array:
    return (x.real if x.dtype.kind == "c" and to.kind != "complex" else x).astype(to.dtype, copy=False)


@cast.size_evaluation
def _cast_sizes(x: Array, *, to: Element) -> Array:
    return x
