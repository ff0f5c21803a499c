"""What lies between the two products of attention: scales, biases, masks and the softmax."""

from __future__ import annotations

import math
from typing import NamedTuple

from tensorferry import ops as core
from tensorferry.ir import Op, Value
from tensorferry.ir.types import boolean
from tensorferry.rewrite.constraints import splat_of

_LEAST_FILL = 1e9  # no score comes near minus this, so an entry that is filled with it gets no weight
_ABSORBING = 1e30  # and a score that is added to minus this changes no bit of it
_MOST_STEPS = 8


class NotAttention(Exception):
    """The ops are not the attention that they were taken for."""


class Step(NamedTuple):
    """An op on the scores, and which of its operands they are."""

    op: Op
    position: int

    @property
    def scores(self) -> Value:
        return self.op.operands[self.position]

    @property
    def other(self) -> Value:
        return self.op.operands[(3 if self.op.name == core.select.name else 1) - self.position]


def steps_back(x: Value, end: str, most: int = _MOST_STEPS) -> list[Step] | None:
    """The ops that lead to `x` from one of the kind `end`, which comes first. Nothing else may read what they give."""
    op = x.op
    reads = sum(count for user, count in x.users.items() if user.name != core.shape_of.name)
    if op is None or not most or reads != 1 or x.type.shape is None:
        return None
    if op.name == end:
        return [Step(op, 0)]
    positions = {"reshape": [0], "squeeze": [0], "unsqueeze": [0], "div": [0], "mul": [0, 1], "add": [0, 1]}
    for position in [1, 2] if op.name == core.select.name else positions.get(op.kind, []):
        if earlier := steps_back(op.operands[position], end, most - 1):
            return [*earlier, Step(op, position)]
    return None


def is_view(step: Step) -> bool:
    if step.op.kind not in ("reshape", "squeeze", "unsqueeze"):
        return False
    if step.scores.shape[-1:] != step.op.result.shape[-1:]:
        raise NotAttention
    return True


def factor_of(step: Step) -> float | None:
    number = splat_of(step.other) if step.op.kind in ("mul", "div") and _keeps_shape(step) else None
    if number is None or not 0 < number < math.inf:
        return None
    return float(number if step.op.kind == "mul" else 1 / number)


def _keeps_shape(step: Step) -> bool:
    """Whether the other operands do not spread the scores, as far as the types tell."""
    before, after = ([size == 1 for size in each.shape] for each in (step.scores, step.op.result))
    return before == after


def unspread(x: Value) -> Value:
    """A mask or a bias as it was before it was broadcast."""
    if op := x.defined_by(core.broadcast_to.name):
        return unspread(op.operands[0])
    if op := x.defined_by(core.logical_and.name):
        for one, other in (op.operands, op.operands[::-1]):
            if splat_of(unspread(one)):
                return unspread(other)
    return x


class Scores:
    """A product of queries and keys, times `scale`, plus `bias`. The bias is for scores of the shape of `frame`."""

    def __init__(self, steps: list[Step]) -> None:
        self.scale, self.frame = 1.0, steps[0].op.result
        self.bias: Value | None = None
        self.only_mask: Step | None = None
        effective = [step for step in steps[1:] if not _adds_a_small_number(step)]
        seen = self.frame
        for step in effective:
            if is_view(step):
                seen = step.op.result
            elif factor := factor_of(step):
                self.scale, self.bias = self.scale * factor, self.bias and core.mul(self.bias, factor)
            elif (self.bias and seen is not self.frame) or not _keeps_shape(step):
                raise NotAttention
            else:
                self.frame = seen
                self._take(step, is_last=all(map(is_view, effective[effective.index(step) + 1 :])))

    def _take(self, step: Step, is_last: bool) -> None:
        other, earlier = unspread(step.other), self.bias
        self.only_mask = None
        if step.op.kind == "add":
            self.bias = core.add(earlier, other) if earlier else other
            return
        fill = splat_of(other) if step.op.kind == "select" else None
        if fill is None or not fill <= -(_LEAST_FILL if is_last else _ABSORBING):
            raise NotAttention
        choices = [earlier or core.scalar(0, like=other), core.scalar(min(fill, -_ABSORBING), like=other)]
        self.bias = core.select(unspread(step.op.operands[0]), *(choices if step.position == 1 else choices[::-1]))
        self.only_mask = None if earlier else step

    def kept_rows(self, step: Step) -> Value:
        """Keras zeroes the masked weights after the softmax. That changes only the rows that are masked all through."""
        if step.op.kind == "select" and step.position == 1 and splat_of(unspread(step.other)) == 0:
            mask = step.op.operands[0]
        elif step.op.kind == "mul" and (cast := unspread(step.other).defined_by(core.cast.name)):
            mask = cast.operands[0]
        else:
            raise NotAttention
        own, mask = self.only_mask, unspread(mask)
        if own is None or own.position != 1 or mask.element is not boolean or mask is not unspread(own.op.operands[0]):
            raise NotAttention
        if (
            not mask.rank
            or own.op.result.shape != step.scores.shape
            or not math.isfinite(splat_of(unspread(own.other)))
        ):
            raise NotAttention
        return core.cast(core.reduce_any(mask, axes=(mask.rank - 1,), keep=True), to=step.scores.element)


def _adds_a_small_number(step: Step) -> bool:
    """That changes nothing after the softmax."""
    number = splat_of(step.other) if step.op.kind == "add" and _keeps_shape(step) else None
    return number is not None and abs(number) < 1
