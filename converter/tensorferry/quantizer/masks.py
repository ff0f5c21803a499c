"""Attention hides entries from a softmax by adding numbers like -1e9. A range that wide leaves the scores no steps."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import ExitStack

import numpy as np

from tensorferry.data import Sample
from tensorferry.ir import Module, Op, Value
from tensorferry.quantizer import kinds
from tensorferry.quantizer.running import Runner

_HUGE = 5000  # old models use -10000
_PASS_ON = kinds.MOVES | {"ADD", "MUL", "SUB"}
_MARGIN = 16  # an entry this far below the greatest has a share of 1e-7


def soften_masks(module: Module, samples: Iterable[Sample]) -> None:
    """Shrink each mask constant until it is just large enough to hide the scores seen in these samples."""
    masks = [(op, found) for op in module.main.body.walk("tfl.const") if (found := _masked_by(op))]
    if not masks:
        return
    gains: dict[Value, float] = {}
    for _, found in masks:
        gains |= {value: min(gain, gains.get(value, 1)) for value, gain in found.items()}
    scores, depths = list(gains), dict.fromkeys(gains, 0.0)
    with ExitStack() as closing:
        runner = Runner(module, scores, closing)
        for sample in samples:
            for value, array in runner.arrays(sample, scores).items():
                unmasked = np.where(np.abs(array) < _HUGE * gains[value], array, 0)
                depths[value] = max(depths[value], float(np.ptp(unmasked)))
    for op, found in masks:
        array, depth = op.attrs["value"], max((1.5 * depths[each] + _MARGIN) / gain for each, gain in found.items())
        op.attrs["value"] = np.where(np.abs(array) < _HUGE, array, np.sign(array) * depth).astype(np.float32)


def _masked_by(constant: Op) -> dict[Value, float]:
    """The softmax inputs that a huge constant reaches, each with the factor by which it shrinks on the way.

    The result is empty if the constant is not huge, or if it also reaches anything else.
    """
    if not kinds.is_float(constant.result) or any(user.kind not in _PASS_ON for user in constant.result.users):
        return {}
    if not np.abs(constant.attrs["value"]).max(initial=0) >= _HUGE:
        return {}
    reached, gains, found = [constant.result], {constant.result: 1.0}, {}
    for value in reached:
        for user in value.users:
            if user.kind == "SOFTMAX":
                found[value] = gains[value]
            elif user.kind not in _PASS_ON | kinds.MEASURES:
                return {}
            else:
                gain = gains[value] * _shrinkage(user, value)
                for result in filter(kinds.is_float, user.results):
                    if gain < gains.get(result, 2):
                        gains[result] = gain
                        reached.append(result)
    return found


def _shrinkage(op: Op, masked: Value) -> float:
    """The factor by which the op makes a mask smaller, as in `softmax(masked / sqrt(depth))`. It is at most 1."""
    factors = (each.constant for each in op.operands if op.kind == "MUL" and each is not masked)
    return min((float(np.abs(x).min(initial=1, where=x != 0)) for x in factors if x is not None), default=1)
