"""Sets of integers, which are the rows of a dense or a sparse tensor."""

from __future__ import annotations

from typing import NamedTuple

from tensorferry import ops as core
from tensorferry.errors import Invalid, Unsupported
from tensorferry.ir import Shape, Value
from tensorferry.ir.sizes import larger, product
from tensorferry.ir.types import i32, i64
from tensorferry.lowering.table import lowers
from tensorferry.ops.ordering import sorting_order
from tensorferry_importers.shared.rows import longest, splits_of
from tensorferry_importers.shared.segments import by_segment
from tensorferry_importers.shared.selection import NOT_FOR_TOSA, true_positions

_INTEGERS = f"{NOT_FOR_TOSA}; not on strings"


class _Sets(NamedTuple):
    """All members, with the number of the set that each is in, and the shape in which the sets stand."""

    members: Value
    groups: Value
    shape: Shape

    def sizes(self) -> Value:
        return by_segment(core.full(self.groups.shape, 1, like=i64), self.groups, product(self.shape), "add")


def _dense(x: Value) -> _Sets:
    if x.rank < 2:
        raise Invalid(f"its sets must have at least two axes, not {x.rank}")
    members = core.merged(x, 0, x.rank)
    groups = core.div(core.iota(members.shape, element=i64), core.size_value(larger(x.shape[-1], 1)))
    return _Sets(members, groups, x.shape[:-1])


def _sparse(indices: Value, members: Value, shape: Value) -> _Sets:
    sizes = core.entries(shape)[:-1]
    groups = core.flat_indices(core.narrow(core.with_rank(indices, 2), 1, 0, len(sizes)), sizes)
    return _Sets(core.with_rank(members, 1), groups, sizes)


def _next(x: Value, step: int, fill: float) -> Value:
    """The entry after each one, or with a step of -1 the one before it."""
    return core.narrow(core.pad_axis(x, 0, 1, 1, fill), 0, 1 + step, x.shape[0])


def _combined(a: _Sets, b: _Sets, operation: str) -> _Sets:
    """Once all members are sorted, equal ones stand in a run, with those of `a` first."""
    if not a.members.element.is_integer:
        raise Unsupported("it sorts strings, which no target can")
    members, groups = core.concat(a.members, b.members, axis=0), core.concat(a.groups, b.groups, axis=0)
    of_b = core.greater_equal(core.iota(members.shape), core.size_value(a.members.shape[0], i32))
    order = sorting_order([(members, True)])
    members, groups, of_b = (core.gather(each, order, axis=0) for each in (members, groups, of_b))
    # OpenVINO does not keep the order of ties, so the second key holds the first too, as its rank.
    ranks = core.cumsum(core.cast(core.not_equal(members, _next(members, -1, 0)), to=i64), axis=0)
    places = core.add(core.mul(groups, core.size_value(members.shape[0] + 1)), ranks)
    order = sorting_order([(core.add(core.mul(places, 2), core.cast(of_b, to=i64)), True)])
    members, groups, of_b = (core.gather(each, order, axis=0) for each in (members, groups, of_b))

    def run_ends(step: int) -> Value:
        return core.logical_or(
            core.not_equal(members, _next(members, step, 0)), core.not_equal(groups, _next(groups, step, -1))
        )

    match operation.lower():
        case "union":
            kept = run_ends(1)
        case "a-b":
            kept = core.logical_and(run_ends(1), core.logical_not(of_b))
        case "b-a":
            kept = core.logical_and(run_ends(-1), of_b)
        case "intersection":
            kept = core.logical_and(core.logical_not(core.logical_or(run_ends(1), of_b)), _next(of_b, 1, False))
        case _:
            raise Invalid(f"{operation!r} is not an operation on sets")
    picked = true_positions(kept)
    return _Sets(core.gather(members, picked, axis=0), core.gather(groups, picked, axis=0), a.shape)


def _as_sparse(sets: _Sets) -> list[Value]:
    sizes, rest = sets.sizes(), sets.groups
    coordinates = [core.sub(core.iota(rest.shape, element=i64), core.gather(splits_of(sizes), rest, axis=0))]
    for size in sets.shape[:0:-1]:
        divisor = core.size_value(larger(size, 1))
        coordinates.append(core.remainder(rest, divisor))
        rest = core.div(rest, divisor)
    shape = core.concat(core.vector(sets.shape), core.reshape(longest(sizes), [1]), axis=0)
    return [core.stack([rest, *coordinates[::-1]], 1), sets.members, shape]


@lowers("tf.DenseToDenseSetOperation", ignores=["validate_indices"], limits=_INTEGERS)
def of_dense_sets(a: Value, b: Value, *, set_operation: str) -> list[Value]:
    return _as_sparse(_combined(_dense(a), _dense(b), set_operation))


@lowers("tf.DenseToSparseSetOperation", ignores=["validate_indices"], limits=_INTEGERS)
def of_mixed_sets(a: Value, *b: Value, set_operation: str) -> list[Value]:
    return _as_sparse(_combined(_dense(a), _sparse(*b), set_operation))


@lowers("tf.SparseToSparseSetOperation", ignores=["validate_indices"], limits=_INTEGERS)
def of_sparse_sets(*operands: Value, set_operation: str) -> list[Value]:
    return _as_sparse(_combined(_sparse(*operands[:3]), _sparse(*operands[3:]), set_operation))


@lowers("tf.SetSize", ignores=["validate_indices"], limits=_INTEGERS)
def set_size(indices: Value, members: Value, shape: Value) -> Value:
    sets = _sparse(indices, members, shape)
    return core.reshape(core.cast(_combined(sets, sets, "union").sizes(), to=i32), sets.shape)
