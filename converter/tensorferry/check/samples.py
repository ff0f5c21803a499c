"""Making up inputs. A model does not say what it accepts, so the source is tried on several kinds."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tensorferry.check.domains import is_divisor, known_words, real_range, row_count
from tensorferry.check.tolerance import is_float
from tensorferry.data.fitting import Sample, by_input
from tensorferry.errors import BadInput, CannotRun
from tensorferry.ir import Array, Module, Value
from tensorferry.ir.types import string
from tensorferry.limits import MAX_RUN_BYTES
from tensorferry.runtimes.program import Answer, Died, TensorSpec
from tensorferry.schemas.tflite import STORED_SHAPE
from tensorferry.text import byte_size

Run = Callable[[Sequence[Sample]], list[Answer]]
SAMPLES = 3
CALLS_WITH_STATE = 8
_MOST_DEATHS = 2  # of the source's runtime, each of which costs seconds
_WORDS = b"the quick brown fox 0 1 42".split()


class Recipe(NamedTuple):
    """The ranges are for inputs of which nothing is known."""

    floats: tuple[float, float]
    integers: tuple[int, int]
    smooth: bool = False  # noise averages out in a deep network, and saturates a quantized one
    coarse: bool = False  # floats lie on a grid, so that there are ties and zeros
    batch: int = 1  # where that size is open
    words: bool = True


_USUAL = (
    Recipe((-1, 1), (1, 9)),
    Recipe((0, 1), (0, 1), smooth=True),
    Recipe((-4, 4), (-9, 9), smooth=True, coarse=True, batch=2),
)
_CAUTIOUS = Recipe((0.25, 0.75), (1, 1)), Recipe((0.25, 0.75), (0, 0), words=False)
# What an open size becomes in each attempt, in images and in other tensors. The last takes what a .tflite stores.
_OPEN_SIZES = (64, 12), (32, 32), (224, 128), (28, 28), (256, 16000), (512, 48000), (1, 1)


class Trial(NamedTuple):
    """Samples, with what the source answers."""

    samples: list[Sample]
    answers: list[Answer]

    @property
    def is_finite(self) -> bool:
        return all(np.isfinite(array).all() for each in self.answers for array in each.outputs if is_float(array))


class Sampler:
    """`inputs` are those of the module, with the sizes that either version of the model fixes."""

    def __init__(
        self, module: Module, inputs: Sequence[TensorSpec], ranges: Mapping[str, tuple[float, float]], seed: int
    ) -> None:
        self._module, self._inputs, self._random = module, inputs, np.random.default_rng(seed)
        self._errors: list[CannotRun] = []
        given = by_input(inputs, ranges)
        self._ranges = [
            given.get(each.name) or self._known_range(value) for each, value in zip(inputs, module.main.body.arguments)
        ]

    def accepted_by(self, run: Run, stateful: bool) -> Iterator[Trial]:
        """Samples on which the source runs, for one choice of the open sizes after another. There is at least one."""
        count = CALLS_WITH_STATE if stateful else SAMPLES
        usual = [recipe._replace(batch=1) for recipe in _USUAL] if stateful else list(_USUAL)
        has_open_sizes = any(each.shape is None or None in each.shape[1:] for each in self._inputs)
        empty, has_run = [], False
        for attempt in range(len(_OPEN_SIZES) if has_open_sizes else 1):
            if found := self._best(run, usual, attempt, count):
                has_run = True
                if any(array.size for each in found.answers for array in each.outputs):
                    yield found
                else:
                    empty.append(found)
        yield from empty
        if not has_run:
            hint = "give its shapes with --input, or real inputs with --data"
            raise CannotRun(f"on made-up inputs, {self._errors[0].reason}", hint)

    def _best(self, run: Run, usual: Sequence[Recipe], attempt: int, count: int) -> Trial | None:
        """From the recipes that give finite results, or else from those that run at all."""
        if (found := self._tried(run, usual, attempt, count)) and found.is_finite:
            return found
        running: dict[Recipe, Trial] = {}
        for recipes in [recipe._replace(batch=1) for recipe in usual], _CAUTIOUS:
            running |= {recipe: one for recipe in recipes if (one := self._tried(run, [recipe], attempt, 1))}
            if finite := [recipe for recipe, one in running.items() if one.is_finite]:
                break
        return self._tried(run, finite or list(running), attempt, count) or found if running else found

    def _tried(self, run: Run, recipes: Sequence[Recipe], attempt: int, count: int) -> Trial | None:
        if sum(isinstance(error, Died) for error in self._errors) >= _MOST_DEATHS:
            return None
        samples = [self._sample(recipes[at % len(recipes)], attempt) for at in range(count)]
        try:
            return Trial(samples, run(samples))
        except CannotRun as error:
            if error.hint:  # other inputs would not help
                raise
            self._errors.append(error)
            return None

    def _known_range(self, input: Value) -> tuple[float, float] | None:
        element = input.element
        if element.kind == "bool" or (element.is_integer and input.type.quantization and element.bits <= 16):
            return element.bounds
        if rows := row_count(self._module, input):
            return 0, rows - 1
        return element.bounds if element.is_integer and element.bits == 8 else real_range(input)

    def _sample(self, recipe: Recipe, attempt: int) -> Sample:
        stored = [attrs.get(STORED_SHAPE) for attrs in self._module.main.argument_attrs]
        shapes = [_shape(each, recipe.batch, attempt, own) for each, own in zip(self._inputs, stored)]
        if (size := 8 * sum(map(math.prod, shapes))) > MAX_RUN_BYTES:
            raise CannotRun(f"making up its inputs would take {byte_size(size)}", "set smaller sizes with --input")
        arrays = [self._array(*each, recipe) for each in zip(self._inputs, shapes, self._ranges)]
        for array, input in zip(arrays, self._module.main.body.arguments):
            if input.element.is_integer and is_divisor(input):
                array[array == 0] = 1
        return arrays

    def _array(
        self, input: TensorSpec, shape: tuple[int, ...], known: tuple[float, float] | None, recipe: Recipe
    ) -> Array:
        element = input.element
        if element is string:
            picks = self._random.integers(len(self._words), size=math.prod(shape))
            return np.array([self._words[at] if recipe.words else b"" for at in picks], object).reshape(shape)
        if element.kind == "opaque":
            raise CannotRun(
                f"no values can be made up for input {input.name!r}, a {element}", "cut it off with --input"
            )
        unit = self._unit(shape, recipe.smooth)
        if element.kind in ("float", "complex"):
            is_image = len(shape) == 4 and shape[-1] == 3 and recipe.floats[1] > 1
            low, high = known or ((0, 255) if is_image else recipe.floats)
            if recipe.coarse:
                steps = (
                    2 * 255 if known else 255 if is_image else 16
                )  # halves of a quantization step, pixels, or halves
                unit = np.rint(unit * steps) / steps
            values = low + (high - low) * unit
            if element.kind == "complex":
                values = values + 1j * (low + (high - low) * self._unit(shape, smooth=False))
            return np.asarray(values, element.dtype)
        low, high = known or recipe.integers
        low, high = max(math.ceil(low), element.bounds[0]), min(math.floor(high), element.bounds[1])
        if low > high:
            raise BadInput(f"the --range of input {input.name!r} holds no {element} value")
        return np.asarray(np.minimum(np.floor(low + (high - low + 1) * unit), high), element.dtype)

    @cached_property
    def _words(self) -> list[bytes]:
        return known_words(self._module) + _WORDS

    def _unit(self, shape: tuple[int, ...], smooth: bool) -> Array:
        """From 0 to 1. A smooth one is a random walk along its long axes, with a little noise on it."""
        noise = np.asarray(self._random.random(shape))
        if not smooth or noise.size <= 256:
            return noise
        walk = noise
        for axis in (axis for axis, size in enumerate(shape) if size > 8):
            walk = np.cumsum(walk - walk.mean(axis, keepdims=True), axis)
        return np.asarray(0.9 * (walk - walk.min()) / np.ptp(walk) + 0.1 * noise)


def _shape(input: TensorSpec, batch: int, attempt: int, stored: Sequence[int] | None) -> tuple[int, ...]:
    side, length = _OPEN_SIZES[attempt]
    if input.shape is None:
        guesses = (batch, length), (), (batch, 64, 64, 3), (batch, 64, 64, 1), (batch,), (batch, 64, 40), (1, 1)
        return guesses[attempt]
    rank = len(input.shape)
    chosen = [batch, length, length]
    if rank > 3:  # the last size is that of the channels, unless the second one is
        chosen = [batch, *[side] * (rank - 2), side if input.shape[1] in (1, 3, 4) else 3]
    if input.shape == (None, None, 3):  # one image
        chosen = [side, side, 3]
    fallback = stored if stored and length == 1 else chosen
    return tuple(other if size is None else size for size, other in zip(input.shape, fallback))
