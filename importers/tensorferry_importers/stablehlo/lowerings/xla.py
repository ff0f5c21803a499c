"""XLA's ops as nodes of a TensorFlow graph, which is how jax2tf wrote them before it used StableHLO."""

from __future__ import annotations

from tensorferry import ops as core
from tensorferry.errors import Invalid, Malformed
from tensorferry.ir import FunctionRef, Value
from tensorferry.lowering.flow import called
from tensorferry.lowering.state import tensor
from tensorferry.lowering.table import lowers
from tensorferry.ops.ordering import total_less
from tensorferry.schemas.wire import fields, varint
from tensorferry_importers.stablehlo.attributes import Axes, other_axes, require
from tensorferry_importers.stablehlo.lowerings.convolution import Layouts, convolved
from tensorferry_importers.stablehlo.lowerings.indexing import Indexing, gathered, scattered
from tensorferry_importers.stablehlo.lowerings.products import dot
from tensorferry_importers.stablehlo.lowerings.reductions import reduced
from tensorferry_importers.stablehlo.lowerings.sorting import ANY_ORDER, sorted_by
from tensorferry_importers.stablehlo.lowerings.windows import dynamic_window_reduced

_CONSTANT_WINDOW = "its strides and dilations must be constants"


def _numbers(message: str, *wanted: int) -> list[list[int]]:
    """The integers in these fields of one of XLA's protobuf messages, which hold nothing else."""
    found: dict[int, list[int]] = {number: [] for number in wanted}
    try:
        for number, payload, _ in fields(message.encode(errors="surrogateescape")):
            at = 0
            while at < len(payload):
                value, at = varint(payload, at)
                found.setdefault(number, []).append(value)
    except Malformed:
        raise Invalid("its dimension numbers are damaged") from None
    return [found[number] for number in wanted]


@lowers("tf.XlaDot", "tf.XlaDotV2")
def dot_general(a: Value, b: Value, *, dimension_numbers: str) -> Value:
    a_summed, b_summed, a_batch, b_batch = _numbers(dimension_numbers, 1, 2, 3, 4)
    return dot(
        a,
        b,
        lhs_batching_dimensions=a_batch,
        rhs_batching_dimensions=b_batch,
        lhs_contracting_dimensions=a_summed,
        rhs_contracting_dimensions=b_summed,
    )


@lowers("tf.XlaConv", "tf.XlaConvV2", limits=_CONSTANT_WINDOW)
def convolution(
    x: Value,
    weights: Value,
    strides: Value,
    padding: Value,
    spacing: Value,
    dilations: Value,
    groups: Value,
    *,
    dimension_numbers: str,
    batch_group_count: int = 1,
) -> Value:
    def axes(*field_numbers: int) -> Axes:
        first, spatial, last = _numbers(dimension_numbers, *field_numbers)
        return *(first or [0]), *spatial, *(last or [0])

    return convolved(
        x,
        weights,
        Layouts(axes(7, 11, 8), axes(4, 6, 3), axes(9, 12, 10)),
        padding=core.entries(padding),
        window_strides=core.integers(strides, "its strides"),
        lhs_dilation=core.integers(spacing, "its dilations"),
        rhs_dilation=core.integers(dilations, "its dilations"),
        feature_group_count=core.integer(groups, "its number of groups"),
        batch_group_count=batch_group_count,
    )


@lowers("tf.XlaGather")
def gather(x: Value, indices: Value, sizes: Value, *, dimension_numbers: str) -> Value:
    return gathered(x, indices, Indexing(*_numbers(dimension_numbers, *range(1, 7))), core.entries(sizes))


@lowers("tf.XlaScatter")
def scatter(
    x: Value, indices: Value, updates: Value, *, update_computation: FunctionRef, dimension_numbers: str
) -> list[Value]:
    how = Indexing(*_numbers(dimension_numbers, *range(1, 7)))
    return scattered([x], indices, [updates], how, called(update_computation))


@lowers("tf.XlaReduce", "tf.XlaVariadicReduce", "tf.XlaVariadicReduceV2")
def reduce_(*operands: Value, dimensions_to_reduce: Axes, reducer: FunctionRef) -> list[Value]:
    return reduced(operands, dimensions_to_reduce, called(reducer))


@lowers("tf.XlaReduceWindow", limits=_CONSTANT_WINDOW)
def reduce_window(*operands: Value, computation: FunctionRef) -> list[Value]:
    return dynamic_window_reduced(operands, called(computation))


@lowers("tf.XlaSort", "tf.XlaKeyValueSort")
def sort(*tensors: Value) -> list[Value]:
    less = total_less if tensors[0].element.is_float else core.less
    return sorted_by(tensors, -1, lambda entries: [less(tensor(entries[0]), tensor(entries[1]))])


@lowers("tf.XlaVariadicSort", limits=ANY_ORDER)
def variadic_sort(*operands: Value, comparator: FunctionRef) -> list[Value]:
    return sorted_by(operands[:-1], core.integer(operands[-1], "its axis"), called(comparator))


@lowers("tf.XlaBroadcastHelper")
def broadcast_helper(a: Value, b: Value, dimensions: Value) -> list[Value]:
    """The operand of lower rank gets axes of size 1, so that its own stand at `dimensions`."""
    axes, rank = core.integers(dimensions, "its axes"), max(a.rank, b.rank)
    if not axes:
        return [a, b]
    require(len(axes) == min(a.rank, b.rank), "axes")
    added = tuple(other_axes(rank, axes))
    return [core.unsqueeze(x, axes=added) if x.rank < rank else x for x in (a, b)]
