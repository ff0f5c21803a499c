"""Running the float model on the samples, and keeping what the quantizer needs to know. That has a fixed size."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack

import numpy as np

from tensorferry.data import Sample
from tensorferry.ir import Array, Module, Op, Value
from tensorferry.progress import Counting
from tensorferry.quantizer.digests import Patches
from tensorferry.quantizer.extremes import Extremes
from tensorferry.quantizer.kinds import LAYERS, WEIGHTS, has_state, is_activation
from tensorferry.quantizer.readers import useful_ranges
from tensorferry.quantizer.rounding import Inputs
from tensorferry.quantizer.running import Digest, Runner, computed, room_for
from tensorferry.quantizer.sensitivity import Sensitivity, ends
from tensorferry.quantizer.windows import Window

_BATCH = 16
# A small model gets gradients from up to 8 times as many samples. Its size is its values plus a fixed cost for each op.
_MOST_TIMES, _VALUES_PER_PROBE, _VALUES_PER_OP = 8, 2_000_000, 10_000
# An output is near enough if its error is below this share of an int8 step, and below this share of its spread.
_ENOUGH_STEPS, _ENOUGH_SPREAD = 0.6, 0.03
_FAIR_SPREAD = 0.04  # an error up to this share of the spread will do, if plain rounding would be far worse


class Calibration:
    """`inputs` has what each set of weights is multiplied by, and `sizes` the entries of each tensor in one sample."""

    def __init__(
        self, module: Module, samples: Iterable[Sample], count: int, probes: int, seed: int, counting: Counting
    ) -> None:
        """Run all samples to measure ranges, and then at least `probes` of them again for the gradients."""
        body, values, self._rng = module.main.body, computed(module), np.random.default_rng(seed)
        self.useful = useful_ranges(body)
        self.extremes = Extremes(list(filter(is_activation, values)), self._rng)
        self.layers = [op for op in body if op.kind in LAYERS and is_activation(op.operands[0])]  # no transposed ones
        self.inputs = {op.operands[WEIGHTS]: Inputs(op) for op in self.layers}
        self._patches = list(map(self._patches_of, self.layers))
        self._moments = {value: np.zeros(3) for value in ends(body)}  # the count, the sum, and that of the squares

        with ExitStack() as closing:
            digests = [*self.extremes.digests, *self._patches, *map(Digest, self._moments)]
            runner = Runner(module, values, closing, digests)
            self.sizes = {value: int(size) for value, size in runner.sizes(next(iter(samples))).items()}
            chosen, kept = self._chosen(probes, count, in_order=has_state(module)), list[Sample]()
            entries = self.extremes.size + sum(self.sizes[each] for each in (*body.arguments, *self._moments))
            for batch in runner.stream(_noting(samples, chosen, kept), digests, room_for(entries, 1, _BATCH)):
                self._take(batch)
                counting("measuring ranges", self.extremes.samples, count)

            tolerances = {end: self._tolerance(end) for end in self._moments}
            ranges = {value: self.extremes.range_of(value).within(useful) for value, useful in self.useful.items()}
            self.sensitivity = Sensitivity(body, tolerances, ranges, self._rng)
            for done, (seen,) in enumerate(runner.stream(kept, list(map(Digest, values)), 1), 1):
                self.sensitivity.add({each.value: array for each, array in seen.items()})
                counting("measuring sensitivity", done, len(kept))

    def _patches_of(self, layer: Op) -> Digest:
        x, is_dense = layer.operands[0], layer.kind == "FULLY_CONNECTED"
        window, channels = (None, layer.operands[WEIGHTS].shape[1]) if is_dense else (Window.of(layer), x.shape[3])
        return Digest(x, Patches(window, int(channels), self._rng))

    def _chosen(self, fewest: int, count: int, in_order: bool) -> set[int]:
        """The samples for the gradients."""
        times = _VALUES_PER_PROBE / sum(size + _VALUES_PER_OP for size in self.sizes.values())
        wanted = min(round(fewest * min(max(times, 1), _MOST_TIMES)), count)
        return set(range(wanted) if in_order else self._rng.choice(count, wanted, replace=False).tolist())

    def _take(self, batch: Sequence[Mapping[Digest, Array]]) -> None:
        shown: dict[Value, list[Array]] = {weights: [] for weights in self.inputs}
        for seen in batch:
            self.extremes.add(seen)
            for layer, patches in zip(self.layers, self._patches):
                shown[layer.operands[WEIGHTS]].append(seen[patches])
            for value, moments in self._moments.items():
                entries = seen[Digest(value)].astype(np.float64)
                moments += entries.size, entries.sum(), np.square(entries).sum()
        for weights, arrays in shown.items():
            self.inputs[weights].add(np.concatenate(arrays))

    def _spread(self, end: Value) -> float:
        _, mean, square = self._moments[end] / max(self._moments[end][0], 1)
        return math.sqrt(max(square - mean**2, 0))

    def _tolerance(self, end: Value) -> float:
        low, high = self.extremes.range_of(end)
        step = (max(high, 0) - min(low, 0)) / 255
        tolerance = max(min(_ENOUGH_STEPS * step, _ENOUGH_SPREAD * self._spread(end)), step / 256)
        return tolerance if tolerance > 1e-18 else math.inf

    @property
    def fair_noise(self) -> float:
        """The noise that `_FAIR_SPREAD` allows, in the units of the sensitivity, where 1 is near enough."""
        return min((_FAIR_SPREAD * self._spread(end) / self._tolerance(end) for end in self._moments), default=1) ** 2


def _noting(samples: Iterable[Sample], chosen: set[int], kept: list[Sample]) -> Iterator[Sample]:
    """All samples. Those at the chosen positions are also put in `kept`."""
    for at, sample in enumerate(samples):
        if at in chosen:
            kept.append(sample)
        yield sample
