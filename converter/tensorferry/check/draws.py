"""Models that draw random numbers, which no two runtimes do alike.

Each draw is held to the source's distribution. For all else the draws become inputs, so both models get the same ones.
"""

from __future__ import annotations

import math
import time
from collections.abc import Sequence

import numpy as np

from tensorferry.check.converted import Converted
from tensorferry.check.models import Model
from tensorferry.check.pieces import is_random, tensor_name
from tensorferry.data import Sample
from tensorferry.ir import Array, Module, Origin, Value
from tensorferry.ir.types import type_of
from tensorferry.runtimes.program import Answer

_ENOUGH_NUMBERS, _MOST_CALLS, _MOST_SECONDS = 20_000, 1000, 2
_FALSE_ALARMS = 1e-9  # how often two draws from one distribution may be called different
_SURELY_RANDOM = 20  # different results, after which a draw that always gives one is not just lucky


def has_draws(module: Module) -> bool:
    return any(is_random(op.results[0]) for op in module.walk() if op.is_used and op.results)


class Draws:
    """The draws that can be watched in both models. One inside a loop or a branch cannot."""

    def __init__(self, source: Model, converted: Converted) -> None:
        self._source, self._converted = source.view, converted
        body, watchable = self._source.module.main.body, self._source.loaded.facts.inner
        found = {tensor_name(op.result): op for op in body if op.results and is_random(op.result)}
        self.names = converted.shared(sorted(found.keys() & watchable), ends_too=True)
        self._origins = {name: found[name].origin or Origin(found[name].kind, name) for name in self.names}

    def as_inputs(self, samples: Sequence[Sample]) -> tuple[Model, Converted, list[Sample], list[Answer]]:
        """Turn the draws into extra inputs. Returns both models, the extended samples and the source's answers."""
        answers = self._source.run(samples, self.names)
        module = self._source.module.clone()
        body = module.main.body
        drawn = {tensor_name(op.result): op.result for op in body if op.results}
        for name in self.names:
            argument = Value(type_of(answers[0].inner[name]).with_shape(None), source=drawn[name].source)
            drawn[name].replace_with(argument)
            body.arguments.append(argument)
            module.main.argument_attrs.append({})
        longer = [[*sample, *each.inner.values()] for sample, each in zip(samples, answers)]
        return self._source.given(module, self.names), self._converted.given(self.names), longer, answers

    def fault(self, sample: Sample) -> str:
        """Run one extended sample many times, and describe the first draw whose distribution differs, or give ""."""
        inputs, given = sample[: -len(self.names)], dict(zip(self.names, sample[-len(self.names) :]))
        self._converted.shared(self.names, ends_too=True)

        def repeated(calls: int) -> list[list[Answer]]:
            return [side.run([inputs] * calls, self.names, [given] * calls) for side in (self._source, self._converted)]

        repeated(1)  # which loads the models anew
        start = time.perf_counter()
        repeated(4)
        affordable = 4 * _MOST_SECONDS / (time.perf_counter() - start)
        wanted = _ENOUGH_NUMBERS / max(min(array.size for array in given.values()), 1)
        sides = repeated(max(math.ceil(min(wanted, affordable, _MOST_CALLS)), 2))
        for name, (kind, node) in self._origins.items():
            if problem := _difference(*([each.inner[name] for each in side] for side in sides)):
                return f"{kind} {node!r} {problem}"
        return ""


def _difference(expected: Sequence[Array], actual: Sequence[Array]) -> str:
    if expected[0].size != actual[0].size:
        return f"draws {actual[0].size} numbers, and in the source {expected[0].size}"
    if expected[0].dtype.hasobject or not expected[0].size:
        return ""
    changes = max(len({each.tobytes() for each in expected}), int(np.sum(expected[0] != expected[1])))
    if changes >= _SURELY_RANDOM and len({each.tobytes() for each in actual}) == 1:
        return "draws the same numbers in each call"
    # The test of Kolmogorov and Smirnov: how far apart the shares of the numbers below some limit can be.
    sides = [np.sort(np.stack(side).astype(np.float64), None) for side in (expected, actual)]
    rounding = 1e-3 * np.abs(np.nan_to_num(sides[0], posinf=0, neginf=0)).mean() * (expected[0].dtype.kind not in "iu")
    distance = max(
        (np.searchsorted(own, own, "right") - np.searchsorted(other, own + rounding, "right")).max() / own.size
        for own, other in (sides, sides[::-1])
    )
    if distance <= math.sqrt(math.log(2 / _FALSE_ALARMS) / sides[0].size):
        return ""
    source, own = (f"a mean of {side.mean():.3g} and a deviation of {side.std():.3g}" for side in sides)
    return f"draws from another distribution, or from other operands: it has {own}, and the source {source}"
