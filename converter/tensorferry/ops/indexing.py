"""Reading and writing at computed positions. Indices are int32 or int64, and in range: never negative."""

from __future__ import annotations

import math
from typing import Any, Literal, TypeAlias

import numpy as np

from tensorferry.errors import Invalid
from tensorferry.ir import Array, Element, TensorType, Value
from tensorferry.ir.sizes import agreed, product
from tensorferry.ir.types import i32, i64
from tensorferry.ops.definition import Sizes, composite, core_op
from tensorferry.ops.elementwise import cast, equal, mul, select
from tensorferry.ops.measuring import vector
from tensorferry.ops.operands import common_element, entries
from tensorferry.ops.reductions import reduce_sum
from tensorferry.ops.shapes import checked_shape, merged, reshape, unsqueeze

Combine: TypeAlias = Literal["replace", "add", "mul", "min", "max"]


@core_op
def iota(count: Sizes, *, element: Element = i32) -> TensorType:
    """0, 1, 2 and so on. `count` has one entry."""
    return TensorType(element, checked_shape(entries(count)))


@iota.evaluation
def _iota(count: Array, *, element: Element) -> Array:
    return np.arange(count.item()).astype(element.dtype)


def _in_range(indices: Array, size: int) -> Array:
    if indices.dtype.hasobject:
        indices = np.array([int(index) for index in indices.flat], np.int64).reshape(indices.shape)
    if indices.size and not 0 <= indices.min() <= indices.max() < size:
        raise Invalid(f"an index is out of range for an axis of size {size}")
    return indices


def as_indices(indices: Value) -> Value:
    """Indices of any integer type, in one that these ops take."""
    return cast(indices, to=i64 if indices.element.bits == 64 else i32)


@core_op
def gather(x: Value, indices: Value, *, axis: int, batch_dims: int = 0) -> TensorType:
    """Pick positions of `axis`. The first `batch_dims` axes of `x` and `indices` go together."""
    if not batch_dims <= min(axis, indices.rank) or axis >= x.rank:
        raise Invalid(f"axis {axis} and batch_dims {batch_dims} do not fit {x.type!r} and {indices.type!r}")
    batch = [agreed(sizes) for sizes in zip(x.shape[:batch_dims], indices.shape)]
    return x.type.with_shape((*batch, *x.shape[batch_dims:axis], *indices.shape[batch_dims:], *x.shape[axis + 1 :]))


@gather.movement
def _gather(x: Array, indices: Array, *, axis: int, batch_dims: int) -> Any:
    indices = _in_range(indices, x.shape[axis])
    if not batch_dims:
        return np.take(x, indices, axis)
    batches = math.prod(x.shape[:batch_dims])
    rows = x.reshape(batches, math.prod(x.shape[batch_dims:axis]), x.shape[axis], math.prod(x.shape[axis + 1 :]))
    picked = np.take_along_axis(rows, indices.reshape(batches, 1, math.prod(indices.shape[batch_dims:]), 1), 2)
    return picked.reshape(*x.shape[:axis], *indices.shape[batch_dims:], *x.shape[axis + 1 :])


def flat_indices(indices: Value, sizes: Sizes) -> Value:
    """Coordinates on the last axis, as row-major positions in a tensor of these sizes."""
    sizes = entries(sizes)
    if len(sizes) == 1:
        return reshape(indices, indices.shape[:-1])
    strides = vector([product(sizes[axis + 1 :]) for axis in range(len(sizes))])
    return reduce_sum(mul(indices, cast(strides, to=indices.element)), axes=(indices.rank - 1,))


@composite
def gather_nd(x: Value, indices: Value) -> Value:
    """Pick the slices whose leading coordinates stand on the last axis of `indices`."""
    depth = int(indices.shape[-1])
    if depth > x.rank:
        raise Invalid(f"it has {depth} coordinates for a tensor of rank {x.rank}")
    return gather(merged(x, 0, depth), flat_indices(indices, x.shape[:depth]), axis=0)


@composite
def one_hot(indices: Value, depth: Sizes, on: Value, off: Value, *, axis: int) -> Value:
    """A new axis that is `on` at each index and `off` elsewhere. An index out of range, or negative, is on nowhere."""
    positions = unsqueeze(iota(depth, element=indices.element), axes=tuple(range(1, indices.rank - axis + 1)))
    return select(equal(unsqueeze(indices, axes=(axis,)), positions), on, off)


@core_op
def scatter(
    x: Value, indices: Value, updates: Value, *, combine: Combine = "replace", unique: bool = False
) -> TensorType:
    """`x` with row `indices[i]` combined with `updates[i]`, in order. `unique` promises that no index repeats."""
    if indices.rank != 1 or updates.rank != x.rank:
        raise Invalid(f"{indices.type!r} and {updates.type!r} do not update the rows of {x.type!r}")
    agreed((indices.shape[0], updates.shape[0]))
    return TensorType(common_element((x, updates)), (x.shape[0], *map(agreed, zip(x.shape[1:], updates.shape[1:]))))


@scatter.evaluation
def _scatter(x: Array, indices: Array, updates: Array, *, combine: Combine, unique: bool) -> Array:
    result, indices = x.copy(), _in_range(indices, len(x))
    if combine == "replace":
        result[indices] = updates
    else:
        combiners: dict[str, np.ufunc] = {"add": np.add, "mul": np.multiply, "min": np.minimum, "max": np.maximum}
        combiners[combine].at(result, indices, updates)
    return result


def scatter_nd(x: Value, indices: Value, updates: Value, combine: Combine) -> Value:
    """`scatter` into the slices whose leading coordinates stand on the last axis of `indices`."""
    if indices.rank == 1:
        indices = unsqueeze(indices, axes=(1,))
    depth, listed = int(indices.shape[-1]), indices.rank - 1
    positions = merged(flat_indices(indices, x.shape[:depth]), 0, listed)
    return reshape(scatter(merged(x, 0, depth), positions, merged(updates, 0, listed), combine=combine), x.shape)
