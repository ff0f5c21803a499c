"""Making up inputs. A model does not say what it accepts, so the source is tried on several kinds."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np

from tensorferry.check.comparison import is_float
from tensorferry.check.domains import (
    holds_splits,
    is_divisor,
    is_sample_rate,
    known_words,
    plain_kind,
    real_range,
    row_count,
)
from tensorferry.check.models import Model
from tensorferry.check.pieces import LEAVES_TIES_OPEN
from tensorferry.check.sizes import Plan, Shapes, plans
from tensorferry.data.fitting import Sample, by_input
from tensorferry.errors import BadInput, CannotRun
from tensorferry.ir import Array, Value
from tensorferry.ir.types import string
from tensorferry.limits import MAX_RUN_BYTES
from tensorferry.runtimes.program import Answer, Died, TensorSpec
from tensorferry.text import byte_size

SAMPLES = 3
CALLS_WITH_STATE = 8
_MOST_DEATHS = 2  # crashes of the source's runtime before giving up; each restart costs seconds
_MOST_TRIES = 200
_WORDS = b"the quick brown fox 0 1 42".split()
# Two markers that stand in for a range. No real range ends below its start.
_COUNTING = 0, -1  # the values 0, 1, 2 and so on
_SPLITS = 0, -2  # the row ends of a ragged tensor


class Recipe(NamedTuple):
    """One way to make up values.

    `floats` and `integers` are the ranges for inputs of which nothing is known. Integer inputs take the ranges in turn.
    """

    floats: tuple[float, float]
    integers: Sequence[tuple[int, int]]
    smooth: bool = False  # noise averages out in a deep network, and saturates a quantized one
    coarse: bool = False  # floats lie on a grid, so that there are ties and zeros, and sequences end in padding
    batch: int = 1  # where that size is open
    words: bool = True


_USUAL = (
    Recipe((-1, 1), [(1, 9)]),
    Recipe((0, 1), [(0, 1)], smooth=True),
    Recipe((-4, 4), [(-9, 9)], smooth=True, coarse=True, batch=3),
)
_CAUTIOUS = Recipe((0.25, 0.75), [(1, 1)]), Recipe((0.25, 0.75), [(0, 0)], words=False)
# For integers that are sizes, axes, permutations and the like.
_PARTICULAR = (1, 1), (0, 0), _COUNTING, (2, 2), _SPLITS


class Trial(NamedTuple):
    """Samples, with what the source answers."""

    samples: list[Sample]
    answers: list[Answer]

    @property
    def is_finite(self) -> bool:
        return all(np.isfinite(array).all() for each in self.answers for array in each.outputs if is_float(array))


class Sampler:
    """`inputs` are those of the source, with the sizes that either version of the model fixes."""

    def __init__(
        self, source: Model, inputs: Sequence[TensorSpec], ranges: Mapping[str, tuple[float, float]], seed: int
    ) -> None:
        self._source, self._module, self._inputs = source, source.module, inputs
        self._random = np.random.default_rng(seed)
        self._errors: list[CannotRun] = []
        given, arguments = by_input(inputs, ranges), self._module.main.body.arguments
        self._rows = [None if each.name in given else row_count(self._module, x) for each, x in zip(inputs, arguments)]
        self._ranges = [given.get(own[0].name) or _known_range(*own) for own in zip(inputs, arguments, self._rows)]
        self._has_ties = not any(map(LEAVES_TIES_OPEN.search, set(map(plain_kind, self._module.walk()))))

    def trials(self, stateful: bool) -> Iterator[Trial]:
        """Samples on which the source runs, for one choice of the open sizes after another. There is at least one."""
        count = CALLS_WITH_STATE if stateful else SAMPLES
        usual = [recipe._replace(batch=1) for recipe in _USUAL] if stateful else list(_USUAL)
        empty, has_run, seen = [], False, []
        for plan in plans(self._module, self._inputs):
            if (shapes := self._shapes(plan, 0, 1)) not in seen:
                seen.append(shapes)
                if found := self._best(plan.unvaried() if stateful else plan, usual, count, len(seen) <= 2):
                    has_run = True
                    if any(array.size for each in found.answers for array in each.outputs):
                        yield found
                    else:
                        empty.append(found)
        yield from empty
        if not has_run:
            hint = "give its shapes with --input, or real inputs with --data"
            raise CannotRun(f"on made-up inputs, {self._errors[0].reason}", hint)

    def _best(self, plan: Plan, usual: Sequence[Recipe], count: int, is_thorough: bool) -> Trial | None:
        """Samples from the recipes that give finite results, or else from those on which the source runs at all."""
        if (found := self._tried(plan, usual, count)) and found.is_finite:
            return found
        singly = [] if self._deaths else [recipe._replace(batch=1) for recipe in usual]
        unknown = sum(each.element.is_integer and not known for each, known in zip(self._inputs, self._ranges))
        particular = [Recipe((0.25, 0.75), own) for own in product(_PARTICULAR, repeat=min(unknown, 3)) if own]
        running: dict[int, tuple[Recipe, Trial]] = {}
        for recipes in singly, _CAUTIOUS[: 1 if self._deaths else 2], particular * is_thorough:
            for recipe in recipes:
                if len(running) < 2 * SAMPLES and (one := self._tried(plan, [recipe], 1)):
                    running[len(running)] = recipe, one
            if finite := [recipe for recipe, one in running.values() if one.is_finite]:
                break
        if not (chosen := finite or [recipe for recipe, _ in running.values()]):
            return found
        batched = [*(chosen * SAMPLES)[: SAMPLES - 1], chosen[-1]._replace(batch=usual[-1].batch)]
        tries = (self._tried(*each, count) for each in ((plan, batched), (plan, chosen), (plan.unvaried(), chosen)))
        return next(filter(None, tries), found or running[0][1])

    @property
    def _deaths(self) -> int:
        return sum(isinstance(error, Died) for error in self._errors)

    def _tried(self, plan: Plan, recipes: Sequence[Recipe], count: int) -> Trial | None:
        if self._deaths >= _MOST_DEATHS or len(self._errors) >= _MOST_TRIES:
            return None
        chosen = [recipes[at % len(recipes)] for at in range(count)]
        samples = [self._sample(recipe, self._shapes(plan, at, recipe.batch)) for at, recipe in enumerate(chosen)]
        try:
            return Trial(samples, self._source.run(samples, budget=self._source.budget))
        except CannotRun as error:
            if error.hint:  # other inputs would not help
                raise
            self._errors.append(error)
            return None

    def _shapes(self, plan: Plan, sample: int, batch: int) -> Shapes:
        return plan.shapes(self._module, self._inputs, sample, batch)

    def _sample(self, recipe: Recipe, shapes: Shapes) -> Sample:
        if (size := 8 * sum(map(math.prod, shapes))) > MAX_RUN_BYTES:
            raise CannotRun(f"making up its inputs would take {byte_size(size)}", "set smaller sizes with --input")
        arrays, turn = [], 0
        for at, (input, value, shape) in enumerate(zip(self._inputs, self._module.main.body.arguments, shapes)):
            known, element = self._ranges[at], input.element
            if not known and is_sample_rate(value):
                known = 16_000, 16_000
            if element.is_integer and not known:
                known, turn = recipe.integers[turn % len(recipe.integers)], turn + 1
            if known in (_COUNTING, _SPLITS):
                array = np.arange(math.prod(shape)).reshape(shape)
                if known == _SPLITS:
                    others = [each[0] for each in (*shapes[:at][::-1], *shapes[at + 1 :]) if each]
                    rows, total = max(array.size - 1, 1), (others or [1])[0]
                    array = np.minimum(array + array**2 * max(total - rows, 0) // rows**2, total)
                arrays.append(np.asarray(array, element.dtype))
                continue
            array = self._array(input, shape, known, recipe, is_whole=bool(self._rows[at]))
            if _is_mask(input) and array.size and array.ndim:
                array[..., : None if recipe.smooth else 1] = 1
            if recipe.coarse and len(shape) == 2 and (_is_mask(input) or self._rows[at]):
                array[0, (2 * shape[1] + 2) // 3 :] = 0
            if element.is_integer and is_divisor(value):
                array[array == 0] = 1
            arrays.append(array)
        return arrays

    def _array(
        self,
        input: TensorSpec,
        shape: tuple[int, ...],
        known: tuple[float, float] | None,
        recipe: Recipe,
        is_whole: bool,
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
        if element.kind in ("float", "complex") and not is_whole:
            is_image = len(shape) == 4 and shape[-1] == 3 and recipe.floats[1] > 1
            low, high = known or ((0, 255) if is_image else recipe.floats)
            if recipe.coarse and self._has_ties:
                steps = 2 * 255 if known else 255 if is_image else 16  # half steps of a quantizer, pixels, or halves
                unit = np.rint(unit * steps) / steps
            values = low + (high - low) * unit
            if element.kind == "complex":
                values = values + 1j * (low + (high - low) * self._unit(shape, smooth=False))
            return np.asarray(values, element.dtype)
        assert known
        low = max(math.ceil(known[0]), element.finite_bounds[0])
        high = min(math.floor(known[1]), element.finite_bounds[1])
        if low > high:
            raise BadInput(f"the --range of input {input.name!r} holds no {element} value")
        return np.asarray(np.minimum(np.floor(low + (high - low + 1) * unit), high), element.dtype)

    @cached_property
    def _words(self) -> list[bytes]:
        return known_words(self._module) + _WORDS

    def _unit(self, shape: tuple[int, ...], smooth: bool) -> Array:
        """Random values from 0 to 1. Smooth ones are a random walk along the long axes, with a little noise."""
        noise = np.asarray(self._random.random(shape))
        if not smooth or noise.size <= 256:
            return noise
        walk = noise
        for axis in (axis for axis, size in enumerate(shape) if size > 8):
            walk = np.cumsum(walk - walk.mean(axis, keepdims=True), axis)
        return np.asarray(0.9 * (walk - walk.min()) / np.ptp(walk) + 0.1 * noise)


def _known_range(input: TensorSpec, value: Value, rows: int | None) -> tuple[float, float] | None:
    element = input.element
    if element.kind == "bool" or (element.is_integer and input.quantization and element.bits <= 16):
        return element.bounds
    if _is_mask(input):
        return 0, 1
    if holds_splits(input):
        return _SPLITS
    if rows:
        return 0, rows - 1
    return element.bounds if element.is_integer and element.bits == 8 else real_range(value)


def _is_mask(input: TensorSpec) -> bool:
    """Whether the input is an attention mask, going by its name. Such an input must not be all zeros."""
    return "mask" in input.name.lower() and input.element.kind in ("bool", "int") and not input.quantization
