"""The StableHLO ops of a .tflite file that are spelled differently there, such as with a subgraph for a region."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tensorferry import ops as core
from tensorferry.ir import FunctionRef, Value
from tensorferry.lowering.flow import called, switch
from tensorferry.lowering.state import Item, tensor
from tensorferry.lowering.table import lowers
from tensorferry_importers.stablehlo.attributes import Axes, require
from tensorferry_importers.stablehlo.lowerings.convolution import Layouts, convolved
from tensorferry_importers.stablehlo.lowerings.indexing import Indexing, gathered, scattered
from tensorferry_importers.stablehlo.lowerings.reductions import reduced
from tensorferry_importers.stablehlo.lowerings.shapes import spread
from tensorferry_importers.stablehlo.lowerings.sorting import ANY_ORDER, sorted_by
from tensorferry_importers.stablehlo.lowerings.windows import window_reduced


@lowers("tfl.STABLEHLO_COMPOSITE")
def composite(*arguments: Item, decomposition_subgraph_index: FunctionRef, **ignored: object) -> Sequence[Item]:
    return called(decomposition_subgraph_index)(arguments)


@lowers("tfl.STABLEHLO_CASE")
def case(index: Value, *arguments: Item, branch_subgraph_indices: Sequence[FunctionRef]) -> Sequence[Item]:
    return switch(index, list(map(called, branch_subgraph_indices)), arguments)


@lowers("tfl.STABLEHLO_CONVOLUTION")
def convolution(x: Value, weights: Value, **options: Any) -> Value:
    def axes(tensor: str, first: str, last: str) -> Axes:
        ends = [options[f"{tensor}_{end}_dimension"] for end in (first, last)]
        return ends[0], *options[f"{tensor}_spatial_dimensions"], ends[1]

    kernel = axes("kernel", "output_feature", "input_feature")
    layouts = Layouts(axes("input", "batch", "feature"), kernel, axes("output", "batch", "feature"))
    return convolved(x, weights, layouts, **options)


@lowers("tfl.STABLEHLO_GATHER", ignores=["indices_are_sorted"])
def gather(
    x: Value,
    indices: Value,
    *,
    offset_dims: Axes,
    collapsed_slice_dims: Axes,
    start_index_map: Axes,
    index_vector_dim: int,
    slice_sizes: Sequence[int],
) -> Value:
    how = Indexing(offset_dims, collapsed_slice_dims, start_index_map, [index_vector_dim])
    return gathered(x, indices, how, slice_sizes)


@lowers("tfl.STABLEHLO_SCATTER", ignores=["indices_are_sorted", "unique_indices"])
def scatter(
    x: Value,
    indices: Value,
    updates: Value,
    *,
    update_window_dims: Axes,
    inserted_window_dims: Axes,
    scatter_dims_to_operand_dims: Axes,
    index_vector_dim: int,
    update_computation_subgraph_index: FunctionRef,
) -> list[Value]:
    how = Indexing(update_window_dims, inserted_window_dims, scatter_dims_to_operand_dims, [index_vector_dim])
    body = called(update_computation_subgraph_index)
    return scattered([x], indices, [updates], how, body, drops_whole_windows=False)


@lowers("tfl.STABLEHLO_REDUCE")
def reduce_(*operands: Value, dimensions: Axes, body_subgraph_index: FunctionRef) -> list[Value]:
    return reduced(operands, dimensions, called(body_subgraph_index))


@lowers("tfl.STABLEHLO_SORT", ignores=["is_stable"], limits=ANY_ORDER)
def sort(*tensors: Value, dimension: int, comparator_subgraph_index: FunctionRef) -> list[Value]:
    return sorted_by(tensors, dimension, called(comparator_subgraph_index))


@lowers("tfl.STABLEHLO_REDUCE_WINDOW")
def reduce_window(*operands: Value, body_subgraph_index: FunctionRef, **options: Any) -> list[Value]:
    return window_reduced(operands, called(body_subgraph_index), **options)


_FUNCTIONS: dict[str, Callable[[Value, Value], Value]] = {
    "ADD": core.add, "MUL": core.mul, "MAXIMUM": core.maximum, "MINIMUM": core.minimum, "ALL": core.logical_and,
    "ANY": core.logical_or,
}  # fmt: skip


@lowers("tfl.REDUCE_WINDOW", limits="its window must be a constant")
def plain_reduce_window(
    x: Value, initial: Value, shape: Value, strides: Value, dilations: Value, *, reduce_function: str
) -> list[Value]:
    require(reduce_function in _FUNCTIONS, "function")
    sizes, steps, gaps = (core.integers(each, "its window") for each in (shape, strides, dilations))
    return window_reduced(
        [x, initial],
        lambda pair: [_FUNCTIONS[reduce_function](*map(tensor, pair))],
        window_dimensions=sizes,
        window_strides=steps,
        window_dilations=gaps,
    )


@lowers("tfl.DILATE")
def dilate(x: Value, dilations: Value, fill: Value) -> Value:
    return spread(x, core.reshape(fill, ()), core.integers(dilations, "its dilations"))
