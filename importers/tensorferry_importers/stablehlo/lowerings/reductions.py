"""Reducing whole axes, by any function."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from tensorferry import ops as core
from tensorferry.ir import Element, Value
from tensorferry.ir.types import i32
from tensorferry.lowering.flow import Body, own_region
from tensorferry.lowering.table import lowers
from tensorferry.ops.reductions import Reduction, pairwise
from tensorferry.rewrite.constraints import splat_of
from tensorferry_importers.stablehlo.attributes import Axes, other_axes, require
from tensorferry_importers.stablehlo.broadcasts import compact, unstretched
from tensorferry_importers.stablehlo.computations import Computation

_REDUCTIONS: dict[str | None, Reduction] = {
    "add": core.reduce_sum, "mul": core.reduce_product, "maximum": core.reduce_max, "minimum": core.reduce_min,
    "logical_or": core.reduce_any, "logical_and": core.reduce_all,
}  # fmt: skip


def _neutral(operator: str, element: Element) -> float:
    """The number that leaves the operator's other operand as it is."""
    least, greatest = (-math.inf, math.inf) if element.is_float else element.bounds
    return {"add": 0, "mul": 1, "maximum": least, "minimum": greatest, "logical_or": 0, "logical_and": 1}[operator]


def is_neutral(initial: Value, operator: str | None) -> bool:
    return operator is not None and splat_of(initial) == _neutral(operator, initial.element)


def halves(operands: Sequence[Value]) -> tuple[Sequence[Value], list[Value]]:
    """The tensors of an op that reduces several side by side, and their initial values."""
    count = len(operands) // 2
    require(count and len(operands) == 2 * count and len({x.rank for x in operands[:count]}) == 1, "initial values")
    return operands[:count], [core.reshape(initial, ()) for initial in operands[count:]]


def reduced(operands: Sequence[Value], dimensions: Axes, body: Body) -> list[Value]:
    tensors, initials = halves(operands)
    kept, axes = other_axes(tensors[0].rank, dimensions), tuple(sorted(dimensions))
    combine = Computation.combining(body, tensors)
    if reduction := _REDUCTIONS.get(combine.operator):
        result = reduction(tensors[0], axes=axes)
        return [result] if is_neutral(initials[0], combine.operator) else combine(initials[0], result)
    if len(axes) == 1 and (found := _extreme_and_position(tensors, initials, axes[0], combine)):
        return found
    lines = [core.merged(core.transpose(x, order=(*axes, *kept)), 0, len(axes)) for x in tensors]
    zeros = (0,) * len(kept)
    lines = [core.pad(x, (1, *zeros), (0, *zeros), initial) for x, initial in zip(lines, initials)]
    return [core.reshape(x, lines[0].shape[1:]) for x in pairwise(lines, combine.on_whole)]


def _counts_along(positions: Value, axis: int) -> bool:
    """Whether each entry is its own position on this axis."""
    line = unstretched(positions)
    if any(size != (positions.shape[axis] if at == axis else 1) for at, size in enumerate(line.shape)):
        return False
    if line.constant is not None:
        return np.array_equal(line.constant.reshape(-1), np.arange(line.constant.size))
    while op := line.defined_by(core.unsqueeze.name, core.reshape.name, core.cast.name):
        if line.element.bits < 32 or not line.element.is_integer:
            return False
        line = op.operands[0]
    return line.defined_by(core.iota.name) is not None


def _picks_extreme(combine: Computation, x: Value, sign: int) -> bool:
    """Whether it keeps the greater (or smaller) number with its position. NaN wins, and of two equal ones the first."""
    numbers = [0, 1, math.nan] if x.element.is_float else [0, 1]
    a, i, b, j = (each.reshape(-1) for each in np.meshgrid(numbers, [0, 1], numbers, [0, 1]))
    matters = (i != j) & ~(np.isnan(a) & np.isnan(b) & (i > j))  # a reduction meets the earlier one first
    a, i, b, j = (each[matters] for each in (a, i, b, j))
    first = np.isnan(a) | (sign * a > sign * b) | ((a == b) & (i < j))
    number, position = combine.tried([a, i, b, j])
    if number is None or position is None or not np.array_equal(position, np.where(first, i, j)):
        return False
    return np.array_equal(number.astype(np.float64), np.where(first, a, b), equal_nan=True)


def _extreme_and_position(
    tensors: Sequence[Value], initials: Sequence[Value], axis: int, combine: Computation
) -> list[Value] | None:
    """This is how JAX writes argmax and argmin."""
    if len(tensors) != 2 or not combine.only_compares(with_zero=False) or splat_of(compact(initials[1])) != 0:
        return None
    x, positions = tensors
    if x.shape[axis] == 0 or not positions.element.is_integer or not _counts_along(positions, axis):
        return None
    for sign, operator in (1, "maximum"), (-1, "minimum"):
        if is_neutral(initials[0], operator) and _picks_extreme(combine, x, sign):
            numbers = core.cast(x, to=i32) if x.element.kind == "bool" else x
            position = core.argmax(numbers, axis=axis, smallest=sign < 0, element=i32)
            if x.element.is_float:
                is_nan = core.not_equal(x, x)
                first_nan = core.argmax(core.cast(is_nan, to=i32), axis=axis, element=i32)
                position = core.select(core.reduce_any(is_nan, axes=(axis,)), first_nan, position)
            extreme = _REDUCTIONS[operator](numbers, axes=(axis,))
            return [core.cast(extreme, to=x.element), core.cast(position, to=positions.element)]
    return None


@lowers("stablehlo.reduce")
def reduce_(*operands: Value, dimensions: Axes) -> list[Value]:
    return reduced(operands, dimensions, own_region())
