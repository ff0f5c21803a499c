"""How far a result may be from the source's, and how far it is."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from tensorferry.check.result import Gap
from tensorferry.ir import Array
from tensorferry.ir.types import element_of

# A float may be off by this share of its own size, and by as much of the largest entry in its tensor.
ROUNDING = {"float16": 2e-3, "bfloat16": 1.6e-2}
FLOAT32_ROUNDING = 5e-5
_ENOUGH_ENTRIES = 64  # for a share of them to mean something


class Tolerance(NamedTuple):
    """The default is for outputs. Integers must be equal unless `steps` says otherwise."""

    rtol: float | None = None
    atol: float | None = None
    of_largest: float = 0.0  # at least this share of the largest entry is allowed
    floor: float = 0.0  # and at least this much
    steps: int = 0
    lean: float = 1.0  # by how large a share of the entries those that are too high may outnumber those too low

    def relative(self, like: Array) -> float:
        return _rounding(like) if self.rtol is None else self.rtol

    def absolute(self, largest: float, like: Array) -> float:
        default = max(max(_rounding(like), self.of_largest) * largest, self.floor, float(np.finfo(np.float32).tiny))
        return default if self.atol is None else self.atol


def _rounding(like: Array) -> float:
    return ROUNDING[like.dtype.name] if like.itemsize == 2 else FLOAT32_ROUNDING


def is_float(array: Array) -> bool:
    return element_of(array.dtype).kind in ("float", "complex")


def largest(array: Array) -> float:
    """The greatest finite absolute value among floats, and 0 for any other array."""
    if not is_float(array):
        return 0.0
    sizes = np.abs(_widened(array))
    return float(sizes.max(initial=0, where=np.isfinite(sizes)))


def measure(expected: Array, actual: Array, tolerance: Tolerance) -> Gap:
    if expected.shape != actual.shape:
        return _misfit(f"its shape is {list(actual.shape)}, but the source's is {list(expected.shape)}")
    if is_float(expected) != is_float(actual) or expected.dtype.hasobject != actual.dtype.hasobject:
        return _misfit(f"its type is {element_of(actual.dtype)}, but the source's is {element_of(expected.dtype)}")
    differs = np.asarray(expected != actual)
    if not differs.any():
        return Gap(allowed=tolerance.absolute(largest(expected), expected) if is_float(expected) else tolerance.steps)
    if expected.dtype.hasobject:
        return _misfit(f"{differs.sum()} of its {differs.size} strings differ", float(differs.mean()))
    with np.errstate(all="ignore"):
        if is_float(expected):
            return _float_gap(expected.reshape(-1), actual.reshape(-1), tolerance)
        return _integer_gap(expected[differs], actual[differs], differs.size, tolerance)


def _misfit(problem: str, wrong: float = 1.0) -> Gap:
    return Gap(math.inf, 0.0, wrong, math.inf, problem)


def _widened(array: Array) -> Array:
    return array if array.itemsize >= 4 else array.astype(np.float32)


def _float_gap(expected: Array, actual: Array, tolerance: Tolerance) -> Gap:
    errors, sizes = np.abs(_widened(expected) - _widened(actual)), np.abs(_widened(expected))
    if not np.isfinite(errors.max()):
        special = ~(np.isfinite(expected) & np.isfinite(actual))
        differs = special & (expected != actual) & ~(np.isnan(expected) & np.isnan(actual))
        if differs.any():
            return _misfit(
                f"NaN or infinity differs in {differs.sum()} of its {differs.size} entries", float(differs.mean())
            )
        errors[special] = sizes[special] = 0
    allowed = tolerance.relative(expected) * sizes + tolerance.absolute(float(sizes.max()), expected)
    wrong = errors > allowed
    ratios = np.divide(errors, allowed, out=np.zeros_like(errors), where=errors > 0)
    at = (errors * wrong).argmax() if wrong.any() else errors.argmax()
    return Gap(float(errors[at]), float(allowed[at]), float(wrong.mean()), float(ratios.max()))


def _integer_gap(expected: Array, actual: Array, count: int, tolerance: Tolerance) -> Gap:
    """From the entries that differ, of `count` in all."""
    errors = np.maximum(np.abs(expected.astype(np.float64) - actual), 1)  # float64 may not tell two int64s apart
    error, wrong = float(errors.max()), float((errors > tolerance.steps).sum() / count)
    lean = abs(2 * int((actual > expected).sum()) - len(errors)) / count
    if not wrong and count >= _ENOUGH_ENTRIES and lean > tolerance.lean:
        problem = f"{lean:.0%} of its entries are off to one side, which rounding does not explain"
        return Gap(error, tolerance.steps, lean, lean / tolerance.lean, problem)
    return Gap(error, tolerance.steps, wrong, error / (tolerance.steps or 0.5))


def worst(gaps: Iterable[Gap]) -> Gap:
    return max(gaps, key=lambda gap: (not gap.agrees, gap.error, gap.excess))
