"""Running the float model on the samples, and keeping what the quantizer needs to know. That has a fixed size."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import accumulate

import numpy as np

from tensorferry.data import Sample
from tensorferry.errors import BadInput
from tensorferry.ir import Array, Module, Op, Value
from tensorferry.progress import Counting
from tensorferry.quantizer import digests
from tensorferry.quantizer.kinds import LAYERS, WEIGHTS, has_state, is_activation
from tensorferry.quantizer.readers import useful_ranges
from tensorferry.quantizer.rounding import Inputs
from tensorferry.quantizer.running import Digest, Runner, channels_of, computed
from tensorferry.quantizer.sensitivity import Sensitivity, ends
from tensorferry.quantizer.steps import Range
from tensorferry.quantizer.windows import Window

_KEPT = 128  # samples whose extremes are kept one by one
_BATCH = 16
_ROOM = 1 << 24  # entries that either of those may take
# Where one sample shows few values, gradients are taken on several times as many. Each op counts as some values too.
_MOST_TIMES, _VALUES_PER_PROBE, _VALUES_PER_OP = 16, 4_000_000, 10_000
# An output is near enough if its error is below this share of an int8 step, and below this share of its spread.
_ENOUGH_STEPS, _ENOUGH_SPREAD = 0.6, 0.03
_FAIR_SPREAD = 0.04  # up to this share an error is fair, if it is far less than that of plain rounding


class Calibration:
    """`inputs` has what each set of weights is multiplied by, and `sizes` the entries of each tensor in one sample."""

    def __init__(
        self, module: Module, samples: Iterable[Sample], count: int, probes: int, seed: int, counting: Counting
    ) -> None:
        """It goes through all samples for the ranges, and through at least `probes` of them again for the gradients."""
        body, values, self._rng = module.main.body, computed(module), np.random.default_rng(seed)
        floats = list(filter(is_activation, values))
        self._extremes = [Digest(each, partial(digests.extremes, channels_of(each))) for each in floats]
        stops = list(accumulate(map(channels_of, floats)))
        self._columns = {value: slice(stop - channels_of(value), stop) for value, stop in zip(floats, stops)}
        self._whole = np.full((2, max(stops, default=0)), [[np.inf], [-np.inf]], np.float32)
        self._kept, self._count = (
            np.empty((_fitting(self._whole.size, _BATCH, _KEPT), *self._whole.shape), np.float32),
            0,
        )
        self._moments = {value: np.zeros(3) for value in ends(body)}  # the count, the sum, and that of the squares
        self.layers = [
            op for op in body if op.kind in LAYERS and op.kind != "TRANSPOSE_CONV" and op.operands[0].constant is None
        ]
        self._patches = list(map(self._patches_of, self.layers))
        self.inputs = {op.operands[WEIGHTS]: Inputs(op) for op in self.layers}

        with ExitStack() as closing:
            runner = Runner(module, values, closing, [*self._extremes, *self._patches])
            self.sizes = {value: int(size) for value, size in runner.sizes(next(iter(samples))).items()}
            times = _VALUES_PER_PROBE / (sum(self.sizes.values()) + _VALUES_PER_OP * len(values) + 1)
            probes = min(round(probes * min(max(times, 1), _MOST_TIMES)), count)
            chosen = set(
                range(probes) if has_state(module) else self._rng.choice(count, probes, replace=False).tolist()
            )
            kept: list[Sample] = []
            wanted = [*self._extremes, *self._patches, *map(Digest, self._moments)]
            entries = self._whole.size + sum(self.sizes[each] for each in (*body.arguments, *self._moments))
            for batch in runner.stream(_noting(samples, chosen, kept), wanted, _fitting(entries, 1, _BATCH)):
                self._take(batch)
                counting("measuring ranges", self._count, count)
            self.useful = useful_ranges(body)
            spans = {each: self.range_of(each).within(self.useful[each]) for each in floats}
            self.sensitivity = Sensitivity(
                body, {each: self._tolerance(each) for each in self._moments}, spans, self._rng
            )
            for done, (seen,) in enumerate(runner.stream(kept, list(map(Digest, values)), 1), 1):
                self.sensitivity.add({each.value: array for each, array in seen.items()})
                counting("measuring sensitivity", done, probes)

    def channel_ranges(self, value: Value) -> Array:
        """As [least or greatest, channel]."""
        return self._whole[:, self._columns[value]]

    def range_of(self, value: Value) -> Range:
        lows, highs = self.channel_ranges(value)
        return Range(float(lows.min()), float(highs.max()))

    def extremes_of(self, value: Value) -> Array:
        """As [sample, least or greatest, channel]."""
        return self._kept[: self._count, :, self._columns[value]]

    def _patches_of(self, layer: Op) -> Digest:
        x, is_dense = layer.operands[0], layer.kind == "FULLY_CONNECTED"
        window, channels = (None, layer.operands[WEIGHTS].shape[1]) if is_dense else (Window.of(layer), x.shape[3])
        return Digest(x, digests.Patches(window, int(channels), self._rng))

    def _take(self, batch: Sequence[Mapping[Digest, Array]]) -> None:
        shown: dict[Value, list[Array]] = {weights: [] for weights in self.inputs}
        for seen in batch:
            self._take_extremes(np.concatenate([seen[each] for each in self._extremes], axis=1))
            for layer, patches in zip(self.layers, self._patches):
                shown[layer.operands[WEIGHTS]].append(seen[patches])
            for value, moments in self._moments.items():
                entries = seen[Digest(value)].astype(np.float64)
                moments += entries.size, entries.sum(), np.square(entries).sum()
        for weights, arrays in shown.items():
            self.inputs[weights].add(np.concatenate(arrays))

    def _take_extremes(self, extremes: Array) -> None:
        if not np.isfinite(extremes).all():
            op = next(each.op for each, own in self._columns.items() if not np.isfinite(extremes[:, own]).all())
            raise not_finite("{} {!r}".format(*op.origin) if op and op.origin else "a tensor")
        self._whole = np.array([np.minimum(self._whole[0], extremes[0]), np.maximum(self._whole[1], extremes[1])])
        place = self._count if self._count < len(self._kept) else self._rng.integers(self._count + 1)
        if place < len(self._kept):  # each sample is as likely as any other to be among those kept
            self._kept[place] = extremes
        self._count += 1

    def _spread(self, end: Value) -> float:
        _, mean, square = self._moments[end] / max(self._moments[end][0], 1)
        return math.sqrt(max(square - mean**2, 0))

    def _tolerance(self, end: Value) -> float:
        low, high = self.range_of(end)
        step = (max(high, 0) - min(low, 0)) / 255
        return max(min(_ENOUGH_STEPS * step, _ENOUGH_SPREAD * self._spread(end)), step / 256) or math.inf

    @property
    def fair_noise(self) -> float:
        """In the units of the sensitivity, where 1 is near enough."""
        return min((_FAIR_SPREAD * self._spread(end) / self._tolerance(end) for end in self._moments), default=1) ** 2


def _fitting(entries: int, fewest: int, most: int) -> int:
    """How many samples with so many entries there is room for."""
    return min(max(_ROOM // (entries or 1), fewest), most)


def _noting(samples: Iterable[Sample], chosen: set[int], kept: list[Sample]) -> Iterator[Sample]:
    """All samples. Those at the chosen positions are also put in `kept`."""
    for at, sample in enumerate(samples):
        if at in chosen:
            kept.append(sample)
        yield sample


def not_finite(place: str) -> BadInput:
    reason = f"on a sample of --data, {place} of the float model gives NaN or infinity, which no integer can hold"
    return BadInput(reason, "check that the samples are scaled as the model expects")
