"""Ops that pick entries by their values."""

from __future__ import annotations

import numpy as np

from tensorferry import ops as core
from tensorferry.ir import Symbol, TensorType, Value
from tensorferry.ir.types import f32, i32, i64
from tensorferry.ops.definition import offer_sizes
from tensorferry_exporters.tflite.kernels import kernel_element
from tensorferry_exporters.tflite.rules.indexing import by_segment
from tensorferry_exporters.tflite.table import emits, node, operator

_JUST_OVER_HALF_A_BIT = 2.0**-24 + 2.0**-47  # a float32 that grows by this share of itself is rounded to the next one


@emits("core.nonzero")
def nonzero(x: Value) -> Value:
    return node("WHERE", x)


def _keys(x: Value) -> Value:
    """Integers that are equal where the entries are. The kernel would take NaN to equal any number."""
    if kernel_element("UNIQUE", x.element) is not f32:
        return core.cast(x, to=i64)
    x = core.cast(x, to=f32)
    signless = core.select(core.equal(x, 0), core.scalar(0, f32), x)
    bits = operator("BITCAST", [signless], [x.type.with_element(i32)]).result
    return core.select(core.equal(x, x), core.cast(bits, to=i64), core.add(core.iota(x.shape, element=i64), 1 << 32))


def _numbered(keys: Value) -> list[Value]:
    """The different keys, and which of them each one is."""
    types = TensorType(i64, (Symbol(),)), keys.type.with_element(i32)
    results = operator("UNIQUE", [keys], types, idx_out_type=i32).results
    offer_sizes(results)
    return results


@emits("core.unique", expands=True)
def unique(x: Value) -> list[Value]:
    """The kernel takes a vector. Rows are told apart one column at a time, by the pair of numbers so far."""
    table = core.merged(x, 1, x.rank)
    columns = [_keys(core.gather(table, core.const(at, i32), axis=1)) for at in range(int(table.shape[1]))]
    different, which = _numbered(columns[0] if columns else core.full(x.shape[:1], 0, like=i64))
    for column in columns[1:]:
        earlier, own = (core.cast(each, to=i64) for each in (which, _numbered(column)[1]))
        different, which = _numbered(core.add(core.mul(earlier, 1 << 32), own))
    firsts = by_segment("MIN", core.iota(which.shape), which, core.vector(different.shape))
    counts = core.scatter(core.mul(firsts, 0), which, core.full(which.shape, 1, like=i32), combine="add")
    return [core.gather(x, firsts, axis=0), core.cast(which, to=i64), core.cast(counts, to=i64)]


@emits("core.survivors", expands=True)
def survivors(boxes: Value, scores: Value, limit: Value, most_overlap: Value, floor: Value) -> Value:
    """The kernel breaks ties by chance, so it gets the boxes in order, with their ranks for scores.

    It drops a box whose overlap equals the threshold, so that is raised to the next float. It pads its list of picks,
    and returns how many of them are real.
    """
    (most,), allowed, floor = core.entries(limit), core.reshape(most_overlap, ()), core.reshape(floor, ())
    too_much = core.maximum(core.add(allowed, core.mul(allowed, _JUST_OVER_HALF_A_BIT)), float(np.finfo("f").tiny))
    best_first, order = core.top_k(core.select(core.greater(scores, floor), scores, floor), scores.shape)
    ranks = core.sub(core.size_value(scores.shape[0], f32), core.iota(scores.shape, element=f32))
    ranks = core.select(core.greater(best_first, floor), ranks, zero := core.scalar(0, f32))
    operands = core.gather(boxes, order, axis=0), ranks, core.size_value(most, i32), too_much, zero
    picks, count = operator("NON_MAX_SUPPRESSION_V4", operands, [TensorType(i32, (most,)), TensorType(i32, ())]).results
    return core.gather(order, core.narrow(picks, 0, 0, *core.entries(count)), axis=0)
