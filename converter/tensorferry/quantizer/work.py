"""A rough measure of what ops cost: the cycles of a small NPU, fitted to Vela's estimates for an Ethos-U85."""

from __future__ import annotations

import math
from collections.abc import Mapping

from tensorferry.ir import Block, Op, Value
from tensorferry.quantizer import kinds
from tensorferry.quantizer.kinds import LAYERS, WEIGHTS

Sizes = Mapping[Value, int]

_PER_OP, _PER_ENTRY, _PER_WEIGHT, _PER_PRODUCT, _PER_DEPTHWISE_PRODUCT = 100, 1 / 4, 1 / 4, 1 / 256, 1 / 32
_FREE = ("EXPAND_DIMS", "HARD_SWISH", "PAD", "RESHAPE", "SQUEEZE")  # they are views, or part of a layer
# What int16 adds, in the op's own work. Tables are free for int8 alone.
_WIDENING = {
    **dict.fromkeys(LAYERS, 0.6),
    "DEPTHWISE_CONV_2D": 0.8,
    **dict.fromkeys(("EXP", "GELU", "LOGISTIC", "TANH"), 2),
}
_USUAL_WIDENING = 0.2


def work_on(entries: int) -> float:
    """Of an op that only goes through a tensor."""
    return _PER_OP + _PER_ENTRY * entries


def conversion_work(entries: int) -> float:
    """Of going from one width to the other, which also parts ops that would have run as one."""
    return 2 * work_on(entries)


def work_of(op: Op, sizes: Sizes) -> float:
    """On int8."""
    if op.kind in _FREE:
        return 1
    entries = sum(sizes.get(result, 0) for result in op.results)
    if op.kind in LAYERS:
        weights = op.operands[WEIGHTS].static_shape
        per_product = _PER_DEPTHWISE_PRODUCT if op.kind == "DEPTHWISE_CONV_2D" else _PER_PRODUCT
        return work_on(entries) + entries * per_product * math.prod(weights) / weights[LAYERS[op.kind].axis]
    return work_on(max(entries, *(sizes.get(each, 0) for each in op.operands))) * (4 if is_global_mean(op) else 1)


def widening_work(op: Op, sizes: Sizes) -> float:
    """What int16 adds to that."""
    if op.kind == "HARD_SWISH":
        return 2 * (1 + _USUAL_WIDENING) * work_on(sizes[op.result])
    return work_of(op, sizes) * _WIDENING.get(op.kind, _USUAL_WIDENING)


def whole_work(body: Block, sizes: Sizes) -> float:
    """Of the model on int8."""
    weights = {op.operands[WEIGHTS] for op in body if op.kind in LAYERS}
    reading = _PER_WEIGHT * sum(math.prod(each.static_shape) for each in weights)
    return _PER_OP + reading + sum(work_of(op, sizes) for op in body if kinds.touches_floats(op))


def is_global_mean(op: Op) -> bool:
    """Whether it averages whole images. With a single place in its result, that keeps most of an NPU idle."""
    if op.kind != "MEAN" or (axes := op.operands[1].constant) is None or not kinds.is_float(op.result):
        return False
    return op.operands[0].rank == 4 and axes.tolist() == [1, 2] and 1 not in op.operands[0].shape[1:3]
