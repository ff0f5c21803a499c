"""Finding keys in a table that is known while converting."""

from __future__ import annotations

import numpy as np

from tensorferry.errors import Unsupported
from tensorferry.ir import Array, TensorType, Value
from tensorferry.ir.types import i32, string
from tensorferry.ops import elementwise as e
from tensorferry.ops.definition import const, core_op
from tensorferry.ops.indexing import gather
from tensorferry.ops.operands import common_element, constant, scalar


@core_op
def position_in(x: Value, keys: Value) -> TensorType:
    """Where each entry stands in `keys`, or -1. The keys, one or more, are constant, sorted and different."""
    common_element((x, keys))
    return x.type.with_element(i32)


@position_in.evaluation
def _position_in(x: Array, keys: Array) -> Array:
    positions = np.minimum(np.searchsorted(keys, x), len(keys) - 1)
    return np.where(keys[positions] == x, positions, -1)


@position_in.decomposition
def _position_by_halving(x: Value, keys: Value) -> Value:
    if x.element is string:
        raise Unsupported("its keys are strings")
    last, position = len(constant(keys)) - 1, const(0, i32)
    for bit in reversed(range(last.bit_length())):
        further = e.minimum(e.add(position, 1 << bit), last)
        position = e.select(e.less_equal(gather(keys, further, axis=0), x), further, position)
    return e.select(e.equal(gather(keys, position, axis=0), x), position, scalar(-1, i32))
