"""The range of each tensor that its readers can tell apart. A ReLU, for example, treats all negative values alike."""

from __future__ import annotations

from collections.abc import Mapping
from math import inf

from tensorferry.ir import Array, Block, Op, Value
from tensorferry.lowering.walk import ACTIVATION
from tensorferry.quantizer import kinds
from tensorferry.quantizer.kinds import is_activation
from tensorferry.quantizer.steps import Range, union

Bounds = tuple[Array, Array]  # the low and the high end of each channel
_ALL = Range(-inf, inf)
# Past these ends the op's result changes by less than int8 can show.
_FLAT_BEYOND = kinds.CLAMPS | {
    "ELU": Range(-6, inf), "GELU": Range(-4, inf), "HARD_SWISH": Range(-3, inf), "LOGISTIC": Range(-6.5, 6.5),
    "TANH": Range(-3.3, 3.3),
}  # fmt: skip
_SWISH = Range(-8, inf)


def useful_ranges(body: Block) -> dict[Value, Range]:
    useful: dict[Value, Range] = {}
    for value in reversed([*body.arguments, *(result for op in body for result in op.results)]):
        if is_activation(value):
            needs = [_needed_by(user, value, useful) for user in value.users if user.kind not in kinds.MEASURES]
            useful[value] = union(needs or [_ALL])
    return useful


def _needed_by(op: Op, value: Value, useful: Mapping[Value, Range]) -> Range:
    if op.kind in kinds.MOVES and all(map(is_activation, op.results)):
        return union(useful[result] for result in op.results)
    if op.kind == "ADD" and op.attrs.get(ACTIVATION) in kinds.CLAMPS and (added := op.operands[1].constant) is not None:
        low, high = kinds.CLAMPS[op.attrs[ACTIVATION]]
        return Range(low - float(added.max()), high - float(added.min()))
    return _SWISH if gate_of(op, value) else _FLAT_BEYOND.get(op.kind, _ALL)


def gate_of(op: Op, x: Value) -> Op | None:
    """The sigmoid, if the op is x * sigmoid(x)."""
    gates = (each.defined_by("tfl.LOGISTIC") for each in op.operands if op.kind == "MUL")
    return next((gate for gate in gates if gate and gate.operands[0] is x), None)
