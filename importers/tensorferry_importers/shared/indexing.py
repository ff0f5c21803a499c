"""Gathers and scatters."""

from __future__ import annotations

from tensorferry import ops as core
from tensorferry.errors import Unsupported
from tensorferry.ir import Value
from tensorferry.ir.types import i32, string, u8
from tensorferry.lowering.table import lowers
from tensorferry.ops.indexing import Combine, as_indices, one_hot, scatter_nd
from tensorferry.ops.operands import zero
from tensorferry_importers.shared._axes import along


def gathered(x: Value, indices: Value, axis: int, batch_dims: int) -> Value:
    batch_dims = batch_dims + indices.rank if batch_dims < 0 else batch_dims
    return core.gather(x, as_indices(indices), axis=core.axis_of(axis, x.rank), batch_dims=batch_dims)


@lowers("tf.Gather", "tfl.GATHER", ignores=["validate_indices"])
def gather(x: Value, indices: Value, *, axis: int = 0, batch_dims: int = 0) -> Value:
    return gathered(x, indices, axis, batch_dims)


@lowers("tf.GatherV2")
def gather_v2(x: Value, indices: Value, axis: Value, *, batch_dims: int) -> Value:
    return along(axis, x.rank, lambda at: gathered(x, indices, at, batch_dims))


@lowers("tfl.EMBEDDING_LOOKUP")
def embedding_lookup(indices: Value, table: Value) -> Value:
    return core.gather(table, indices, axis=0)


@lowers("tfl.HASHTABLE_LOOKUP")
def hashtable_lookup(wanted: Value, keys: Value, rows: Value) -> list[Value]:
    """The row of each key, or zeros, and whether it was found."""
    matches = core.cast(core.equal(core.unsqueeze(wanted, axes=(1,)), keys), to=i32)
    hits = core.reduce_max(matches, axes=(1,))
    picked = core.gather(rows, core.argmax(matches, axis=1, element=i32), axis=0)
    is_found = core.unsqueeze(core.equal(hits, 1), axes=tuple(range(1, rows.rank)))
    return [core.select(is_found, picked, zero(rows.element)), core.cast(hits, to=u8)]


@lowers("tf.GatherNd", "tfl.GATHER_ND")
def gather_nd(x: Value, indices: Value) -> Value:
    return core.gather_nd(x, as_indices(indices))


@lowers("tf.OneHot", "tfl.ONE_HOT")
def one_hot_(indices: Value, depth: Value, on: Value, off: Value, *, axis: int) -> Value:
    on, off = core.reshape(on, ()), core.reshape(off, ())
    return one_hot(as_indices(indices), core.entries(depth), on, off, axis=core.axis_of(axis, indices.rank + 1))


def scattered(x: Value, indices: Value, updates: Value, combine: Combine) -> Value:
    if x.element is string and combine != "replace":
        raise Unsupported("it combines strings that are written to the same place, which is not supported")
    return scatter_nd(x, as_indices(indices), updates, combine)


@lowers("tf.ScatterNd", "tfl.SCATTER_ND", limits="not on strings")
def scatter_into_zeros(indices: Value, updates: Value, shape: Value) -> Value:
    """Updates of one place add up."""
    if updates.element.kind == "bool":
        return core.cast(scatter_into_zeros(indices, core.cast(updates, to=i32), shape), to=updates.element)
    return scattered(core.broadcast_to(zero(updates.element), shape), indices, updates, "add")


@lowers("tf.SparseToDense", "tfl.SPARSE_TO_DENSE", ignores=["validate_indices"])
def sparse_to_dense(indices: Value, shape: Value, values: Value, default: Value) -> Value:
    indices = core.unsqueeze(indices, axes=tuple(range(indices.rank, 2)))
    dense = core.broadcast_to(core.reshape(default, ()), shape)
    return scatter_nd(dense, indices, core.broadcast_to(values, indices.shape[:1]), "replace")


@lowers("tf.ReverseSequence", "tfl.REVERSE_SEQUENCE")
def reverse_sequence(x: Value, lengths: Value, *, seq_dim: int, batch_dim: int) -> Value:
    axis, batch = core.axis_of(seq_dim, x.rank), core.axis_of(batch_dim, x.rank)
    steps, ends = core.iota([x.shape[axis]]), core.unsqueeze(core.cast(lengths, to=i32), axes=(1,))
    positions = core.select(core.less(steps, ends), core.sub(core.sub(ends, 1), steps), steps)
    picked = core.gather(core.move_axis(x, batch, 0), positions, axis=axis + (axis < batch), batch_dims=1)
    return core.move_axis(picked, 0, batch)
