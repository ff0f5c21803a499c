"""Attention hides entries from a softmax with numbers like -1e9. Steps that reach so far lose the scores."""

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
    """Make each such constant only as large as it has to be, given the scores of these samples."""
    masks = [(op, found) for op in module.main.body.walk("tfl.const") if (found := _masked_by(op))]
    if not masks:
        return
    scores = list(dict.fromkeys(each for _, found in masks for each in found))
    depths = dict.fromkeys(scores, 0.0)
    with ExitStack() as closing:
        runner = Runner(module, scores, closing)
        for sample in samples:
            for value, array in runner.arrays(sample, scores).items():
                depths[value] = max(depths[value], float(np.ptp(np.where(np.abs(array) < _HUGE, array, 0))))
    for op, found in masks:
        array, depth = op.attrs["value"], 1.5 * max(depths[each] for each in found) + _MARGIN
        op.attrs["value"] = np.where(np.abs(array) < _HUGE, array, np.sign(array) * depth).astype(np.float32)


def _masked_by(constant: Op) -> list[Value]:
    """The inputs of the softmaxes that a huge constant leads to, if it leads nowhere else."""
    if not kinds.is_float(constant.result) or any(user.kind not in _PASS_ON for user in constant.result.users):
        return []
    if not np.abs(constant.attrs["value"]).max(initial=0) >= _HUGE:
        return []
    reached, seen, found = [constant.result], set(), []
    for value in reached:
        for user in value.users:
            if user.kind == "SOFTMAX":
                found.append(value)
            elif user.kind not in _PASS_ON | kinds.MEASURES:
                return []
            elif user not in seen:
                seen.add(user)
                reached += filter(kinds.is_float, user.results)
    return found
