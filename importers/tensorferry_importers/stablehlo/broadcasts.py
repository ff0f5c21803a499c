"""StableHLO writes every broadcast out, where the core ops broadcast by themselves.

So an elementwise op looks through the broadcasts of its operands, and broadcasts its own result instead if that is
needed. Nearly all of them end up unused, and a bias is a small constant again, which can be folded into its layer.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tensorferry import ops as core
from tensorferry.ir import Shape, Size, Value
from tensorferry.ir.attributes import stored
from tensorferry.ir.sizes import agreed, broadcast_shapes, is_static
from tensorferry.ops.shapes import checked_shape
from tensorferry_importers.stablehlo.attributes import require


def _with_leading_axes(x: Value, rank: int) -> Value:
    return core.unsqueeze(x, axes=tuple(range(rank - x.rank))) if x.rank < rank else x


def compact(x: Value) -> Value:
    """The smallest tensor at hand that broadcasts to `x`. A constant also loses its leading axes of size 1."""
    if op := x.defined_by(core.broadcast_to.name):
        x = op.operands[0]
    if (array := x.constant) is None or not array.ndim or not array.size:
        return x
    array = stored(array)
    while array.shape[:1] == (1,):
        array = array.reshape(array.shape[1:])
    return x if array.shape == x.shape else core.const(array, x.element)


def unstretched(x: Value) -> Value:
    """`compact(x)`, with the rank of `x`."""
    return _with_leading_axes(compact(x), x.rank)


def stretched(x: Value, shape: Sequence[Size]) -> Value:
    """`x` broadcast to this shape. A constant stays as small in memory as it is."""
    shape = checked_shape(shape)
    if x.shape == shape:
        return x
    if x.constant is not None and is_static(shape):
        require(broadcast_shapes(x.shape, shape) == shape, "result's shape")
        return core.const(np.broadcast_to(x.constant, tuple(map(int, shape))), x.element)
    return core.broadcast_to(x if x.constant is not None else _with_leading_axes(x, len(shape)), shape)


def elementwise(compute: Callable[..., Value], *operands: Value, **attrs: Any) -> Value:
    """Apply `compute` to operands that have one shape, or rank 0."""
    rank = max(operand.rank for operand in operands)
    if not rank:
        return compute(*operands, **attrs)
    small = list(map(compact, operands))
    result = compute(*small, **attrs)
    whole = [x.shape for x, own in zip(operands, small) if x is own and x.rank == rank]
    if whole and result.rank == rank and not any(result is own for own in small):
        return _known_to_have(result, whole[0])
    return stretched(result, next(x.shape for x in operands if x.rank == rank))


def _known_to_have(result: Value, shape: Shape) -> Value:
    """Give the result the shape of its operands.

    A core op makes a new symbol of two open sizes, since either might be 1. In StableHLO they must be equal.
    """
    if result.shape == shape:
        return result
    if result.users or any(own == 1 and size != 1 for own, size in zip(result.shape, shape)):
        return stretched(result, shape)
    result.type = result.type.with_shape(tuple(map(agreed, zip(shape, result.shape))))
    return result
