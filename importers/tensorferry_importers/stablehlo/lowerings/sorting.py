"""Sorting tensors side by side, by any comparison."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from tensorferry import ops as core
from tensorferry.errors import Unsupported
from tensorferry.ir import Array, Symbol, Value
from tensorferry.ir.types import boolean, i32
from tensorferry.lowering.flow import Body, own_region
from tensorferry.lowering.table import lowers
from tensorferry.ops.ordering import has_sign, rearranged, sorting_order
from tensorferry_importers.stablehlo.attributes import require
from tensorferry_importers.stablehlo.broadcasts import stretched
from tensorferry_importers.stablehlo.computations import Computation

_MOST_TRIALS = 1 << 17
_MOST_COUNTED = 4096  # entries of an axis that is sorted by comparing each with all others
_FLOATS = (-2, -1, -0.0, 0, 1, 2, math.nan)  # enough for each order in which two floats and zero can stand
ANY_ORDER = f"by its keys, up or down, or by any other comparison up to {_MOST_COUNTED:,} entries"


class _Key(NamedTuple):
    """One way to order the entries of an operand."""

    ascends: bool
    parts_zeros: bool = False  # -0.0 is below 0.0
    places_nan: bool = False  # above all numbers. If not, a NaN leaves the order undefined.

    def ranks(self, numbers: Array) -> Array:
        ranks = numbers - (0.5 * np.signbit(numbers) if self.parts_zeros else 0)
        return np.where(np.isnan(ranks) & self.places_nan, 3, ranks) * (1 if self.ascends else -1)

    def columns(self, x: Value) -> list[tuple[Value, bool]]:
        """What to sort by, so that no NaN is among it."""
        if not x.element.is_float:
            return [(x, self.ascends)]
        is_nan = core.not_equal(x, x)
        numbers = core.select(is_nan, core.scalar(0, like=x), x)
        columns = [is_nan, numbers, *([core.logical_not(has_sign(x))] if self.parts_zeros else [])]
        return [(column, self.ascends) for column in columns]


def _keys(tensors: Sequence[Value], less: Computation) -> list[tuple[Value, _Key]] | None:
    """The operands that the comparison orders by, one after the other, if that is what it does."""
    used = [at for at in range(len(tensors)) if less.reads(2 * at) or less.reads(2 * at + 1)]
    samples: list[Sequence[float]] = [_FLOATS if x.element.is_float else (0, 1) for x in tensors]
    samples = [own if at in used else (0,) for at, own in enumerate(samples) for _ in range(2)]
    if not used or not less.only_compares(with_zero=True) or math.prod(map(len, samples)) > _MOST_TRIALS:
        return None
    trials = [each.astype(np.float64) for each in np.array(list(product(*samples))).T]
    (verdicts,) = less.tried(trials)
    flags = [(True, False)] * 3
    choices = [product(*(flags if tensors[at].element.is_float else flags[:1])) for at in used]
    for choice in product(*choices) if verdicts is not None else ():
        keys, expected = [_Key(*each) for each in choice], np.zeros(len(trials[0]), bool)
        for at, key in reversed(list(zip(used, keys))):
            a, b = key.ranks(trials[2 * at]), key.ranks(trials[2 * at + 1])
            expected = (a < b) | ((a == b) & expected)
        if np.all(verdicts == expected):
            return [(tensors[at], key) for at, key in zip(used, keys)]
    return None


def _order_by_counting(tensors: Sequence[Value], less: Computation) -> Value:
    """An entry's place is the number of entries that come before it."""
    shape, last = tensors[0].shape, tensors[0].rank - 1
    if not isinstance(shape[-1], Symbol) and shape[-1] > _MOST_COUNTED:
        raise Unsupported(f"it can sort only {ANY_ORDER}")
    rows, columns = ([core.unsqueeze(x, axes=(axis,)) for x in tensors] for axis in (last + 1, last))
    (other_first,) = less(*(x for pair in zip(columns, rows) for x in pair))
    (own_first,) = less(*(x for pair in zip(rows, columns) for x in pair))
    numbers = core.iota([shape[-1]])
    earlier = core.less(numbers, core.unsqueeze(numbers, axes=(1,)))
    before = core.logical_or(other_first, core.logical_and(earlier, core.logical_not(own_first)))
    places = core.reduce_sum(core.cast(stretched(before, (*shape, shape[-1])), to=i32), axes=(last + 1,))
    return sorting_order([(places, True)])


def sorted_by(tensors: Sequence[Value], dimension: int, body: Body) -> list[Value]:
    """The sort is always stable. `body` takes two entries of the first tensor, then two of the second, and so on."""
    require(len({x.rank for x in tensors}) == 1, "axis")
    axis = core.axis_of(dimension, tensors[0].rank)
    less = Computation(body, [x.element for x in tensors for _ in range(2)], [boolean])
    lines = [core.move_axis(x, axis, -1) for x in tensors]
    if (keys := _keys(lines, less)) is None:
        order = _order_by_counting(lines, less)
    else:
        order = sorting_order([column for x, key in keys for column in key.columns(x)])
    return [core.move_axis(rearranged(x, order), -1, axis) for x in lines]


@lowers("stablehlo.sort", limits=ANY_ORDER)
def sort(*tensors: Value, dimension: int = -1) -> list[Value]:
    return sorted_by(tensors, dimension, own_region())
