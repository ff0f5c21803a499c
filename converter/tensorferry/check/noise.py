"""Measuring rounding: the source runs again on inputs that are moved a little, and on its other kernels."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tensorferry.check.comparison import LAST_BIT, Comparison, is_float, ordinary_sizes
from tensorferry.errors import CannotRun
from tensorferry.ir import Array, Value

_PAST_A_TIE = 2.0**-14  # far more than float32 rounding adds up to in a deep model, and far less than a real fault


class Nudge(NamedTuple):
    """Moves each entry up or down by `size`, as a share of the entry or, if it `is_coarse`, of the tensor's range."""

    size: float
    seed: int
    is_coarse: bool = False
    sign: int = 1

    def __call__(self, array: Array, value: Value) -> Array:
        signs = self.sign * (2 * np.random.default_rng([self.seed, array.size]).integers(2, size=array.shape) - 1)
        if not array.size or not (is_float(array) or (self.is_coarse and value.type.quantization)):
            return array
        with np.errstate(all="ignore"):
            if not is_float(array):
                steps = max(round(self.size * 2 ** min(value.element.bits, 16)), 1)
                return np.asarray(np.clip(array + signs * steps, *value.element.bounds), array.dtype)
            if self.is_coarse:
                return np.asarray(array + signs * self.size * float(ordinary_sizes(array).max()), array.dtype)
            moved = np.asarray(array * (1 + signs * self.size), array.dtype)
            # A number that fits in float16 is probably exact, so a tie that it causes is real and it stays in place.
            return moved if self.size > 2 * LAST_BIT else np.where(array == array.real.astype(np.float16), array, moved)


# Gives the source's values of each compared tensor in each sample: after a nudge, or with None on its other kernels.
Rerun = Callable[[Nudge | None], Sequence[Sequence[Array]]]


def measure_noise(comparisons: Sequence[Comparison], rerun: Rerun, grain: float) -> bool:
    """Widen the tolerances round by round until all agree. Returns whether the last, loosest round was needed."""
    for nudges, is_last in _rounds(grain):
        unsettled = [each for each in comparisons if not (each.gap.agrees or each.is_prescribed)]
        unsettled = [each for each in unsettled if each.leeway.has_ties or not is_last]
        if not unsettled:
            return False
        runs = []
        for nudge in nudges:
            try:
                runs.append(rerun(nudge))
            except CannotRun:
                break
        for comparison, *own in zip(comparisons, *runs):
            if own and comparison in unsettled:
                comparison.allow(own, finds_ties=is_last)
    return True


def _rounds(grain: float) -> Iterator[tuple[Sequence[Nudge | None], bool]]:
    is_coarse = grain > LAST_BIT
    for seeds in [(0, 1, 2)] if is_coarse else [(0,), (1, 2)]:
        yield [Nudge(grain, seed, is_coarse) for seed in seeds], False
    yield [None], False
    # Of two opposite nudges, one crosses a tie.
    yield (
        [Nudge(4 * grain if is_coarse else _PAST_A_TIE, seed, is_coarse, sign) for seed in (3, 4) for sign in (1, -1)],
        True,
    )
