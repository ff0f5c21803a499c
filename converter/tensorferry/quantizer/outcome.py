"""Quantizing with part of the samples, and judging the result on the others."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from tensorferry.data import Sample, Samples
from tensorferry.errors import BadInput, Blocker
from tensorferry.ir import Array, Module, Op
from tensorferry.progress import Counting
from tensorferry.quantizer.extremes import too_large
from tensorferry.quantizer.nearness import Nearness, has_classes, inner_errors, nearness, outputs_of
from tensorferry.quantizer.plan import Quantizer
from tensorferry.rewrite.blockers import refuse

_SHARE_APART, _MOST_APART = 6, 64  # one sample in six is kept apart
_TRACED = 4  # samples on which inner tensors are compared
_RESIZED = (
    "its size depends on the values and changes when they are rounded, so it cannot be compared with the float one",
    "end the model before the op that filters the values, with --output",
)


class Split:
    """Splits the samples: `apart` has those for judging, and iterating gives those for calibrating.

    A model with state needs its samples in order, so it is judged on the last ones.
    """

    def __init__(self, samples: Samples, is_stream: bool, seed: int) -> None:
        total = len(samples)
        if total < 2:
            raise BadInput(
                "--data holds one sample, but some are needed to quantize the model and others to judge the result",
                "give 100 or more, one after the other along the first axis, or as files in a folder",
            )
        count = min(max(total // _SHARE_APART, 1), _MOST_APART)
        drawn = np.random.default_rng(seed).choice(total, count, replace=False).tolist()
        self._samples, self._places = samples, set(range(total - count, total) if is_stream else drawn)
        self.apart: list[Sample] = []
        for at, sample in enumerate(samples):
            if not _are_finite(sample):
                raise BadInput(f"sample {at + 1:,} of --data has values that are NaN or infinite", "leave it out")
            if at in self._places:
                self.apart.append(sample)

    def __len__(self) -> int:
        return len(self._samples) - len(self._places)

    def __iter__(self) -> Iterator[Sample]:
        return (sample for at, sample in enumerate(self._samples) if at not in self._places)


def _are_finite(arrays: Iterable[Array]) -> bool:
    return all(np.isfinite(each).all() for each in arrays if each.dtype.kind == "f")


class Layer(NamedTuple):
    """One op of the float model.

    `share` is its estimated part in the outputs' squared error, and `weights` the part of that which is due to its
    weights. `error` is that of its result over its spread, where that was measured.
    """

    name: str
    op: str
    width: str
    share: float
    weights: float
    error: float | None = None

    def __str__(self) -> str:
        return f"{self.op} {self.name!r}"


class Outcome(NamedTuple):
    module: Module
    outputs: list[Nearness]
    layers: list[Layer]

    @property
    def score(self) -> float:
        return min((each.score for each in self.outputs), default=100)


class Wishes(NamedTuple):
    activations: str | None
    floor: float
    seed: int
    traces: bool  # whether each layer's error is wanted, even above the floor
    mode: str | None  # the target's --quantized, if it has that option
    only_int8: Collection[str]  # kinds of op


def quantize_module(module: Module, samples: Split, wishes: Wishes, counting: Counting) -> Outcome:
    """Quantize and measure the result. If the chosen widths miss the floor, int16 is tried everywhere."""
    activations, floor, seed, traces, mode, only_int8 = wishes
    wanted, classes = outputs_of(module, samples.apart), has_classes(module)
    quantizer = Quantizer(module, samples, len(samples), seed, only_int8, counting)
    if not all(map(_are_finite, wanted)):
        raise too_large("an output")
    choice = quantizer.choice

    def attempt(wide: Collection[Op]) -> Outcome:
        integers = quantizer.quantized(wide, mode)
        sides = list(zip(module.main.outputs, wanted, outputs_of(integers, samples.apart), classes))
        resized = (name for (name, _), old, new, _ in sides if any(a.shape != b.shape for a, b in zip(old, new)))
        refuse("the model cannot be quantized", [Blocker("output", (name,), *_RESIZED) for name in resized])
        ranges = quantizer.ranges.narrow
        outputs = [
            nearness(name, old, new, is_classes, ranges.get(value)) for (name, value), old, new, is_classes in sides
        ]
        return Outcome(integers, outputs, [])

    wide = choice.best() if activations is None else choice.widest if activations == "int16" else set()
    outcome = attempt(wide)
    if outcome.score < floor and activations is None and wide != choice.widest:
        outcome = attempt(wide := choice.widest)
    errors = inner_errors(module, outcome.module, samples.apart[:_TRACED]) if traces or outcome.score < floor else {}
    noise = choice.noise_by_op(wide)
    total = sum(noise.values()) or 1
    layers = [
        Layer(
            op.origin.name if op.origin else "",
            op.kind,
            "int16" if op in wide else "int8",
            own / total,
            quantizer.weight_noise.get(op, 0) / (own or 1),
            errors.get(op.result) if op.results else None,
        )
        for op, own in noise.items()
    ]
    return outcome._replace(layers=layers)


def blame(layers: Iterable[Layer], activations: str | None) -> list[str]:
    """Sentences on where the error comes from, and on what to try."""
    layers = list(layers)
    shares: dict[str, float] = defaultdict(float)  # the rounds of a loop have the same name
    for each in layers:
        shares[f"the weights of {each}"] += each.share * each.weights
        shares[f"the {each.width} result of {each}"] += each.share * (1 - each.weights)
    worst = [part for part in sorted(shares, key=shares.__getitem__, reverse=True)[:3] if shares[part] >= 0.05]
    lines = [f"{shares[part]:.0%} of the rounding error comes from {part}" for part in worst]
    measured = [(each, each.error) for each in layers if each.error is not None]
    if measured:
        large = max(error for _, error in measured) / 3
        onset = next(each for each, error in measured if error >= large)
        lines.append(f"the error first grows large at {onset}, to {onset.error:.0%} of its spread")
    if activations == "int8":
        lines.append("leave out --activations int8, so that such layers get int16")
    elif worst or measured:
        lines.append(
            "if these are near an end of the model, cut them off with --input or --output and run them in floats"
        )
    return [*lines, "give more samples, scaled as the model expects; or lower --floor if this is near enough"]
