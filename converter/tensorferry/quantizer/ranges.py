"""Choosing the range of each tensor: what its readers can tell apart, less the extremes that cost too much."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from tensorferry.ir import Array, Block, Element, Value
from tensorferry.ir.types import i8, i16
from tensorferry.quantizer import kinds
from tensorferry.quantizer.calibration import Calibration
from tensorferry.quantizer.kinds import is_activation
from tensorferry.quantizer.readers import Bounds
from tensorferry.quantizer.steps import Range, steps_for, union

HEADROOM = 1.2  # int16 can afford room for inputs that go further than the samples
_NEIGHBOURS = 64  # where a channel's extreme is cut, about this many entries near it lose as much
_SEE_ALL = kinds.DECISIONS | {"EXP", "LOG_SOFTMAX", "SOFTMAX", "TOPK_V2", "return"}  # what they read is never cut
_SHARES = 2.0 ** -np.arange(0, 2.51, 1 / 6)  # the fractions to which each end of a range may be cut


class Ranges(NamedTuple):
    narrow: dict[Value, Range]
    wide: dict[Value, Range]
    noise: dict[Value, float]  # the squared error of the outputs if the tensor is rounded to int8
    wide_noise: dict[Value, float]


def choose_ranges(body: Block, seen: Calibration, bounds: Mapping[Value, Bounds]) -> Ranges:
    """`bounds` has the ends past which a tensor no longer matters, where its readers do not tell."""
    chosen = Ranges({}, {}, {}, {})
    for group in _groups(body):
        tensors = [_Tensor(value, bounds.get(value, seen.useful[value]), seen) for value in group]
        whole, members = union(each.whole for each in tensors), set(group)
        rounded = [each for each in tensors if _is_rounded(each.value, members)]
        narrow = _cheapest(whole, rounded, [all(each.may_be_cut[side] for each in tensors) for side in (0, 1)])
        wide = Range(-HEADROOM * whole.reach, HEADROOM * whole.reach)
        for value in group:
            chosen.narrow[value], chosen.wide[value] = narrow, wide
        chosen.noise.update((each.value, each.noise(narrow)) for each in rounded)
        chosen.wide_noise.update((each.value, each.wide_energy * rounding_noise(wide, i16)) for each in rounded)
    return chosen


def _is_rounded(value: Value, group: set[Value]) -> bool:
    """Whether its op computes it, or brings in values from outside the group."""
    op = value.op
    return (
        op is None
        or op.kind not in kinds.MOVES
        or any(each not in group for each in op.operands if kinds.is_float(each))
    )


def rounding_noise(range: Range, element: Element = i8) -> float:
    """The variance of the error from rounding a tensor of this range."""
    return steps_for(range, element).scales[0] ** 2 / 12


class _Tensor:
    def __init__(self, value: Value, useful: Range | Bounds, seen: Calibration) -> None:
        lows, highs = seen.extremes.of_channels(value).clip(*useful)
        self.value, self.whole = value, Range(float(lows.min()), float(highs.max()))
        self._extremes = seen.extremes.of_samples(value).clip(*useful)
        white, coherent = seen.sensitivity.of_channels(value), seen.sensitivity.to_int8(value)
        self.energy, self.wide_energy = float(coherent.sum()), float(white.sum())
        places = max(seen.sizes[value] // len(white), 1)
        self._cost_of_cutting = white * min(_NEIGHBOURS / places, 1) / len(self._extremes)
        # Gradients are zero where a clamp, a gate or a softmax is saturated, so they cannot tell what a cut does there.
        clamp = kinds.clamp_of(value.op) if value.op else None
        is_kept = value.op is None or (clamp and clamp.high < np.inf) or any(op.kind in _SEE_ALL for op in value.users)
        self.may_be_cut = [not is_kept and bool(np.isinf(end).all()) for end in useful]

    def cut_off(self, side: int, ends: Array) -> Array:
        """The squared error of the outputs for each of these low (0) or high (1) ends."""
        sign = 2 * side - 1
        ends = sign * ends
        if ends.min() >= sign * self.whole[side]:
            return np.zeros(len(ends))
        extremes = sign * self._extremes[:, side]
        samples, channels = np.nonzero(extremes > ends.min())
        losses = np.maximum(extremes[samples, channels] - ends[:, None].astype(np.float32), 0)
        return np.asarray(np.square(losses, out=losses) @ self._cost_of_cutting[channels])

    def noise(self, range: Range) -> float:
        if self.value.op and (fixed := kinds.FIXED_STEPS.get((self.value.op.kind, i8))):
            return self.energy * fixed.scales[0] ** 2 / 12
        cuts = sum(self.cut_off(side, np.array([end])).item() for side, end in enumerate(range))
        return self.energy * rounding_noise(range) + cuts


def _cheapest(whole: Range, tensors: list[_Tensor], may_be_cut: list[bool]) -> Range:
    lows, highs = (
        end * _SHARES[: None if may_be_cut[side] else 1]
        for side, end in enumerate((min(whole.low, 0), max(whole.high, 0)))
    )
    errors = sum(each.energy for each in tensors) * ((highs - lows[:, None]) / 255) ** 2 / 12
    for each in tensors:
        errors += each.cut_off(0, lows)[:, None] + each.cut_off(1, highs)
    low, high = np.unravel_index(errors.argmin(), errors.shape)
    return Range(float(lows[low]), float(highs[high]))


def _groups(body: Block) -> list[list[Value]]:
    """The tensors that share their steps, since the ops between them cannot change those.

    An operand of a join that has other readers too keeps its own steps, and is rescaled for the join.
    """
    links: dict[object, list[object]] = {value: [] for value in filter(is_activation, body.arguments)}
    for op in body:
        operands, results = ([*filter(is_activation, side)] for side in (op.operands, op.results))
        links |= {result: [] for result in results}
        if op.kind in kinds.KEEP_STEPS | kinds.VARIABLES:
            hub = kinds.variable_of(op) if op.kind in kinds.VARIABLES else op
            for value in (*results, *(each for each in operands if len(operands) == 1 or len(each.users) == 1)):
                links[value].append(hub)
                links.setdefault(hub, []).append(value)
    groups = []
    for first in list(links):
        if first in links:
            members = [first]
            for member in members:
                members += [other for other in links.pop(member, ()) if other in links]
            groups.append([each for each in dict.fromkeys(members) if isinstance(each, Value)])
    return groups
