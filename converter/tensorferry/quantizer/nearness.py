"""How near the integer model is to the float one, on samples that took no part in quantizing it."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from typing import NamedTuple

import numpy as np

from tensorferry.data import Sample
from tensorferry.ir import Array, Module, Value
from tensorferry.ir.types import i8
from tensorferry.quantizer import kinds
from tensorferry.quantizer.running import Digest, Runner, batches, computed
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
        seen = [each for batch in batches(samples) for each in runner.run(batch, list(map(Digest, results)))]
    return [[each[Digest(value)] for each in seen] for value in results]


def has_classes(module: Module) -> list[bool]:
    """For each output, whether it comes from a softmax, or is all that the model gives and comes from a plain layer."""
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
    """`range` is that of a float output in all samples."""
    a, b = (np.concatenate([each.reshape(-1) for each in side]).astype(np.float64) for side in (wanted, got))
    error, spread = _error_and_spread(a, b)
    relative = error / spread if spread else float(error and np.inf)
    if range is None:
        return Nearness(name, error, relative, float(np.mean(a == b)) if a.size else None, _forgiving_one(a != b))
    score = 100.0 if error <= steps_for(range, i8).scales[0] else 100 * max(1 - relative, 0)
    lengths = {each.shape[-1] if each.ndim else 1 for each in wanted}
    if not is_classes or len(lengths) > 1 or (classes := lengths.pop()) < 2:
        return Nearness(name, error, relative, None, score)
    a, b = a.reshape(-1, classes), b.reshape(-1, classes)
    picked = b.argmax(axis=1)
    gaps = a.max(axis=1) - a[np.arange(len(a)), picked]
    return Nearness(
        name, error, relative, float(np.mean(gaps == 0)), min(score, _forgiving_one(gaps > _NEAR_TIE * spread))
    )


def _error_and_spread(wanted: Array, got: Array) -> tuple[float, float]:
    return (float(np.sqrt(np.mean(np.square(got - wanted)))), float(wanted.std())) if wanted.size else (0.0, 0.0)


def _forgiving_one(differs: Array) -> float:
    """Among few samples, a single one that differs says little."""
    return 100 * (1 - max(int(differs.sum()) - 1, 0) / max(differs.size, 1))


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
                assert twin.type.quantization
                (scale,), (zero_point,), _ = twin.type.quantization
                real = (got[twin].astype(np.float32) - zero_point) * np.float32(scale)
                error, spread = _error_and_spread(wanted[value], real)
                sums[value] += error**2, (spread or float(np.abs(wanted[value]).max(initial=0))) ** 2
    return {value: float(np.sqrt(error / spread)) if spread else 0.0 for value, (error, spread) in sums.items()}
