"""How near the integer model is to the float one, on samples that took no part in quantizing it."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from itertools import repeat
from typing import NamedTuple

import numpy as np

from tensorferry.data import Sample
from tensorferry.ir import Array, Module, Value
from tensorferry.ir.types import i8
from tensorferry.quantizer import kinds
from tensorferry.quantizer.running import Runner, computed
from tensorferry.quantizer.steps import Range, steps_for

_NEAR_TIE = 0.1  # of an output's spread


class Nearness(NamedTuple):
    """Of one output. `error` is the root mean square of the differences, and `relative` is that over the spread.

    `agreement` is the share of top classes that are the same, or for an output of integers that of its entries. It is
    None if there are no classes. `score` is the percentage that is held against the floor.
    """

    name: str
    error: float
    relative: float
    agreement: float | None
    score: float

    def __str__(self) -> str:
        agreement = "" if self.agreement is None else f"{self.agreement:.1%} agree, "
        return f"{self.name}: {agreement}error {self.error:.3g} ({self.relative:.1%} of its spread)"


def outputs_of(module: Module, samples: Sequence[Sample]) -> list[list[Array]]:
    """For each output, its array in each sample."""
    results = module.main.body.results
    with ExitStack() as closing:
        runner = Runner(module, results, closing)
        seen = [runner.arrays(sample, results) for sample in samples]
    return [[each[value] for each in seen] for value in results]


def has_classes(module: Module) -> list[bool]:
    """For each output, whether it holds class scores: it comes from a softmax, or is a lone layer's logits."""
    results = module.main.body.results

    def holds(value: Value) -> bool:
        while value.op and value.op.kind in ("EXPAND_DIMS", "MEAN", "RESHAPE", "SQUEEZE", *kinds.BLENDS):
            value = value.op.operands[0]
        if value.op is None or kinds.clamp_of(value.op):
            return False
        return value.op.kind in ("SOFTMAX", "LOG_SOFTMAX") or (len(results) == 1 and value.op.kind in kinds.LAYERS)

    return [kinds.is_float(each) and holds(each) for each in results]


def nearness(
    name: str, wanted: Sequence[Array], got: Sequence[Array], is_classes: bool, range: Range | None
) -> Nearness:
    """Compare one output. `range` is its range over all samples, or None if it is not float."""
    error, spread = _error_and_spread(wanted, got)
    relative = error / spread if spread else float(error and np.inf)
    score = 100.0 if range is None or error <= steps_for(range, i8).scales[0] else 100 * max(1 - relative, 0)
    if range is None:
        gaps, tie = [a != b for a, b in zip(wanted, got)], 0.0
    elif is_classes and all(each.ndim and each.shape[-1] > 1 for each in wanted):
        picked = (np.take_along_axis(a, b.argmax(-1, keepdims=True), -1) for a, b in zip(wanted, got))
        gaps, tie = [a.max(-1, keepdims=True) - own for a, own in zip(wanted, picked)], _NEAR_TIE * spread
    else:
        return Nearness(name, error, relative, None, score)
    count = max(sum(each.size for each in gaps), 1)
    differing, clearly = (sum(np.count_nonzero(each > bound) for each in gaps) for bound in (0, tie))
    forgiving = 100 * (1 - max(clearly - 1, 0) / count)  # among few samples, a single one that differs says little
    return Nearness(name, error, relative, float(1 - differing / count), float(min(score, forgiving)))


def _error_and_spread(wanted: Sequence[Array], got: Sequence[Array]) -> tuple[float, float]:
    count = max(sum(each.size for each in wanted), 1)

    def distance(others: Iterable[Array | float]) -> float:
        return math.sqrt(
            sum(np.square(np.subtract(a, b, dtype=np.float64)).sum() for a, b in zip(wanted, others)) / count
        )

    return distance(got), distance(repeat(sum(float(each.sum(dtype=np.float64)) for each in wanted) / count))


def inner_errors(floats: Module, integers: Module, samples: Sequence[Sample]) -> dict[Value, float]:
    """For each float tensor that the integer model has too, its error over its spread."""
    by_name = {value.source: value for value in computed(integers) if value.source and value.type.quantization}
    twins = {value: by_name[value.source] for value in computed(floats) if value.source in by_name}
    sums = {value: np.zeros(2) for value in twins}
    with ExitStack() as closing:
        first, second = Runner(floats, list(twins), closing), Runner(integers, list(twins.values()), closing)
        for sample in samples:
            wanted, got = first.arrays(sample, twins), second.arrays(sample, twins.values())
            for value, twin in twins.items():
                if wanted[value].shape != got[twin].shape:  # its size depends on values that rounding has changed
                    continue
                assert twin.type.quantization
                (scale,), (zero_point,), _ = twin.type.quantization
                real = (got[twin].astype(np.float32) - zero_point) * np.float32(scale)
                error, spread = _error_and_spread([wanted[value]], [real])
                sums[value] += error**2, (spread or float(np.abs(wanted[value]).max(initial=0))) ** 2
    return {value: float(np.sqrt(error / spread)) if spread else 0.0 for value, (error, spread) in sums.items()}
