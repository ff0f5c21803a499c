"""Arithmetic, comparisons and logic on single entries."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

from tensorferry import ops as core
from tensorferry.errors import Unsupported
from tensorferry.ir import Element, Value
from tensorferry.ir.types import bf16, boolean, element_named, f16, f32, f64
from tensorferry.lowering.flow import own_region
from tensorferry.lowering.table import lowers
from tensorferry.ops import trigonometry
from tensorferry.ops.bits import population_count, reinterpreted
from tensorferry.ops.complex import complex_, magnitude, parts
from tensorferry.ops.ordering import total_less
from tensorferry.rewrite.translator import result_type
from tensorferry_importers.shared._casts import wrapping_cast
from tensorferry_importers.stablehlo.attributes import case_of, require
from tensorferry_importers.stablehlo.broadcasts import elementwise
from tensorferry_importers.stablehlo.computations import Computation


def _or_on_bools(on_numbers: Callable[..., Value], on_bools: Callable[..., Value]) -> Callable[..., Value]:
    return lambda *operands: (on_bools if operands[0].element is boolean else on_numbers)(*operands)


def _dividing(divide: Callable[[Value, Value], Value], by_zero: Callable[[Value], Value], x: Value, y: Value) -> Value:
    """XLA defines an integer divided by zero, and the least integer divided by -1. The targets may crash on both."""
    if not x.element.is_integer:
        return divide(x, y)
    one = core.scalar(1, like=y)
    if y.element.kind == "int" and (y.constant is None or (y.constant == -1).any()):
        is_minus_one = core.equal(y, -1)
        x, y = _select(is_minus_one, core.neg(x), x), _select(is_minus_one, one, y)
    if y.constant is not None and y.constant.all():
        return divide(x, y)
    is_zero = core.equal(y, 0)
    return core.select(is_zero, by_zero(x), divide(x, core.select(is_zero, one, y)))


def _shift(shift: Callable[[Value, Value], Value], prefix: str | None, x: Value, y: Value) -> Value:
    """`prefix` says whether the top bit is a sign. A shift by the whole width or more leaves only that."""
    amount = core.clamp(y, low=0, high=y.element.bits - 1)
    in_range, own = core.equal(amount, y), x.element
    seen_as = own if prefix is None else element_named(f"{prefix}{own.bits}")
    if prefix == "i":
        amount = _select(in_range, amount, core.scalar(own.bits - 1, like=y))
    shifted = core.cast(shift(core.cast(x, to=seen_as), core.cast(amount, to=seen_as)), to=own)
    return shifted if prefix == "i" else _select(in_range, shifted, core.scalar(0, like=x))


def _leading_zeros(x: Value) -> Value:
    for step in range(x.element.bits.bit_length() - 1):
        x = core.bitwise_or(x, core.shift_right(x, 1 << step))
    return core.cast(population_count(core.bitwise_not(x)), to=x.element)


def _select(condition: Value, then: Value, otherwise: Value) -> Value:
    if condition.constant is not None and condition.constant.size == 1:
        return then if condition.constant.item() else otherwise
    return core.select(condition, then, otherwise)


def _sign(x: Value) -> Value:
    if x.element.kind == "complex":
        raise Unsupported("it is not supported on complex numbers")
    return core.sign(x)


_maximum, _minimum = _or_on_bools(core.maximum, core.logical_or), _or_on_bools(core.minimum, core.logical_and)
_FORMULAS: dict[str, Callable[..., Value]] = {
    "abs": lambda x: magnitude(parts(x)) if x.element.kind == "complex" else core.abs_(x),
    "add": _or_on_bools(core.add, core.logical_or),
    "and": _or_on_bools(core.bitwise_and, core.logical_and),
    "atan2": trigonometry.atan2,
    "cbrt": lambda x: core.mul(core.sign(x), core.pow_(core.abs_(x), 1 / 3)),
    "ceil": core.ceil,
    "clamp": lambda low, x, high: _minimum(_maximum(x, low), high),
    "complex": complex_,
    "cosine": core.cos,
    "count_leading_zeros": _leading_zeros,
    "divide": partial(_dividing, core.div, lambda x: core.bitwise_not(core.scalar(0, like=x))),
    "exponential": core.exp,
    "exponential_minus_one": core.expm1,
    "floor": core.floor,
    "imag": lambda z: parts(z).imag,
    "is_finite": lambda x: core.less(core.abs_(x), math.inf),
    "log": core.log,
    "log_plus_one": core.log1p,
    "logistic": core.sigmoid,
    "maximum": _maximum,
    "minimum": _minimum,
    "multiply": _or_on_bools(core.mul, core.logical_and),
    "negate": core.neg,
    "not": _or_on_bools(core.bitwise_not, core.logical_not),
    "or": _or_on_bools(core.bitwise_or, core.logical_or),
    "popcnt": lambda x: core.cast(population_count(x), to=x.element),
    "power": core.pow_,
    "real": lambda z: parts(z).real,
    "remainder": partial(_dividing, core.remainder, lambda x: x),
    "round_nearest_afz": core.round_half_away,
    "round_nearest_even": core.round_half_even,
    "rsqrt": core.rsqrt,
    "select": _select,
    "shift_left": partial(_shift, core.shift_left, None),
    "shift_right_arithmetic": partial(_shift, core.shift_right, "i"),
    "shift_right_logical": partial(_shift, core.shift_right, "ui"),
    "sign": _sign,
    "sine": core.sin,
    "sqrt": core.sqrt,
    "subtract": core.sub,
    "tan": trigonometry.tan,
    "tanh": core.tanh,
    "xor": _or_on_bools(core.bitwise_xor, core.logical_xor),
}
_IN_LITERT = {  # by their number of operands
    1: "abs cbrt cosine exponential floor log logistic negate rsqrt tanh",
    2: "add and divide maximum minimum multiply or power remainder shift_left subtract",
    3: "clamp select",
}


def _in_litert(formula: Callable[..., Value], count: int, *operands: Value) -> Value:
    require(len(operands) == count and all(isinstance(x, Value) and x.element.bits for x in operands), "definition")
    return elementwise(formula, *operands)


for _kind, _formula in _FORMULAS.items():
    lowers(f"stablehlo.{_kind}")(partial(elementwise, _formula))
for _count, _kinds in _IN_LITERT.items():
    for _kind in _kinds.split():
        lowers(f"tfl.STABLEHLO_{_kind.upper()}")(partial(_in_litert, _FORMULAS[_kind], _count))

_COMPARISONS: dict[str, Callable[[Value, Value], Value]] = {
    "EQ": core.equal, "NE": core.not_equal, "LT": core.less, "LE": core.less_equal, "GT": core.greater,
    "GE": core.greater_equal,
}  # fmt: skip


def _by_less(less: Callable[[Value, Value], Value], direction: str, x: Value, y: Value) -> Value:
    if direction in ("EQ", "NE"):
        holds = core.logical_or(less(x, y), less(y, x))
    else:
        holds = less(x, y) if direction in ("LT", "GE") else less(y, x)
    return holds if direction in ("NE", "LT", "GT") else core.logical_not(holds)


@lowers("stablehlo.compare", "tfl.STABLEHLO_COMPARE", limits="in the total order, every NaN counts as positive")
def compare(x: Value, y: Value, *, comparison_direction: str, compare_type: str = "") -> Value:
    direction = case_of(comparison_direction)
    require(direction in _COMPARISONS, "direction")
    if x.element is boolean and direction not in ("EQ", "NE"):
        return elementwise(partial(_by_less, lambda a, b: core.logical_and(core.logical_not(a), b), direction), x, y)
    if x.element.is_float and case_of(compare_type) in ("TOTALORDER", "ORDER"):
        return elementwise(partial(_by_less, total_less, direction), x, y)
    if x.element.kind == "complex" and direction in ("EQ", "NE"):
        same = core.logical_and(*map(core.equal, parts(x), parts(y)))
        return same if direction == "EQ" else core.logical_not(same)
    return elementwise(_COMPARISONS[direction], x, y)


def _saturated(x: Value, to: Element) -> Value:
    """XLA takes a float that is out of range to the nearest integer that there is, and NaN to zero."""
    least, greatest = to.bounds
    x = core.cast(x, to=f32) if x.element.bits < 32 else x
    x = core.select(core.equal(x, x), x, core.scalar(0, like=x))
    digits = 53 if x.element is f64 else 24
    spare = max(greatest.bit_length() - digits, 0)
    inside = core.cast(core.clamp(x, low=float(least), high=float(greatest >> spare << spare)), to=to)
    if not spare or to.bits == 64:  # TOSA has no room for the greatest int64, and nothing else comes near it
        return inside
    return core.select(core.greater_equal(x, float(greatest + 1)), core.scalar(greatest, to), inside)


def converted(x: Value, to: Element) -> Value:
    if x.element is to:
        return x
    if any(each.kind == "opaque" or 1 < each.bits < 8 for each in (x.element, to)) and x.constant is None:
        raise Unsupported(f"it converts {x.element!r} to {to!r}, and the targets lack one of these types")
    if x.element.kind == "complex" and to.kind != "complex":
        x = parts(x).real
    return _saturated(x, to) if x.element.is_float and to.is_integer else wrapping_cast(x, to)


@lowers("stablehlo.convert", "tfl.STABLEHLO_CONVERT", limits="not float8, and int4 only for constants")
def convert(x: Value) -> Value:
    return x if x.element is result_type().element else elementwise(converted, x, to=result_type().element)


@lowers("stablehlo.bitcast_convert", limits="of the float types only float32, except for constants")
def bitcast_convert(x: Value) -> Value:
    return reinterpreted(x, result_type().element)


_FLOAT_FORMATS = {f16: (5, 10), bf16: (8, 7), f32: (8, 23), f64: (11, 52)}


@lowers("stablehlo.reduce_precision", "tf.XlaReducePrecision", limits="only to the mantissa of a narrower float")
def reduce_precision(x: Value, *, exponent_bits: int, mantissa_bits: int) -> Value:
    require(x.element in _FLOAT_FORMATS, "type")
    own_exponent, own_mantissa = _FLOAT_FORMATS[x.element]
    if exponent_bits >= own_exponent and mantissa_bits >= own_mantissa:
        return x
    for element, (exponent, mantissa) in _FLOAT_FORMATS.items():
        if (exponent, mantissa) == (exponent_bits, mantissa_bits):
            rounded = core.cast(core.cast(x, to=element), to=x.element)
            is_denormal = core.less(core.abs_(x), 2.0 ** (2 - (1 << exponent - 1)) * (1 - 2.0 ** -(mantissa + 2)))
            return core.select(is_denormal, core.mul(x, 0), rounded)
    raise Unsupported(f"no float type has {exponent_bits} bits of exponent and {mantissa_bits} of mantissa")


@lowers("stablehlo.map")
def map_(*operands: Value) -> Value:
    gives = [result_type().element]
    return Computation(own_region(), [x.element for x in operands], gives).on_whole(*operands)[0]


@lowers("stablehlo.batch_norm_inference")
def batch_norm_inference(
    x: Value, scale: Value, offset: Value, mean: Value, variance: Value, *, epsilon: float, feature_index: int
) -> Value:
    factor = core.mul(scale, core.rsqrt(core.add(variance, epsilon)))
    axes = tuple(range(1, x.rank - feature_index))
    shift = core.unsqueeze(core.sub(offset, core.mul(mean, factor)), axes=axes)
    return core.add(core.mul(x, core.unsqueeze(factor, axes=axes)), shift)
