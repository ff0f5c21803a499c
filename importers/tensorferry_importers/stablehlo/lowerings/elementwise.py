"""Arithmetic, comparisons and logic on single entries."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

from tensorferry import ops as core
from tensorferry.errors import Unsupported
from tensorferry.ir import Value
from tensorferry.ir.types import boolean, element_named
from tensorferry.lowering.flow import own_region
from tensorferry.lowering.table import lowers
from tensorferry.ops import trigonometry
from tensorferry.ops.bits import population_count
from tensorferry.ops.complex import complex_, magnitude, parts
from tensorferry.ops.ordering import total_less
from tensorferry.rewrite.translator import result_type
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
    """`prefix` is "i" to shift `x` as signed, and "ui" as unsigned. A shift out of range leaves only the sign, or 0."""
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
