"""How far one tensor is from the source's in all samples, and how far rounding can move it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np

from tensorferry.check.result import Gap
from tensorferry.ir import Array
from tensorferry.ir.types import element_of

LAST_BIT = 2.0**-23  # of float32
_TINY = 2.0**-125  # some runtimes take anything smaller for zero
SHARE = 5e-5  # the basic float32 tolerance, relative to an entry and to its channel's scale
_MASK = 9e3  # larger entries are taken for attention masks, and do not count towards a channel's scale
_FACTOR = 4  # the error may be this many times the source's own spread
_NOTICEABLE = 0.02  # an error above this share of its channel's scale is no longer small
_MOST_TIES = 0.3  # rounding moves only the ties, which are rare in long sums, but a wrong zero point moves every entry
ENOUGH_CHANGES = 32  # this many quantized entries must depend on the input before their agreement means much


class Leeway(NamedTuple):
    """The tolerance that follows from a tensor's ops alone, before any noise is measured, and how those ops round."""

    share: float = SHARE
    rtol: float | None = None
    atol: float | None = None
    step: float = 0.0  # the result's quantization step, if the last op may round either way
    is_near_one: bool = False  # an op works from a number near 1, so that its error does not shrink with its result
    is_one_sum: bool = False  # the only rounding is that of one quantized layer's sum, so errors must not lean one way
    grain: float = 0.0  # the coarsest rounding on the way, as a share of the value or of its range
    has_ties: bool = False  # the last bit of a value on the way may decide between far-apart results

    @property
    def is_coarse(self) -> bool:
        return self.grain > LAST_BIT


def is_float(array: Array) -> bool:
    return element_of(array.dtype).kind in ("float", "complex")


def ordinary_sizes(array: Array) -> Array:
    """The absolute values, with 0 for masks, infinity and NaN."""
    sizes = np.abs(array.astype(np.float32) if array.itemsize < 4 else array)
    return np.where(sizes < _MASK, sizes, 0)


