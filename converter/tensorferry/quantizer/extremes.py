"""The least and the greatest value of each channel of many tensors, over all samples and in some single ones."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import accumulate

import numpy as np

from tensorferry.errors import BadInput
from tensorferry.ir import Array, Value
from tensorferry.quantizer import digests
from tensorferry.quantizer.running import Digest, channels_of, room_for
from tensorferry.quantizer.steps import Range

_FEWEST_KEPT, _MOST_KEPT = 16, 128  # samples
_LARGEST = 1e15  # sums of squares must fit in float32


class Extremes:
    """Running minima and maxima. The channels of all tensors share one array, so a sample is added in one step."""

    def __init__(self, values: Sequence[Value], rng: np.random.Generator) -> None:
        self.digests = [Digest(each, partial(digests.extremes, channels_of(each))) for each in values]
        stops = list(accumulate(map(channels_of, values)))
        self._columns = {value: slice(stop - channels_of(value), stop) for value, stop in zip(values, stops)}
        self._whole = np.full((2, max(stops, default=0)), [[np.inf], [-np.inf]], np.float32)
        self.size, self.samples, self._rng = self._whole.size, 0, rng
        self._kept = np.empty((room_for(self.size, _FEWEST_KEPT, _MOST_KEPT), *self._whole.shape), np.float32)

    def add(self, seen: Mapping[Digest, Array]) -> None:
        extremes = np.concatenate([seen[each] for each in self.digests], axis=1)
        if not (fits := np.abs(extremes) < _LARGEST).all():
            op = next(each.op for each, own in self._columns.items() if not fits[:, own].all())
            raise too_large("{} {!r}".format(*op.origin) if op and op.origin else "an input")
        np.minimum(self._whole[0], extremes[0], out=self._whole[0])
        np.maximum(self._whole[1], extremes[1], out=self._whole[1])
        place = self.samples if self.samples < len(self._kept) else self._rng.integers(self.samples + 1)
        if place < len(self._kept):  # each sample is as likely as any other to be among those kept
            self._kept[place] = extremes
        self.samples += 1

    def of_channels(self, value: Value) -> Array:
        """The extremes over all samples, as [least or greatest, channel]."""
        return self._whole[:, self._columns[value]]

    def of_samples(self, value: Value) -> Array:
        """The extremes of the samples that were kept, as [sample, least or greatest, channel]."""
        return self._kept[: self.samples, :, self._columns[value]]

    def range_of(self, value: Value) -> Range:
        lows, highs = self.of_channels(value)
        return Range(float(lows.min()), float(highs.max()))


def too_large(place: str) -> BadInput:
    reason = f"on a sample of --data, {place} of the float model has a value that is NaN, infinite or past {_LARGEST:g}"
    return BadInput(reason, "check that the samples are scaled as the model expects")
