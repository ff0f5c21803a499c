"""Sparse weights. Their axes, some split into blocks, are stored as nested levels that are dense or compressed."""

from __future__ import annotations

from collections.abc import Callable
from math import prod

import numpy as np

from tensorferry.errors import Invalid
from tensorferry.ir import Array
from tensorferry.ir.sizes import shape_text
from tensorferry.limits import MAX_RANK
from tensorferry.schemas.tflite import enum_case, enum_cases
from tensorferry_importers.tflite.flatbuffer import Table

_MOST_ENTRIES_PER_BUDGET = 4  # with the reader's budget, this lets a model have 64 entries for each of its bytes


def densified(sparsity: Table, shape: tuple[int, ...], values: Callable[[int], Array]) -> Array:
    """The whole array. `values` gives the stored entries, once their count is known."""
    order, blocked, levels = sparsity["traversal_order"], sparsity["block_map"], sparsity["dim_metadata"]
    rank = len(shape) + len(blocked)
    if sorted(order) != list(range(rank)) or len(levels) != rank or rank > MAX_RANK:
        raise Invalid("the levels of its sparse data do not fit its rank")
    sparsity.file.spend(prod(filter(None, shape)) // _MOST_ENTRIES_PER_BUDGET)

    sizes, steps = list(shape), [prod(shape[axis + 1 :]) for axis in range(len(shape))]
    for axis in blocked:
        block = levels[order.index(len(sizes))]["dense_size"]
        if not 0 <= axis < len(shape) or block < 1 or sizes[axis] % block:
            raise Invalid(f"its sparse blocks do not fit the shape {shape_text(shape)}")
        sizes.append(block)
        steps.append(steps[axis])
        sizes[axis] //= block
        steps[axis] *= block

    places = np.zeros(1, np.int64)  # where each entry of the levels so far starts, in the flat array
    for axis, level in zip(order, levels):
        if enum_case("DimensionType", level["format"]) == "DENSE":
            places = (places[:, None] + np.arange(sizes[axis]) * steps[axis]).reshape(-1)
            continue
        segments, indices = _index_list(level, "array_segments"), _index_list(level, "array_indices")
        counts = np.diff(segments)
        fits = len(segments) == len(places) + 1 and segments[0] == 0 and segments[-1] == len(indices)
        if not fits or (counts < 0).any() or (counts > sizes[axis]).any() or (indices // (sizes[axis] or 1)).any():
            raise Invalid(f"the indices of its sparse data do not fit the shape {shape_text(shape)}")
        places = np.repeat(places, counts) + indices * steps[axis]

    stored = values(len(places))
    dense = np.zeros(prod(shape), stored.dtype)
    dense[places] = stored
    return dense.reshape(shape)


def _index_list(level: Table, name: str) -> Array:
    kind = enum_cases("SparseIndexVector").get(level[f"{name}_type"], "NONE")
    if kind == "NONE" or not (table := level.variant(name, kind)):
        raise Invalid("its sparse data has no indices")
    content = table.view("values")
    level.file.spend(len(content))
    return np.frombuffer(content, "<" + table.fields["values"][2]).astype(np.int64)
