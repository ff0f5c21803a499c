"""Reading and writing at computed positions."""

from __future__ import annotations

from typing import Any
from zlib import crc32

from tensorferry import ops as core
from tensorferry.ir import Op, TensorType, Value
from tensorferry.ir.types import i32, i64, resource, string
from tensorferry.rewrite.translator import result_type
from tensorferry_exporters.tflite.kernels import carrier, held, kernel_element
from tensorferry_exporters.tflite.rules.ranks import MOST_AXES
from tensorferry_exporters.tflite.table import as_scalar, emits, has_kernel, node, operator

_SEGMENTS = {"max": ("MAX", core.maximum), "min": ("MIN", core.minimum), "mul": ("PROD", core.mul)}


@emits(core.gather)
def gather(x: Value, indices: Value, *, axis: int, batch_dims: int) -> Value:
    return node("GATHER", x, indices, axis=axis, batch_dims=batch_dims)


@emits(core.gather_nd, where=[has_kernel("GATHER_ND"), lambda op: op.operands[1].shape[-1] != 0])
def gather_nd(x: Value, indices: Value) -> Value:
    return node("GATHER_ND", x, indices)


def _widened(kind: str, x: Value) -> Value:
    return core.cast(x, to=kernel_element(kind, held(x.element)))


def _replaces_one_row(op: Op) -> bool:
    return bool(op.attrs["combine"] == "replace" and op.operands[1].shape == (1,) and op.result.rank <= MOST_AXES)


@emits(core.scatter, where=[_replaces_one_row, has_kernel("DYNAMIC_UPDATE_SLICE")], expands=True)
def replace_row(x: Value, indices: Value, updates: Value) -> Value:
    """This is how a loop fills a list. LiteRT can do it in place."""
    corner = core.concat(core.cast(indices, to=i32), core.const([0] * (x.rank - 1), i32), axis=0)
    whole, row = (_widened("DYNAMIC_UPDATE_SLICE", each) for each in (x, updates))
    return core.cast(operator("DYNAMIC_UPDATE_SLICE", [whole, row, corner], [whole.type]).result, to=x.element)


def by_segment(how: str, values: Value, indices: Value, count: Value) -> Value:
    """The values combined into as many rows as `count`, which is a vector of one size."""
    kind = f"UNSORTED_SEGMENT_{how}"
    wide, (rows,) = _widened(kind, values), core.entries(count)
    operands = wide, indices, core.size_value(rows, i32)
    return operator(kind, operands, [wide.type.with_shape((rows, *wide.shape[1:]))]).result


@emits(core.scatter, expands=True)
def scatter(x: Value, indices: Value, updates: Value, *, combine: str) -> Value:
    """LiteRT can only combine updates with each other, so the result is then combined with `x`."""
    if indices.shape == (0,):
        return x
    indices, rows = core.cast(indices, to=i32), core.vector(x.shape[:1])
    if combine == "add":
        terms = _widened("SCATTER_ND", updates)
        operands = core.unsqueeze(indices, axes=(1,)), terms, core.cast(core.vector(x.shape), to=i32)
        sums = operator("SCATTER_ND", operands, [x.type.with_element(terms.element)]).result
        return core.add(x, core.cast(sums, to=x.element))
    last = by_segment("MAX", core.iota(indices.shape), indices, rows)  # negative for a row that has no update
    is_updated = core.greater_equal(last, 0)
    if combine == "replace":
        picks = core.select(is_updated, core.add(last, core.size_value(x.shape[0], i32)), core.iota(rows))
        return core.gather(core.concat(x, updates, axis=0), picks, axis=0)
    how, combined = _SEGMENTS[combine]
    changed = combined(x, core.cast(by_segment(how, updates, indices, rows), to=x.element))
    return core.select(core.unsqueeze(is_updated, axes=tuple(range(1, x.rank))), changed, x)


@emits("core.one_hot", where=[lambda op: carrier("ONE_HOT", op.result.element) is op.result.element])
def one_hot(indices: Value, depth: Value, on: Value, off: Value, *, axis: int) -> Any:
    if indices.element not in (i32, i64) or on.type.shape != () or off.type.shape != ():
        return NotImplemented
    return operator("ONE_HOT", [indices, as_scalar(1), on, off], [result_type()], axis=axis).result


@emits("core.position_in", where=[lambda op: op.operands[0].element is string], expands=True)
def position_of_text(x: Value, keys: Value) -> Value:
    """A hash table. `initialize` moves what fills it into the subgraph that runs before the first call."""
    number = crc32(repr(core.constant(keys).tolist()).encode()) >> 1  # so equal tables are one, across signatures too
    options = {"table_id": number, "key_dtype": string, "value_dtype": i64}
    table = operator("HASHTABLE", (), [TensorType(resource, (1,))], **options).result
    operator("HASHTABLE_IMPORT", [table, keys, core.const(range(int(keys.shape[0])), i64)], ())
    found = operator("HASHTABLE_FIND", [table, x, core.const([-1], i64)], [x.type.with_element(i64)]).result
    return core.cast(found, to=i32)
