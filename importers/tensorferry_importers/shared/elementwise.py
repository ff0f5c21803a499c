"""Arithmetic, comparisons and logic on single entries."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce

from tensorferry import ops as core
from tensorferry.errors import Unsupported
from tensorferry.ir import Value
from tensorferry.ir.sizes import is_static
from tensorferry.ir.types import unknown
from tensorferry.lowering.table import lowers
from tensorferry.ops import trigonometry
from tensorferry.ops.bits import reinterpreted
from tensorferry.ops.complex import parts
from tensorferry.rewrite.translator import result_type
from tensorferry_importers.shared._casts import wrapping_cast

_OPEN_SIZES_FIT = "open sizes must broadcast, whatever incompatible_shape_error says"
_ONE_TO_ONE: dict[tuple[str, ...], Callable[..., Value]] = {
    ("tf.Abs", "tfl.ABS"): core.abs_,
    ("tf.Neg", "tfl.NEG"): core.neg,
    ("tf.Ceil", "tfl.CEIL"): core.ceil,
    ("tf.Floor", "tfl.FLOOR"): core.floor,
    ("tf.Exp", "tfl.EXP"): core.exp,
    ("tf.Log", "tfl.LOG"): core.log,
    ("tf.Sqrt", "tfl.SQRT"): core.sqrt,
    ("tf.Rsqrt", "tfl.RSQRT"): core.rsqrt,
    ("tf.Square", "tfl.SQUARE"): core.square,
    ("tf.Sin", "tfl.SIN"): core.sin,
    ("tf.Cos", "tfl.COS"): core.cos,
    ("tf.Tanh", "tfl.TANH"): core.tanh,
    ("tf.Sigmoid", "tfl.LOGISTIC"): core.sigmoid,
    ("tf.Reciprocal", "tf.Inv"): core.reciprocal,
    ("tf.Erf",): core.erf,
    ("tf.Expm1",): core.expm1,
    ("tf.Log1p",): core.log1p,
    ("tf.Sign", "tfl.SIGN"): core.sign,
    ("tf.Add", "tf.AddV2", "tfl.ADD"): core.add,
    ("tf.Sub", "tfl.SUB"): core.sub,
    ("tf.Mul", "tfl.MUL"): core.mul,
    ("tf.Div", "tf.RealDiv", "tfl.DIV"): core.div,
    ("tf.FloorDiv",): core.floor_div,
    ("tf.FloorMod", "tfl.FLOOR_MOD"): core.floor_mod,
    ("tf.Mod", "tf.TruncateMod"): core.remainder,
    ("tf.Atan2", "tfl.ATAN2"): trigonometry.atan2,
    ("tf.Pow", "tfl.POW"): core.pow_,
    ("tf.Maximum", "tfl.MAXIMUM"): core.maximum,
    ("tf.Minimum", "tfl.MINIMUM"): core.minimum,
    ("tf.Greater", "tfl.GREATER"): core.greater,
    ("tf.GreaterEqual", "tfl.GREATER_EQUAL"): core.greater_equal,
    ("tf.Less", "tfl.LESS"): core.less,
    ("tf.LessEqual", "tfl.LESS_EQUAL"): core.less_equal,
    ("tf.LogicalNot", "tfl.LOGICAL_NOT"): core.logical_not,
    ("tf.LogicalAnd", "tfl.LOGICAL_AND"): core.logical_and,
    ("tf.LogicalOr", "tfl.LOGICAL_OR"): core.logical_or,
    ("tf.Invert",): core.bitwise_not,
    ("tf.BitwiseAnd",): core.bitwise_and,
    ("tf.BitwiseOr",): core.bitwise_or,
    ("tf.BitwiseXor", "tfl.BITWISE_XOR"): core.bitwise_xor,
    ("tf.SelectV2", "tfl.SELECT_V2"): core.select,
}
for _names, _op in _ONE_TO_ONE.items():
    lowers(*_names)(_op)


@lowers("tf.AddN", "tfl.ADD_N")
def add_n(*terms: Value) -> Value:
    return reduce(core.add, terms)


@lowers("tf.SquaredDifference", "tfl.SQUARED_DIFFERENCE", limits="not on complex numbers")
def squared_difference(x: Value, y: Value) -> Value:
    if x.element.kind == "complex":
        raise Unsupported("it is not supported on complex numbers")
    return core.square(core.sub(x, y))


@lowers("tf.Round", "tf.Rint", "tfl.ROUND")
def round_(x: Value) -> Value:
    return core.round_half_even(x) if x.element.is_float else x


@lowers("tfl.FLOOR_DIV")
def exact_floor_div(x: Value, y: Value) -> Value:
    """LiteRT divides floats in double precision, where float32 may round a quotient up to a whole number."""
    rounded = core.floor_div(x, y)
    if not x.element.is_float:
        return rounded
    less = core.sub(rounded, 1)
    exact = core.round_half_even(core.div(core.sub(x, core.floor_mod(x, y)), y))
    return core.select(core.equal(exact, less), less, rounded)


def _shapes_clash(x: Value, y: Value) -> bool:
    """Open sizes are taken to fit. Python's `==` asks for this test on tensors that are meant to broadcast."""
    pairs = zip((x.type.shape or ())[::-1], (y.type.shape or ())[::-1])
    return any(is_static(pair) and pair[0] != pair[1] and 1 not in pair for pair in pairs)


@lowers("tf.Equal", "tfl.EQUAL", limits=_OPEN_SIZES_FIT)
def equal(x: Value, y: Value, *, incompatible_shape_error: bool = True) -> Value:
    return core.const(False) if not incompatible_shape_error and _shapes_clash(x, y) else core.equal(x, y)


@lowers("tf.NotEqual", "tfl.NOT_EQUAL", limits=_OPEN_SIZES_FIT)
def not_equal(x: Value, y: Value, *, incompatible_shape_error: bool = True) -> Value:
    return core.const(True) if not incompatible_shape_error and _shapes_clash(x, y) else core.not_equal(x, y)


@lowers("tf.Select", "tfl.SELECT")
def select_rows(condition: Value, then: Value, otherwise: Value) -> Value:
    """A condition of rank 1 picks whole rows."""
    if condition.type.shape is not None and condition.rank == 1:
        condition = core.unsqueeze(condition, axes=tuple(range(1, then.rank)))
    return core.select(condition, then, otherwise)


def _shift_amount(y: Value) -> Value:
    return core.clamp(y, low=0, high=y.element.bits - 1)


@lowers("tf.LeftShift")
def left_shift(x: Value, y: Value) -> Value:
    return core.shift_left(x, _shift_amount(y))


@lowers("tf.RightShift", "tfl.RIGHT_SHIFT")
def right_shift(x: Value, y: Value) -> Value:
    return core.shift_right(x, _shift_amount(y))


@lowers("tf.Cast", "tfl.CAST", limits="not float8, and Truncate must be off where a float is narrowed")
def cast(x: Value, *, Truncate: bool = False) -> Value:
    to = result_type().element
    if "opaque" in (x.element.kind, to.kind) and x.element is not unknown:
        raise Unsupported("it casts to or from a type that is not supported, such as float8")
    if Truncate and x.element.kind in ("float", "complex") and to.kind in ("float", "complex") and to is not x.element:
        raise Unsupported("Truncate=True is not supported")
    if x.element.kind == "complex" and to.kind != "complex":
        x, _ = parts(x)
    return wrapping_cast(x, to)


@lowers("tf.Bitcast", "tfl.BITCAST", limits="of the float types only float32, except for constants")
def bitcast(x: Value) -> Value:
    return reinterpreted(x, result_type().element)
