"""Ragged and sparse tensors, which TensorFlow passes around as their values and the tensors that place those."""

from __future__ import annotations

from collections.abc import Sequence

from tensorferry import ops as core
from tensorferry.errors import Invalid, Unsupported
from tensorferry.ir import Element, Size, Value
from tensorferry.ir.sizes import product
from tensorferry.ir.types import i32, i64
from tensorferry.lowering.table import lowers
from tensorferry.ops.products import transposed
from tensorferry.ops.selection import nonzero
from tensorferry_importers.shared.rows import lengths_of, longest, places, splits_of
from tensorferry_importers.shared.segments import by_segment
from tensorferry_importers.shared.selection import NOT_FOR_TOSA


@lowers("tf.RaggedRange", limits=NOT_FOR_TOSA)
def ragged_range(starts: Value, limits: Value, steps: Value, *, Tsplits: Element) -> list[Value]:
    span = core.sub(limits, starts)
    counts = (
        core.ceil(core.div(span, steps)) if span.element.is_float else core.neg(core.floor_div(core.neg(span), steps))
    )
    lengths = core.reshape(core.cast(core.maximum(counts, 0), to=Tsplits), [-1])
    rows, columns = places(splits := splits_of(lengths))
    start, step = (core.gather(core.broadcast_to(each, lengths.shape), rows, axis=0) for each in (starts, steps))
    return [splits, core.add(start, core.mul(core.cast(columns, to=step.element), step))]


@lowers("tf.RaggedGather", ignores=["OUTPUT_RAGGED_RANK"], limits=NOT_FOR_TOSA)
def ragged_gather(*operands: Value) -> list[Value]:
    *levels, values, indices = operands
    shape, element = indices.shape, levels[0].element
    results = [  # the inner axes of the indices are rows of equal length
        core.mul(core.iota([product(shape[:axis]) + 1], element=element), core.size_value(shape[axis], element))
        for axis in range(1, indices.rank)
    ]
    picked = core.reshape(indices, [-1])
    for splits in levels:
        results.append(splits_of(core.gather(lengths_of(splits), picked, axis=0)))
        rows, columns = places(results[-1])
        picked = core.add(core.gather(core.gather(splits, picked, axis=0), rows, axis=0), columns)
    return [*results, core.gather(values, picked, axis=0)]


def _coordinates(levels: Sequence[Value], count: Size) -> tuple[Value, Value]:
    """The coordinates of each value in the smallest dense tensor that holds them all, and that tensor's shape."""
    items, inner = core.iota([count]), []
    levels = [core.cast(splits, to=i32) for splits in levels]  # so that TOSA can hold all that follows from them
    for splits in reversed(levels):
        rows, columns = places(splits, count)
        inner.append(core.gather(columns, items, axis=0))
        items, count = core.gather(rows, items, axis=0), splits.shape[0] - 1
    sizes = [core.size_value(count, i32), *(longest(lengths_of(splits)) for splits in levels)]
    return core.cast(core.stack([items, *inner[::-1]], 1), to=i64), core.cast(core.stack(sizes, 0), to=i64)


@lowers("tf.RaggedTensorToSparse", limits="the values must have rank 1")
def ragged_to_sparse(*operands: Value) -> list[Value]:
    *levels, values = operands
    if values.rank != 1:
        raise Unsupported(f"its values have rank {values.rank}, not 1")
    indices, shape = _coordinates(levels, values.shape[0])
    return [indices, values, shape]


@lowers("tf.RaggedTensorToTensor")
def ragged_to_dense(
    shape: Value, values: Value, default: Value, *partitions: Value, row_partition_types: Sequence[str]
) -> Value:
    """A size of -1 is the least that holds everything. Values that are outside the shape are dropped."""
    levels: list[Value] = []
    for kind, partition in zip(row_partition_types, partitions, strict=True):
        if kind == "FIRST_DIM_SIZE":
            (rows,) = core.entries(partition)
            continue
        if partition.rank != 1:
            raise Invalid(f"its {kind} must have one axis, not {partition.rank}")
        by_row = kind == "VALUE_ROWIDS"
        ones = core.full(partition.shape, 1, like=partition)
        levels.append(splits_of(by_segment(ones, partition, rows, "add")) if by_row else partition)
        rows = partition.shape[0] if by_row else core.entries(core.narrow(partition, 0, partition.shape[0] - 1, 1))[0]
    coordinates, least = _coordinates(levels, values.shape[0])
    natural = core.concat(least, core.vector(values.shape[1:]), axis=0)
    shape = core.cast(shape, to=i64)
    sizes, depth = core.entries(core.select(core.less(shape, 0), natural, shape)), len(levels) + 1
    if shape.constant is not None and shape.rank:
        sizes = tuple(own if given < 0 else given for own, given in zip(core.entries(natural), core.integers(shape)))
    background = core.broadcast_to(default, (product(sizes[:depth]) + 1, *sizes[depth:]))
    inside = core.reduce_all(core.less(coordinates, core.vector(sizes[:depth])), axes=(1,))
    spare = core.size_value(product(sizes[:depth]))
    dense = core.scatter(background, core.select(inside, core.flat_indices(coordinates, sizes[:depth]), spare), values)
    return core.reshape(core.narrow(dense, 0, 0, product(sizes[:depth])), sizes)


@lowers("tf.SparseTensorDenseMatMul")
def sparse_product(
    indices: Value, values: Value, shape: Value, dense: Value, *, adjoint_a: bool, adjoint_b: bool
) -> Value:
    if values.element.kind == "complex":
        raise Unsupported("its matrices are complex")
    pair = [core.reshape(each, [-1]) for each in core.split(core.with_rank(indices, 2), axis=1, sizes=(1, 1))]
    rows, columns = pair[::-1] if adjoint_a else pair
    picked = core.gather(transposed(dense) if adjoint_b else dense, columns, axis=0)
    terms = core.mul(picked, core.unsqueeze(core.with_rank(values, 1), axes=(1,)))
    return by_segment(terms, rows, core.entries(shape)[adjoint_a], "add")


@lowers("tf.CTCGreedyDecoder", limits=NOT_FOR_TOSA)
def ctc_greedy_decoder(logits: Value, lengths: Value, *, merge_repeated: bool, blank_index: int) -> list[Value]:
    """The best class of each step, without blanks, as a sparse tensor, and the negated sum of the best logits."""
    logits = core.move_axis(core.with_rank(logits, 3), 0, 1)
    batch, steps, classes = logits.shape
    best = core.argmax(logits, axis=2)
    is_step = core.less(core.iota([steps]), core.unsqueeze(core.with_rank(lengths, 1), axes=(1,)))
    blank = core.size_value(blank_index + classes if blank_index < 0 else blank_index)
    kept = core.logical_and(is_step, core.not_equal(best, blank))
    if merge_repeated:
        kept = core.logical_and(kept, core.not_equal(best, core.narrow(core.pad_axis(best, 1, 1, 0, -1), 1, 0, steps)))
    found, counts = nonzero(kept), core.cumsum(core.cast(kept, to=i64), axis=1)
    columns = core.unsqueeze(core.sub(core.gather_nd(counts, found), 1), axes=(1,))
    shape = core.stack([core.size_value(batch), longest(core.reshape(counts, [-1]))], 0)
    scores = core.select(is_step, core.reduce_max(logits, axes=(2,)), core.scalar(0, like=logits))
    total = core.unsqueeze(core.neg(core.reduce_sum(scores, axes=(1,))), axes=(1,))
    return [core.concat(core.narrow(found, 1, 0, 1), columns, axis=1), core.gather_nd(best, found), shape, total]
