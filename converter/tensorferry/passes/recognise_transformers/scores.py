"""What lies between the two products of attention: scales, biases, masks and the softmax."""

from __future__ import annotations

import math
from typing import NamedTuple

from tensorferry import ops as core
from tensorferry.ir import Op, Value
from tensorferry.passes.recognise_transformers.frames import VIEWS, Frame, NotAttention
from tensorferry.rewrite.constraints import splat_of

_LEAST_FILL = 1e9  # an entry filled with -1e9 is far below any real score, so it gets no weight
_ABSORBING = 1e30  # adding any real score to -1e30 leaves it unchanged
_MOST_STEPS = 8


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
    positions = {**dict.fromkeys((*VIEWS, "div"), (0,)), "mul": (0, 1), "add": (0, 1), "select": (1, 2)}
    for position in positions.get(op.kind, ()):
        if earlier := steps_back(op.operands[position], end, most - 1):
            return [*earlier, Step(op, position)]
    return None


def unspread(x: Value) -> Value:
    """A mask or a bias as it was before it was broadcast."""
    if op := x.defined_by(core.broadcast_to.name):
        return unspread(op.operands[0])
    if op := x.defined_by(core.logical_and.name):
        for one, other in (op.operands, op.operands[::-1]):
            if splat_of(unspread(one)):
                return unspread(other)
    return x


class Weights:
    """softmax(product * `scale` + `bias`) * `kept_rows`. Both tensors broadcast to the shape of `frame`."""

    def __init__(self, product: Op, before: list[Step], softmax: Op, after: list[Step]) -> None:
        self.frame, self.scale = Frame(product.result.shape), 1.0
        self.bias: Value | None = None
        self.kept_rows: Value | None = None
        self._only_mask: tuple[Value, list[int | None]] | None = None
        last = next((step for step in reversed(before) if step.op.kind not in VIEWS and not _is_idle(step)), None)
        for step in before:
            if self._follow(step) and not _is_idle(step):
                self._before_softmax(step, is_last=step is last)
        if not self.frame.has_keys_on(softmax.result, softmax.attrs["axis"]):
            raise NotAttention
        self.frame.is_settled = True
        for step in after:
            if self._follow(step):
                self._after_softmax(step)

    def _follow(self, step: Step) -> bool:
        """Tell whether the step computes something."""
        if step.op.kind in VIEWS:
            self.frame.follow_view(step.op)
            return False
        self.frame.follow_broadcast(step.scores.shape, step.op.result.shape)
        return True

    def _before_softmax(self, step: Step, is_last: bool) -> None:
        kind, other, earlier = step.op.kind, unspread(step.other), self.bias
        number, self._only_mask = splat_of(other), None
        if kind == "add":
            term = self.frame.brought_back(other)
            self.bias = core.add(earlier, term) if earlier else term
        elif kind != "select" and number is not None and 0 < number < math.inf:
            factor = number if kind == "mul" else 1 / number
            self.scale, self.bias = self.scale * factor, earlier and core.mul(earlier, factor)
        elif kind == "select" and number is not None and number <= -(_LEAST_FILL if is_last else _ABSORBING):
            mask = unspread(step.op.operands[0])
            choices = [earlier or core.scalar(0, like=other), core.scalar(min(number, -_ABSORBING), like=other)]
            self.bias = core.select(self.frame.brought_back(mask), *(choices if step.position == 1 else choices[::-1]))
            if not earlier and step.position == 1 and math.isfinite(number):
                self._only_mask = mask, self.frame.aligned()
        else:
            raise NotAttention

    def _after_softmax(self, step: Step) -> None:
        """Keras zeroes the masked weights again. That changes only the rows that are masked all through."""
        if step.op.kind == "select" and step.position == 1 and splat_of(unspread(step.other)) == 0:
            mask = unspread(step.op.operands[0])
        elif step.op.kind == "mul" and (cast := unspread(step.other).defined_by(core.cast.name)):
            mask = unspread(cast.operands[0])
        else:
            raise NotAttention
        if self._only_mask != (mask, self.frame.axes):
            raise NotAttention
        # A sum, since ONNX Runtime's symbolic shape inference cannot follow a ReduceMax.
        kept = core.cast(self.frame.brought_back(mask), to=step.scores.element)
        self.kept_rows = core.clamp(core.reduce_sum(kept, axes=(self.frame.keys,), keep=True), high=1)


def _is_idle(step: Step) -> bool:
    """To add a small number to all scores changes nothing after the softmax."""
    number = splat_of(step.other) if step.op.kind == "add" else None
    return number is not None and abs(number) < 1
