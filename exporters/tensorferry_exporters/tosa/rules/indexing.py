"""Reading and writing at computed positions."""

from __future__ import annotations

import math
from typing import Any

from tensorferry import ops as core
from tensorferry.ir import Element, Op, Value
from tensorferry.ir.types import i32
from tensorferry.ops.indexing import Combine
from tensorferry_exporters.tosa import builders as tosa
from tensorferry_exporters.tosa.storage import widened
from tensorferry_exporters.tosa.table import legalizes, operand_element, result_shape

_MOST_COMPARED = 1 << 22  # entries of the tensor that holds every update against every row

_COMBINERS: dict[str, tuple[Any, Any]] = {
    "add": (core.add, core.reduce_sum),
    "mul": (core.mul, core.reduce_product),
    "min": (core.minimum, core.reduce_min),
    "max": (core.maximum, core.reduce_max),
}


@legalizes(core.gather)
def gather(x: Value, indices: Value, *, axis: int, batch_dims: int) -> Value:
    """TOSA gathers along the middle one of three axes, with a row of indices for each entry of the first."""
    sizes = x.static_shape
    batch, between = math.prod(sizes[:batch_dims]), math.prod(sizes[batch_dims:axis])
    picks = math.prod(indices.static_shape[batch_dims:])
    indices = tosa.tile(tosa.reshape(widened(indices, operand_element(1)), (batch, picks)), (1, between))
    rows = tosa.reshape(x, (batch * between, sizes[axis], math.prod(sizes[axis + 1 :])))
    return tosa.reshape(tosa.gather(rows, tosa.reshape(indices, (batch * between, picks))), result_shape())


def _may_repeat(op: Op) -> bool:
    indices = op.operands[1]
    if op.attrs["unique"] or indices.shape[0] <= 1:
        return False
    return indices.constant is None or len(set(indices.constant.tolist())) < len(indices.constant)


def _neutral(combine: str, element: Element) -> float:
    least, greatest = (-math.inf, math.inf) if element.is_float else element.bounds
    if element.bits == 64:  # only the low bits are stored
        least, greatest = max(least, i32.bounds[0]), i32.bounds[1]
    return {"add": 0, "mul": 1, "min": greatest, "max": least}[combine]


@legalizes(core.scatter, where=[_may_repeat], expands=True)
def repeating_scatter(x: Value, indices: Value, updates: Value, *, combine: Combine) -> Value:
    """TOSA's scatter is undefined if an index repeats, so each row looks for the updates that are meant for it."""
    rows, count = int(x.shape[0]), int(indices.shape[0])
    indices = core.cast(indices, to=i32)
    if rows * (count if combine == "replace" else math.prod(updates.static_shape)) > _MOST_COMPARED:
        return _scatter_by_loop(x, indices, updates, combine)
    meant = core.equal(core.reshape(core.iota([rows]), (rows, 1)), indices)
    if combine == "replace":
        latest = core.select(meant, core.add(core.iota([count]), rows), core.scalar(0, i32))
        sources = core.maximum(core.reduce_max(latest, axes=(1,)), core.iota([rows]))
        return core.gather(core.concat(x, updates, axis=0), sources, axis=0)
    pairwise, reduction = _COMBINERS[combine]
    meant = core.reshape(meant, (rows, count, *(1,) * (x.rank - 1)))
    result: Value = pairwise(
        x, reduction(core.select(meant, updates, core.scalar(_neutral(combine, x.element), x)), axes=(1,))
    )
    return result


def _scatter_by_loop(x: Value, indices: Value, updates: Value, combine: Combine) -> Value:
    def step(at: Value, result: Value) -> tuple[Value, Value]:
        index, update = (core.gather(each, core.reshape(at, [1]), axis=0) for each in (indices, updates))
        return core.add(at, 1), core.scatter(result, index, update, combine=combine, unique=True)

    return core.while_loop([core.scalar(0, i32), x], lambda at, _: core.less(at, int(indices.shape[0])), step)[1]


@legalizes(core.scatter, where=[lambda op: op.attrs["combine"] != "replace"], expands=True)
def combining_scatter(x: Value, indices: Value, updates: Value, *, combine: str) -> Value:
    return core.scatter(x, indices, _COMBINERS[combine][0](core.gather(x, indices, axis=0), updates), unique=True)


@legalizes(core.scatter)
def scatter(x: Value, indices: Value, updates: Value) -> Value:
    if indices.shape[0] == 0:
        return x
    width = math.prod(x.static_shape[1:])
    rows, new_rows = (tosa.reshape(each, (1, each.shape[0], width)) for each in (x, updates))
    indices = tosa.reshape(widened(indices, operand_element(1)), (1, *indices.shape))
    return tosa.reshape(tosa.scatter(rows, indices, new_rows), x.shape)
