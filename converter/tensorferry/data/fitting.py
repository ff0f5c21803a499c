"""Fitting what a user gives to the names, shapes and types of a model's inputs."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from operator import methodcaller
from typing import NamedTuple, TypeVar

import numpy as np

from tensorferry.errors import BadInput, no_such
from tensorferry.ir import Array, Element, Quantization
from tensorferry.ir.types import string
from tensorferry.runtimes.program import TensorSpec

T = TypeVar("T")
Sample = list[Array]  # one array for each input


class Part(NamedTuple):
    """The samples of one file."""

    size: int
    read: Callable[[], Iterator[Sample]]


def simplified(name: str) -> str:
    """A name without the prefixes, suffixes, case and punctuation that converters tend to change."""
    return re.sub(r"[^a-z0-9]+", "_", name.removeprefix("serving_default_").removesuffix(":0").lower()).strip("_")


def position_of(name: str, names: Sequence[str]) -> int | None:
    """Where the name stands, if "x", "x:0" and "serving_default_x:0" count as the same."""
    for spelling in str, methodcaller("removesuffix", ":0"), simplified:
        if len(matches := [at for at, each in enumerate(names) if spelling(each) == spelling(name)]) == 1:
            return matches[0]
    return None


def by_input(inputs: Sequence[TensorSpec], named: Mapping[str, T]) -> dict[str, T]:
    """The same mapping, with each key spelled as the model spells that input."""
    known, found = [each.name for each in inputs], {}
    for name, value in named.items():
        if (at := position_of(name, known)) is None:
            raise no_such("input", name, known)
        found[known[at]] = value
    return found


def to_steps(real: Array, element: Element, quantization: Quantization) -> Array:
    """Quantize floats as LiteRT's QUANTIZE does: divide in float32, and round ties away from zero."""
    ratio = (real.astype(np.float32) / np.float32(quantization.scales[0])).astype(np.float64)
    steps = np.trunc(ratio + np.copysign(0.5, ratio)) + quantization.zero_points[0]
    return np.asarray(np.clip(steps, *element.bounds), element.dtype, order="C")


def to_real(steps: Array, quantization: Quantization) -> Array:
    return np.asarray((steps.astype(np.float64) - quantization.zero_points[0]) * quantization.scales[0], np.float32)


def typed(input: TensorSpec, array: Array) -> Array:
    """Convert to the input's type. For a quantized input, floats are real values and integers are the stored ones."""
    is_text = array.dtype.kind in "OSU"
    if is_text and input.element is string:
        texts = [each.encode() if isinstance(each, str) else bytes(each) for each in array.flat]
        return np.array(texts, object).reshape(array.shape)
    if input.quantization and array.dtype.kind == "f" and np.isfinite(array).all():
        low, high = to_real(np.add(input.element.bounds, (-1, 1)), input.quantization)
        if 2 * np.count_nonzero((array < low) | (array > high)) > array.size:
            reason = f"input {input.name!r} is quantized to {low:.3g} to {high:.3g}, but most of --data lies outside"
            raise BadInput(reason, "give real values as floats, or the stored ones as integers")
        return to_steps(array, input.element, input.quantization)
    if not is_text and input.element is not string and (array.dtype.kind != "V" or array.dtype == input.element.dtype):
        with np.errstate(invalid="ignore", over="ignore"):
            converted = (array if input.element.kind == "complex" else array.real).astype(input.element.dtype, "C")
        if _keeps_values(array, converted, may_round=input.element.kind in ("float", "complex")):
            return converted
    raise BadInput(f"input {input.name!r} is {input.element}, which cannot hold the {array.dtype} values of --data")


def _keeps_values(given: Array, converted: Array, may_round: bool) -> bool:
    """Rounding may move a number. It may not make it infinite, or drop its imaginary part."""
    if not may_round:
        return np.array_equal(converted, given)
    loses_imaginary = np.iscomplexobj(given) and not np.iscomplexobj(converted) and given.imag.any()
    return not loses_imaginary and np.array_equal(np.isfinite(converted), np.isfinite(given))
