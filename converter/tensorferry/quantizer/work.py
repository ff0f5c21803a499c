"""A rough measure of what ops cost: the cycles of a small NPU, fitted to Vela's estimates for an Ethos-U85."""

from __future__ import annotations

import math
from collections.abc import Mapping

from tensorferry.ir import Block, Op, Value
from tensorferry.quantizer import kinds
from tensorferry.quantizer.kinds import LAYERS, WEIGHTS

Sizes = Mapping[Value, int]

_PER_OP, _PER_ENTRY, _PER_WEIGHT, _PER_PRODUCT, _PER_DEPTHWISE_PRODUCT = 100, 1 / 4, 1 / 3.5, 1 / 256, 1 / 32
_FREE = ("EXPAND_DIMS", "HARD_SWISH", "PAD", "RESHAPE", "SQUEEZE")  # they are views, or part of a layer
# How many times as long an op takes on int16. Tables are cheap for int8 alone.
_ON_INT16 = dict.fromkeys(LAYERS, 1.7) | dict.fromkeys(("EXP", "GELU", "LOGISTIC", "TANH"), 3.0)
_USUALLY = 1.1


def work_on(entries: int) -> float:
    """The work of an op that makes one pass over this many entries."""
    return _PER_OP + _PER_ENTRY * entries


def conversion_work(entries: int) -> float:
    """The work of converting between int8 and int16. It counts twice, since it also keeps ops from fusing."""
    return 2 * work_on(entries)


def widening_work(op: Op, sizes: Sizes) -> float:
    """The extra work of running an op on int16."""
    if op.kind == "HARD_SWISH":
        return 2 * _USUALLY * work_on(sizes[op.result])
    return _work_of(op, sizes, _ON_INT16.get(op.kind, _USUALLY)) - _work_of(op, sizes)


def whole_work(body: Block, sizes: Sizes) -> float:
    """The work of the whole model on int8."""
    return _PER_OP + sum(_work_of(op, sizes) for op in body if kinds.touches_floats(op))


def _work_of(op: Op, sizes: Sizes, times: float = 1) -> float:
    """A layer computes while it reads its weights, so the slower of the two counts."""
    if op.kind in _FREE:
        return times
    entries = sum(sizes.get(result, 0) for result in op.results)
    if op.kind not in LAYERS:
        entries = max(entries, *(sizes.get(each, 0) for each in op.operands))
        return times * work_on(entries) * (4 if is_global_mean(op) else 1)
    shape = op.operands[WEIGHTS].static_shape
    products = entries * math.prod(shape) / shape[LAYERS[op.kind].axis]
    computing = work_on(entries) + products * (
        _PER_DEPTHWISE_PRODUCT if op.kind == "DEPTHWISE_CONV_2D" else _PER_PRODUCT
    )
    return max(times * computing, _PER_WEIGHT * math.prod(shape) + times * _PER_OP)


def is_global_mean(op: Op) -> bool:
    """Whether it averages whole images. With a single place in its result, that keeps most of an NPU idle."""
    if op.kind != "MEAN" or (axes := op.operands[1].constant) is None or not kinds.is_float(op.result):
        return False
    return op.operands[0].rank == 4 and axes.tolist() == [1, 2] and 1 not in op.operands[0].shape[1:3]
