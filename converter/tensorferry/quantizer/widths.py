"""Choosing the ops that work on int16.

An op on int8 adds noise. One on int16 costs more work, and so does each conversion between the two. For a given price
of noise in work, the best choice is a cheapest cut of the graph. Several prices are tried, and the best bargain wins.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from itertools import pairwise
from typing import NamedTuple

from tensorferry.ir import Block, Op
from tensorferry.quantizer import kinds
from tensorferry.quantizer.calibration import Calibration
from tensorferry.quantizer.cut import SINK, SOURCE, source_side
from tensorferry.quantizer.kinds import is_activation
from tensorferry.quantizer.ranges import Ranges, rounding_noise
from tensorferry.quantizer.widening import can_be_wide
from tensorferry.quantizer.work import conversion_work, whole_work, widening_work

_BUDGET = 1.5  # times the work of plain int8
_POOR = 25  # more noise than this is worth any work
_GAIN = 9  # and so is bringing it down to this many times less than that of plain rounding to int8
_NEAR_LEAST = 1.25  # times the noise with int16 everywhere
_PRICES, _TRIES = (2.0**-16, 2.0**6), 10  # a price is what a squared error of 1 costs, in whole models' work


class Link(NamedTuple):
    """A tensor between two ops, and what it costs if they differ in width."""

    maker: Op
    reader: Op
    work: float
    noise: float  # if the reader is the narrow one


class Choice:
    """Noise is the squared error of the outputs, where 1 is near enough.

    `fixed` is the noise from each layer's weights, and `saved` is how much more their nearest steps would have given.
    """

    def __init__(
        self,
        body: Block,
        seen: Calibration,
        ranges: Ranges,
        fixed: Mapping[Op, float],
        saved: float,
        plain_work: float,
        only_int8: Collection[str],
    ) -> None:
        self._fixed, self._saved, self._fair = fixed, saved, seen.fair_noise
        self._ops = [op for op in body if kinds.touches_floats(op) and op.kind not in kinds.MEASURES]
        self.widest = {op for op in self._ops if can_be_wide(op) and op.kind not in only_int8}
        self._work = {op: widening_work(op, seen.sizes) for op in self._ops}
        self._least_work, self._plain_work = whole_work(body, seen.sizes), plain_work
        self._wide_noise = {op: sum(ranges.wide_noise.get(result, 0) for result in op.results) for op in self._ops}
        self._noise = {op: sum(ranges.noise.get(result, 0) for result in op.results) for op in self._ops}
        self._links: list[Link] = []
        for op in self._ops:
            for value in dict.fromkeys(filter(is_activation, op.operands)):
                noise = rounding_noise(ranges.narrow[value]) * seen.sensitivity.through(value, op)
                if value.op is None:
                    self._noise[op] += noise
                else:
                    self._links.append(Link(value.op, op, conversion_work(seen.sizes[value]), noise))
        by_variable: dict[object, list[Op]] = {}
        for op in self._ops:
            if op.kind in kinds.VARIABLES:
                by_variable.setdefault(kinds.variable_of(op), []).append(op)
        self._links += [Link(*pair, math.inf, 0) for ops in by_variable.values() for pair in pairwise(ops)]

    def best(self) -> set[Op]:
        """The ops to run on int16.

        That is the cheapest set whose noise is low enough. If it is over the budget, it is the best set within the
        budget, unless that one's noise is poor.
        """
        far_better = (self.noise(()) + self._saved) / _GAIN
        enough = max(1, min(far_better, self._fair), _NEAR_LEAST * self.noise(self.widest))
        if self.noise(()) <= enough:
            return set()
        needed = max(min(_POOR, far_better), enough)
        tried, (low, high) = [self.widest], _PRICES
        for _ in range(_TRIES):
            tried.append(wide := self._at_price(price := math.sqrt(low * high)))
            noise = self.noise(wide)
            is_too_much = noise <= enough or (noise <= needed and self.work(wide) > _BUDGET)
            low, high = (low, price) if is_too_much else (price, high)
        good = sorted((wide for wide in tried if self.noise(wide) <= needed), key=self.work)
        return min(
            [wide for wide in good if self.work(wide) <= _BUDGET] or good[:1],
            key=lambda wide: max(self.noise(wide), enough),
        )

    def noise_by_op(self, wide: Collection[Op]) -> dict[Op, float]:
        noise = {
            op: self._fixed.get(op, 0) + (self._wide_noise[op] if op in wide else own)
            for op, own in self._noise.items()
        }
        for link in self._links:
            noise[link.reader] += link.noise if link.maker in wide and link.reader not in wide else 0
        return noise

    def noise(self, wide: Collection[Op]) -> float:
        return sum(self.noise_by_op(wide).values())

    def work(self, wide: Collection[Op]) -> float:
        """The work with these ops on int16, as a multiple of the work with int8 alone."""
        conversions = sum(link.work for link in self._links if (link.maker in wide) != (link.reader in wide))
        return (
            self._least_work + sum(work for op, work in self._work.items() if op in wide) + conversions
        ) / self._plain_work

    def _at_price(self, price: float) -> set[Op]:
        price *= self._least_work
        nodes = {op: at for at, op in enumerate(self._ops, 2)}
        edges = []
        for op, node in nodes.items():
            gain = price * (self._noise[op] - self._wide_noise[op]) - self._work[op] if op in self.widest else -math.inf
            edges.append((SOURCE, node, gain) if gain > 0 else (node, SINK, -gain))
        for maker, reader, work, noise in self._links:
            edges += (nodes[maker], nodes[reader], work + price * noise), (nodes[reader], nodes[maker], work)
        wide = source_side(len(nodes) + 2, edges)
        return {op for op, node in nodes.items() if node in wide}
