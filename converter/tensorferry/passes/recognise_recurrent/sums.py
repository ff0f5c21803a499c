"""Reading a gate as an activation of a weighted sum, however the products were fused, split or joined."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from tensorferry import ops as core
from tensorferry.ir import Array, Value

_MOST_STEPS = 8
_CLAMPS: dict[tuple[float, float], str] = {(0, math.inf): "relu", (0, 1): "unit_clamp"}


class NotACell(Exception):
    """The loop is not the layer that it was taken for."""


class Sum(NamedTuple):
    """Values times constant matrices, values that are added as they are, and a constant."""

    products: dict[Value, Array]
    others: list[Value]
    bias: Array

    def plus(self, other: Sum) -> Sum:
        if not self.products.keys().isdisjoint(other.products):
            raise NotACell
        return Sum(self.products | other.products, self.others + other.others, self.bias + other.bias)

    def times(self, factor: float) -> Sum:
        if self.others:
            raise NotACell
        return Sum({each: matrix * factor for each, matrix in self.products.items()}, [], self.bias * factor)

    def matrices(self, *factors: Value) -> list[Array]:
        """The matrices of these values, if the sum has no other terms."""
        if self.others or self.products.keys() != set(factors):
            raise NotACell
        return [self.products[factor] for factor in factors]


def _width(value: Value) -> int:
    shape = value.type.shape
    if shape is None or len(shape) != 2 or not isinstance(shape[1], int):
        raise NotACell
    return shape[1]


def _uncut(value: Value, start: int) -> tuple[Value, int]:
    """The matrix that a value is some columns of, and where its column `start` lies there."""
    while op := value.op:
        if op.name == core.split.name and op.attrs["axis"] == 1:
            start += sum(op.attrs["sizes"][: op.results.index(value)])
        elif op.name == core.slice_.name and op.attrs == {"axes": (1,), "steps": ()}:
            if (starts := op.operands[1].constant) is None:
                break
            start += starts.item()
        else:
            break
        value = op.operands[0]
    return value, start


def _number(value: Value) -> float | None:
    return None if value.constant is None or value.constant.size != 1 else value.constant.item()


def _clamped(value: Value) -> tuple[Value, float, float]:
    """What a value is a clamp of, and the bounds. It may be spelled as a minimum and a maximum."""
    if op := value.defined_by(core.clamp.name):
        return op.operands[0], op.attrs["low"], op.attrs["high"]
    bounds = {core.maximum.name: -math.inf, core.minimum.name: math.inf}
    seen = []
    while (op := value.defined_by(*bounds)) and op.name not in seen and (bound := _number(op.operands[1])) is not None:
        seen.append(op.name)
        value, bounds[op.name] = op.operands[0], bound
    return value, bounds[core.maximum.name], bounds[core.minimum.name]


def activation_of(value: Value) -> tuple[str, Value]:
    """The activation that gives this value, and its operand."""
    if op := value.defined_by(core.sigmoid.name, core.tanh.name):
        return op.kind, op.operands[0]
    operand, *bounds = _clamped(value)
    if name := _CLAMPS.get((bounds[0], bounds[1])):
        return name, operand
    raise NotACell


def gate_of(value: Value) -> tuple[str, Sum]:
    whole, start = _uncut(value, 0)
    if op := whole.defined_by(core.hard_sigmoid.name):
        total = _columns(op.operands[0], start, _width(value), _MOST_STEPS)
        return "unit_clamp", total._replace(bias=total.bias + 3).times(1 / 6)
    name, operand = activation_of(whole)
    return name, _columns(operand, start, _width(value), _MOST_STEPS)


def sum_of(value: Value) -> Sum:
    return _columns(value, 0, _width(value), _MOST_STEPS)


def _columns(value: Value, start: int, count: int, steps: int) -> Sum:
    zeros = np.zeros(count, value.element.dtype)
    if (array := value.constant) is not None:
        if array.size not in (1, *array.shape[-1:]) or array.ndim > 2:
            raise NotACell
        return Sum({}, [], zeros + (array.reshape(-1)[start : start + count] if array.size > 1 else array.reshape(())))
    whole, first = _uncut(value, start)
    op = whole.op
    if _width(whole) < first + count:  # it is broadcast
        raise NotACell
    if op and steps and op.name == core.add.name:
        a, b = (_columns(operand, first, count, steps - 1) for operand in op.operands)
        return a.plus(b)
    if op and steps and op.name == core.mul.name:
        for operand, other in (op.operands, op.operands[::-1]):
            if (factor := _number(other)) is not None:
                return _columns(operand, first, count, steps - 1).times(factor)
    if op and op.name == core.dense.name and (weights := op.operands[1].constant) is not None:
        total = Sum(_by_part(op.operands[0], weights[first : first + count]), [], zeros)
        for bias_operand in op.operands[2:]:
            total = total.plus(_columns(bias_operand, first, count, 0))
        return total
    if (start, count) != (0, _width(value)):
        raise NotACell
    return Sum({}, [value], zeros)


def _by_part(x: Value, weights: Array) -> dict[Value, Array]:
    joined = x.defined_by(core.concat.name)
    if not joined or joined.attrs["axis"] != 1 or len(set(joined.operands)) < len(joined.operands):
        return {x: weights}
    ends = np.cumsum([_width(part) for part in joined.operands])
    return dict(zip(joined.operands, np.split(weights, ends[:-1], axis=1)))
