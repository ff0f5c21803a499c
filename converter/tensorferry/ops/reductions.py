"""Ops along whole axes. Reducing no entries gives the operation's neutral element."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np

from tensorferry.errors import Invalid
from tensorferry.ir import Array, Element, Size, Symbol, TensorType, Value
from tensorferry.ir.sizes import product
from tensorferry.ir.types import f32, i32, i64
from tensorferry.ops.arithmetic import remainder, sign
from tensorferry.ops.control import while_loop
from tensorferry.ops.definition import CoreOp, Sizes, const, core_op
from tensorferry.ops.elementwise import add, cast, div, less, mul, select
from tensorferry.ops.measuring import size_value
from tensorferry.ops.operands import entries
from tensorferry.ops.shapes import checked_shape, concat, narrow, pad_axis, replaced, reverse, slice_


def _reduced_type(x: Value, *, axes: tuple[int, ...], keep: bool = False) -> TensorType:
    """`keep` leaves the axes in place, with size 1."""
    sizes = [1 if axis in axes else size for axis, size in enumerate(x.shape) if keep or axis not in axes]
    return x.type.with_shape(tuple(sizes))


class Reduction(Protocol):
    name: str

    def __call__(self, x: Value, *, axes: tuple[int, ...], keep: bool = False) -> Value: ...


def _reduction(name: str, evaluate: Callable[..., Any] | None = None) -> CoreOp[..., Value]:
    op: CoreOp[..., Value] = CoreOp(_reduced_type, name)
    op.infer = _reduced_type
    op.simpler = lambda x, *, axes, keep: None if axes else x
    op.evaluate = evaluate and (lambda x, *, axes, keep: evaluate(x, axis=axes, keepdims=keep))
    return op


def _extreme(x: Array, side: int) -> Any:
    if x.dtype.kind in "iu":
        return np.iinfo(x.dtype).max if side > 0 else np.iinfo(x.dtype).min
    return side * np.inf


def _sum(x: Array, **where: Any) -> Any:
    return np.sum(x, dtype=x.dtype if x.dtype.kind in "iuc" else np.float64, **where)


_product = _reduction("reduce_product", lambda x, **where: np.prod(x, dtype=x.dtype, **where))
_product.on_sizes = _product.evaluate
_mean = _reduction("mean")

reduce_sum: Reduction = _reduction("reduce_sum", _sum)
reduce_product: Reduction = _product
reduce_max: Reduction = _reduction("reduce_max", lambda x, **where: np.max(x, initial=_extreme(x, -1), **where))
reduce_min: Reduction = _reduction("reduce_min", lambda x, **where: np.min(x, initial=_extreme(x, 1), **where))
reduce_any: Reduction = _reduction("reduce_any", np.any)
reduce_all: Reduction = _reduction("reduce_all", np.all)
mean: Reduction = _mean


def _mean_without_overflow(x: Value, count: Value, axes: tuple[int, ...], keep: bool) -> Value:
    """The sources sum these in 64 bits, which TOSA lacks. Dividing each entry first keeps the sums small."""
    wholes, rests = (reduce_sum(part(x, count), axes=axes, keep=keep) for part in (div, remainder))
    whole, rest = add(wholes, div(rests, count)), remainder(rests, count)
    if x.element.kind == "uint":
        return whole
    return select(less(mul(sign(whole), sign(rest)), 0), add(whole, sign(rest)), whole)


@_mean.decomposition
def _mean_by_sum(x: Value, *, axes: tuple[int, ...], keep: bool) -> Value:
    """Narrow types are summed in 32 bits, and the mean of integers is rounded toward zero."""
    wide = cast(x, to=f32 if x.element.is_float else i32) if x.element.bits < 32 else x
    count = size_value(product(x.shape[axis] for axis in axes), wide.element)
    if x.element.is_integer and x.element.bits == 32:
        return _mean_without_overflow(x, count, axes, keep)
    return cast(div(reduce_sum(wide, axes=axes, keep=keep), count), to=x.element)


@core_op
def argmax(x: Value, *, axis: int, smallest: bool = False, element: Element = i64) -> TensorType:
    """The position of the first greatest entry along `axis`, or of the first smallest one. NaN is passed over."""
    if x.shape[axis] == 0:
        raise Invalid("it looks for the extreme of no entries")
    return TensorType(element, replaced(x.shape, axis))


@argmax.evaluation
def _argmax(x: Array, *, axis: int, smallest: bool, element: Element) -> Any:
    return np.argmax(x == (np.fmin if smallest else np.fmax).reduce(x, axis, keepdims=True), axis)


@core_op
def top_k(x: Value, count: Sizes) -> list[TensorType]:
    """The greatest entries along the last axis, greatest first, and their int32 positions.

    Ties keep their order. NaN is passed over for as long as a number is left.
    """
    (k,) = checked_shape(entries(count))
    if not isinstance(k, Symbol) and not isinstance(x.shape[-1], Symbol) and k > x.shape[-1]:
        raise Invalid(f"it takes the top {k} of only {x.shape[-1]} entries")
    return [TensorType(element, (*x.shape[:-1], k)) for element in (x.element, i32)]


@top_k.evaluation
def _top_k(x: Array, count: Array) -> tuple[Array, Array]:
    positions = np.argsort(~x if x.dtype.kind in "biu" else -x.astype(np.float64), kind="stable")[..., : count.item()]
    return np.take_along_axis(x, positions, -1), positions


@core_op
def cumsum(x: Value, *, axis: int) -> TensorType:
    """Each entry plus all before it."""
    return x.type


@cumsum.evaluation
def _cumsum(x: Array, *, axis: int) -> Array:
    return np.cumsum(x, axis, x.dtype)


def scan(x: Value, axis: int, combine: Callable[[Value, Value], Value], neutral: float) -> Value:
    """The running results of an associative operation, in as many steps as the size has bits."""
    size = x.shape[axis]

    def step(results: Value, distance: Size) -> Value:
        return combine(results, narrow(pad_axis(results, axis, distance, 0, neutral), axis, 0, size))

    if isinstance(size, Symbol):
        return while_loop(
            [x, const(1, i64)],
            lambda results, distance: less(distance, size_value(size)),
            lambda results, distance: [step(results, *entries(distance)), add(distance, distance)],
        )[0]
    for bit in range(max(size - 1, 0).bit_length()):
        x = step(x, 1 << bit)
    return x


def pairwise(lines: Sequence[Value], combine: Callable[..., Sequence[Value]]) -> Sequence[Value]:
    """Combine neighbours along the first axis, again and again, until one entry is left. There must be at least one.

    `combine` takes the earlier entries of each tensor and then the later ones, and gives one tensor for each.
    """

    def halved(*lines: Value) -> list[Value]:
        size = lines[0].shape[0]
        sides = [slice_(x, [side], [size // 2], axes=(0,), steps=(2,)) for side in (0, 1) for x in lines]
        odd = [narrow(x, 0, size // 2 * 2, size % 2) for x in lines]
        return [concat(x, last, axis=0) for x, last in zip(combine(*sides), odd)]

    if isinstance(lines[0].shape[0], Symbol):
        return while_loop(lines, lambda x, *others: less(1, size_value(x.shape[0])), halved)
    while lines[0].shape[0] != 1:
        lines = halved(*lines)
    return lines


def running(
    x: Value, axis: int, accumulate: Callable[[Value], Value], neutral: float, exclusive: bool, backward: bool
) -> Value:
    """Give `accumulate` TensorFlow's options: to leave each entry out of its own result, and to start at the end."""
    flipped = (axis,) if backward else ()
    x = reverse(x, axes=flipped)
    if exclusive:
        x = narrow(pad_axis(x, axis, 1, 0, neutral), axis, 0, x.shape[axis])
    return reverse(accumulate(x), axes=flipped)


@cumsum.decomposition
def _cumsum_by_scan(x: Value, *, axis: int) -> Value:
    return scan(x, axis, add, 0)
