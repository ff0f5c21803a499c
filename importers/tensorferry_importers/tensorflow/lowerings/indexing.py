"""Scatters that only TensorFlow has."""

from __future__ import annotations

from collections.abc import Callable

from tensorferry import ops as core
from tensorferry.ir import Value
from tensorferry.lowering.table import lowers
from tensorferry.ops.indexing import Combine
from tensorferry.ops.operands import zero
from tensorferry.ops.shapes import merged
from tensorferry_importers.shared.indexing import scattered
from tensorferry_importers.shared.segments import segment_count


def _scattering(combine: Combine) -> Callable[[Value, Value, Value], Value]:
    return lambda x, indices, updates: scattered(x, indices, updates, combine)


lowers("tf.TensorScatterUpdate")(_scattering("replace"))
lowers("tf.TensorScatterAdd", "tf.ScatterNdNonAliasingAdd")(_scattering("add"))
lowers("tf.TensorScatterMax")(_scattering("max"))
lowers("tf.TensorScatterMin")(_scattering("min"))


@lowers("tf.TensorScatterSub")
def tensor_scatter_sub(x: Value, indices: Value, updates: Value) -> Value:
    return scattered(x, indices, core.neg(updates), "add")


@lowers(
    "tf.DynamicStitch",
    "tf.ParallelDynamicStitch",
    limits="the size of its result is open unless the indices are constants",
)
def dynamic_stitch(*operands: Value) -> Value:
    half = len(operands) // 2
    pairs = list(zip(operands[:half], operands[half:]))
    positions = core.concat(*(merged(indices, 0, indices.rank) for indices, _ in pairs), axis=0)
    rows = core.concat(*(merged(data, 0, indices.rank) for indices, data in pairs), axis=0)
    zeros = core.broadcast_to(zero(rows.element), (segment_count(positions), *rows.shape[1:]))
    return core.scatter(zeros, positions, rows)
