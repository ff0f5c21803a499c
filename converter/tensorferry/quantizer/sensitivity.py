"""How much the outputs suffer from noise in each tensor.

One pass backwards through the graph, from random signs at the outputs, gives a gradient for every tensor. Noise of
variance v in a tensor then adds v times the sum of its squared gradients to the outputs' squared error. So the cost is
that of a few runs of the model, however many layers it has.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from tensorferry.ir import Array, Block, Op, Value
from tensorferry.ir.types import i8
from tensorferry.quantizer import kinds
from tensorferry.quantizer.gradients import RULES, SPLITS, Gradients
from tensorferry.quantizer.kinds import is_activation
from tensorferry.quantizer.running import Arrays, channels_of
from tensorferry.quantizer.steps import Range, steps_for


class Sensitivity:
    """Mean squared gradients of each tensor. They are scaled so that an output error of one tolerance counts as 1."""

    def __init__(
        self, body: Block, tolerances: Mapping[Value, float], ranges: Mapping[Value, Range], rng: np.random.Generator
    ) -> None:
        self._body, self._tolerances, self._rng, self._samples = body, tolerances, rng, 0
        self._ranges = ranges
        self._channels: dict[Value, Array] = {}
        self._coherent: dict[Value, Array] = {}
        self._readers: dict[tuple[Value, Op], float] = defaultdict(float)
        self._state: dict[object, Array] = {}

    def of_channels(self, value: Value) -> Array:
        return self._channels.get(value, np.zeros(channels_of(value))) / self._samples

    def to_int8(self, value: Value) -> Array:
        """As `of_channels`, but for int8 rounding. Entries within one step share their error, so it adds up."""
        return np.maximum(self.of_channels(value), self._coherent.get(value, 0) / self._samples)

    def through(self, value: Value, reader: Op) -> float:
        """The sensitivity to noise in `value` that only this reader sees."""
        coherence = self.to_int8(value).sum() / (self.of_channels(value).sum() or 1)
        return float(coherence * self._readers.get((value, reader), 0) / self._samples)

    def add(self, arrays: Arrays) -> None:
        """Take in one sample, with all its tensors."""
        self._samples += 1
        gradients: Arrays = {}
        with np.errstate(all="ignore"):
            for op in reversed(self._body.ops()):
                results = [self._settled(each, gradients, arrays) for each in op.results if is_activation(each)]
                for value, gradient in zip(op.operands, self._backwards(op, results, arrays)):
                    if gradient is not None and is_activation(value):
                        gradient = _summed_to(gradient, arrays[value].shape)
                        if len(value.users) > 1:
                            self._readers[value, op] += _energies(gradient, 1).item()
                        gradients[value] = gradients[value] + gradient if value in gradients else gradient
            for argument in filter(is_activation, self._body.arguments):
                self._settled(argument, gradients, arrays)

    def _settled(self, value: Value, gradients: Arrays, arrays: Arrays) -> Array:
        """Record a value's total gradient and return it. Entries that its op has clamped get none."""
        y = arrays[value]
        gradient = gradients.pop(value) if value in gradients else np.zeros_like(y)
        if value.op and (bounds := kinds.clamp_of(value.op)):
            gradient = gradient * (y > bounds.low if bounds.high == np.inf else (y > bounds.low) & (y < bounds.high))
        energies = _energies(gradient, channels_of(value))
        if not np.isfinite(energies).all():  # as at the root of zero
            gradient = np.nan_to_num(gradient, nan=0, posinf=0, neginf=0).clip(-1e15, 1e15)
            energies = _energies(gradient, channels_of(value))
        self._channels[value] = self._channels.get(value, 0) + energies
        if len(value.users) == 1:
            self._readers[value, next(iter(value.users))] += energies.sum()
        if y.size > len(energies) and not (value.op and value.op.kind in kinds.MOVES):
            self._coherent[value] = self._coherent.get(value, 0) + self._of_rounding(value, gradient, y)
        return gradient

    def _of_rounding(self, value: Value, gradient: Array, y: Array) -> Array:
        """The squared effect of really rounding each channel. The step is random, so no channel is exact by luck."""
        steps: Array = y * np.float32(self._rng.uniform(1, 1.5) / steps_for(self._ranges[value], i8).scales[0])
        steps -= np.rint(steps)
        rows = (-1, channels_of(value))
        effects = np.einsum("ij,ij->j", gradient.reshape(rows), steps.reshape(rows))
        return 12 * np.square(np.asarray(effects, np.float64))

    def _backwards(self, op: Op, results: list[Array], arrays: Arrays) -> Gradients:
        if not any(map(is_activation, (*op.operands, *op.results))) or op.kind in kinds.MEASURES:
            return []
        operands = [arrays.get(each, each.constant) for each in op.operands]
        if op.kind == "READ_VARIABLE":  # the next sample takes this for what a later call makes of the variable
            self._state[kinds.variable_of(op)] = results[0]
            return []
        if op.kind == "ASSIGN_VARIABLE":
            later = self._state.get(kinds.variable_of(op))
            return [None, later] if later is not None and later.shape == arrays[op.operands[1]].shape else []
        if not results:  # an end of the graph
            return [
                self._signs(arrays[each], self._tolerances[each] ** -2) if is_activation(each) else None
                for each in op.operands
            ]
        if op.kind in SPLITS:
            return SPLITS[op.kind](op, results, *operands)
        if op.kind in RULES and (found := RULES[op.kind](op, results[0], arrays[op.result], *operands)):
            return found
        energy = sum(_energies(each, 1).item() for each in results)
        return [self._signs(arrays[each], energy) if is_activation(each) else None for each in op.operands]

    def _signs(self, like: Array, energy: float) -> Array:
        size = np.float32(np.sqrt(energy / max(like.size, 1)))
        return np.where(self._rng.integers(0, 2, like.shape, bool), size, -size)


def ends(body: Block) -> list[Value]:
    """The float tensors that are outputs, or from which something else than floats is made, such as a class."""
    readers = (op for op in body if not any(map(is_activation, op.results)))
    read = (each for op in readers if op.kind not in kinds.MEASURES | kinds.VARIABLES for each in op.operands)
    return list(dict.fromkeys(filter(is_activation, read)))


def _energies(gradient: Array, channels: int) -> Array:
    rows = gradient.reshape(-1, channels)
    return np.asarray(np.einsum("ij,ij->j", rows, rows), np.float64)


def _summed_to(gradient: Array, shape: tuple[int, ...]) -> Array:
    if gradient.shape == shape:
        return gradient
    aligned = (1,) * (gradient.ndim - len(shape)) + shape
    return np.reshape(gradient.sum(tuple(axis for axis, size in enumerate(aligned) if size == 1)), shape)