class Comparison:
    """Compares one tensor over all samples, flattened into one row. A wrong shape counts as an infinite error."""

    def __init__(self, expected: Sequence[Array], actual: Sequence[Array], leeway: Leeway) -> None:
        self.expected, self.actual, self.leeway = expected, actual, leeway
        self._errors = self._distances(actual)
        self._noise: Array | float = 0.0  # what the measured spread allows each entry
        self._squares: list[float] = []  # the mean square of each measured spread, in units of the scale
        self._bulk = 0.0  # and the greatest root mean square of them, in the tensor's own units
        self.gap = self._gap()

    def allow(self, runs: Sequence[Sequence[Array]], finds_ties: bool = False) -> None:
        """Widen the tolerance by the spread of these other runs of the source."""
        spreads = [self._distances(run) for run in runs]
        spread = reduce(np.maximum, spreads)
        if self.leeway.is_coarse:  # coarse noise is compared over the whole tensor, not entry by entry
            self._squares += [float(np.mean(self._relative(each) ** 2)) for each in spreads]
            self._bulk = max(self._bulk, *map(_root_mean_square, spreads))
            share = _FACTOR * self._relative(spread).max()
            noise = self._scales * (share if share < 1 else np.inf)
        elif finds_ties:
            jumps = spread > _NOTICEABLE * self._scales + self._base
            noise = np.where(jumps, np.inf, spread)
            others = self._errors > self._base + np.maximum(noise, self._noise)
            for own, seen, unseen in zip(*map(self._by_sample, (noise, jumps, others))):
                if _FACTOR * unseen.sum() <= seen.sum():  # where many entries jump, a few runs do not show them all
                    own[unseen] = np.inf
        else:
            shares = self._relative(spread)
            moved = (shares > 0) & (shares < _NOTICEABLE)
            # A few runs may happen to leave an entry in place, so it also gets what is usual for the others.
            usual = np.minimum(_median(spread[moved]), _NOTICEABLE / (4 * _FACTOR) * self._scales)
            noise = 2 * _FACTOR * reduce(np.maximum, (spread, usual, _median(shares[moved]) * self._scales))
        self._noise = np.maximum(self._noise, noise)
        self.gap = self._gap()

    @property
    def is_prescribed(self) -> bool:
        """Whether the user has said how far it may be off."""
        return is_float(self.expected[0]) and (self.leeway.rtol, self.leeway.atol) != (None, None)

    @property
    def is_sharp(self) -> bool:
        """Whether the tolerance is still narrow enough for a wrong result to stand out."""
        if self._squares:
            usual = self._relative(self._departures)
            return _FACTOR**2 * float(np.mean(self._squares)) < 0.25**2 * float(np.mean(usual**2))
        return any(
            np.mean(each) < 0.25 for each in self._by_sample(self._noise > _NOTICEABLE * self._scales + self._base)
        )

    @property
    def is_slight(self) -> bool:
        """Whether the error is small, whatever explains it."""
        return not self.gap.error or bool((self._errors <= _NOTICEABLE * self._scales + self._base).all())

    @property
    def mean_error(self) -> float:
        return float(np.maximum(self._errors, self._base).mean())

    @cached_property
    def changes(self) -> int:
        """How many entries depend on the input. A float that is held to many digits counts for many."""
        is_fine = is_float(self.expected[0]) and not self.leeway.step and not self.leeway.is_coarse
        departures = np.where(np.isfinite(self._departures), self._departures, not is_float(self.expected[0]))
        changed = int(np.count_nonzero(departures > (100 if is_fine else 2) * self._base))
        return changed * (ENOUGH_CHANGES if is_fine else 1)

    def agrees_in(self, sample: int) -> bool:
        return not self._by_sample(self._errors > self._base + self._noise)[sample].any()

    def _gap(self) -> Gap:
        errors = self._errors
        if not errors.any():
            return Gap(allowed=self.leeway.step)
        allowed = self._base + self._noise
        wrong = errors > allowed
        if self._squares and np.mean(self._relative(errors - self._base) ** 2) > _FACTOR**2 * np.mean(self._squares):
            allowed = self._base + math.sqrt(np.mean(self._squares)) * self._scales
            wrong = errors > allowed
        elif self._squares and _root_mean_square(np.maximum(errors - self._base, 0)) > _FACTOR * self._bulk:
            allowed = self._base + _FACTOR * self._bulk  # noise in small channels must not excuse errors in large ones
            wrong = errors > allowed
        at = np.where(wrong, errors, 0).argmax() if wrong.any() else errors.argmax()
        with np.errstate(all="ignore"):
            excess = float(np.nan_to_num(errors / np.where(allowed > 0, allowed, 0.5)).max())
        gap = Gap(float(errors[at]), float(allowed[at]), float(wrong.mean()), excess)
        if math.isinf(gap.error):
            return gap._replace(problem=next(filter(None, map(_misfit, self.expected, self.actual)), ""))
        if gap.agrees and self.leeway.is_one_sum and len(errors) >= 2 * ENOUGH_CHANGES:
            higher = sum(int(np.count_nonzero(own > source)) for source, own in zip(self.expected, self.actual))
            if (lean := abs(2 * higher - int(np.count_nonzero(errors))) / len(errors)) > _MOST_TIES:
                problem = f"{lean:.0%} of its entries are off to one side, which rounding does not explain"
                return gap._replace(wrong=lean, problem=problem)
        return gap

    def _distances(self, arrays: Sequence[Array]) -> Array:
        return np.concatenate([_distance(*pair) for pair in zip(self.expected, arrays, strict=True)])

    def _by_sample(self, row: Array) -> list[Array]:
        return np.split(row, np.cumsum([array.size or 1 for array in self.expected[:-1]], dtype=int))

    def _relative(self, distances: Array) -> Array:
        return np.asarray(np.clip(distances, 0, self._scales) / self._scales)

    @cached_property
    def _departures(self) -> Array:
        """How much each entry varies with the input.

        That is its distance from another sample of the same shape, or else from the sample's first entry, or from zero.
        """
        peers = []
        for at, own in enumerate(self.expected):
            others = (each for each in (*self.expected[at + 1 :], *self.expected[:at]) if each.shape == own.shape)
            alone = np.zeros_like(own) if own.size < 2 and is_float(own) else np.resize(own.reshape(-1)[:1], own.shape)
            peers.append(next(others, alone))
        return self._distances(peers)

    @cached_property
    def _scales(self) -> Array:
        """The largest magnitude in each entry's channel.

        The channel axis is unknown, so the smallest such peak is used.
        """
        if not is_float(self.expected[0]) or self.leeway.step:
            numbers = [each for each in self.expected if each.size and not each.dtype.hasobject]
            widest = max((float(np.nan_to_num(np.ptp(each.astype(np.float64)))) for each in numbers), default=0)
            return np.full(len(self._errors), widest or self.leeway.step or 1, np.float32)
        scales = {}
        for shape in {each.shape for each in self.expected}:
            sizes = np.stack([ordinary_sizes(each) for each in self.expected if each.shape == shape])
            axes = range(sizes.ndim)
            peaks = [sizes.max(tuple(set(axes) - {axis}), keepdims=True, initial=0) for axis in axes[1:] or [-1]]
            scale = np.broadcast_to(reduce(np.minimum, peaks)[0], shape).reshape(-1)
            if 0 < sizes.size < 16 * max(shape, default=1):  # too few entries to tell a channel's scale
                scale = np.maximum(scale, np.sort(sizes, None)[sizes.size // 4])
            scales[shape] = scale if sizes.size else np.zeros(1, np.float32)
        row = np.concatenate([scales[each.shape] for each in self.expected])
        return np.asarray(np.maximum(np.maximum(row, self._sizes), _TINY))

    @cached_property
    def _sizes(self) -> Array:
        sizes = self._distances([np.zeros_like(each) for each in self.expected])
        return np.where(np.isfinite(sizes), sizes, 0)

    @cached_property
    def _base(self) -> Array:
        share, rtol, atol, step, is_near_one, *_ = self.leeway
        if not is_float(self.expected[0]):
            return np.full(len(self._errors), step, np.float32)
        if atol is None:
            floor = 2 * LAST_BIT * float(np.clip(self._sizes.max(), 1, 16)) * is_near_one + _TINY
            return np.asarray(
                (share if rtol is None else rtol) * self._sizes + share * self._scales + floor + 1.001 * step
            )
        return np.asarray((share if rtol is None else rtol) * self._sizes + atol)


def largest_error(expected: Sequence[Array], actual: Sequence[Array]) -> float:
    return max(float(_distance(*pair).max()) for pair in zip(expected, actual))


def _distance(expected: Array, actual: Array) -> Array:
    """The absolute difference of each entry, as a flat array that is never empty."""
    if expected.shape != actual.shape or _kind(expected) != _kind(actual):
        return np.full(expected.size or 1, np.inf, np.float32)
    expected, actual = expected.reshape(-1), actual.reshape(-1)
    if not (differs := expected != actual).any():
        return np.zeros(expected.size or 1, np.float32)
    if expected.dtype.hasobject:
        return np.where(differs, np.inf, 0)
    if not is_float(expected):  # float64 may not tell two int64s apart
        return np.asarray(np.maximum(np.abs(expected.astype(np.float64) - actual), differs), np.float32)
    with np.errstate(all="ignore"):
        expected, actual = (each.astype(np.float32) if each.itemsize < 4 else each for each in (expected, actual))
        distance: Array = np.abs(expected - actual)
    if not np.isfinite(distance.max()):
        distance[np.isnan(distance)] = np.inf
        distance[~differs | (np.isnan(expected) & np.isnan(actual))] = 0
    return distance


def _root_mean_square(row: Array) -> float:
    return math.sqrt(np.mean(np.square(row, dtype=np.float64)))


def _median(row: Array) -> float:
    return float(np.partition(row, len(row) // 2)[len(row) // 2]) if len(row) else 0.0


def _kind(array: Array) -> tuple[bool, bool]:
    return is_float(array), array.dtype.hasobject


def _misfit(expected: Array, actual: Array) -> str:
    if expected.shape != actual.shape:
        return f"its shape is {list(actual.shape)}, but the source's is {list(expected.shape)}"
    if _kind(expected) != _kind(actual):
        return f"its type is {element_of(actual.dtype)}, but the source's is {element_of(expected.dtype)}"
    count = np.isinf(_distance(expected, actual)).sum()
    what = "the text" if actual.dtype.hasobject else "NaN or infinity"
    return f"{what} differs in {count} of its {expected.size} entries" if count else ""
