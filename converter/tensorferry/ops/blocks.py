"""Ops that move blocks of an image to its channels or its batch, and back. Images are channels-last."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import chain

from tensorferry.errors import Invalid
from tensorferry.ir import Shape, Size, Symbol, Value
from tensorferry.ir.sizes import product
from tensorferry.ops.definition import Sizes, composite
from tensorferry.ops.operands import entries
from tensorferry.ops.shapes import pad, reshape, slice_, transpose


def _blocks_in(size: Size, block: Size) -> Size:
    if not isinstance(block, Symbol) and (block < 1 or (not isinstance(size, Symbol) and size % block)):
        raise Invalid(f"a size of {size} cannot be divided into blocks of {block}")
    return size // block


def _rearranged(x: Value, parts: Shape, order: Iterable[int], shape: Shape) -> Value:
    """Transpose `x` as if it had the shape `parts`."""
    return reshape(transpose(reshape(x, parts), order=tuple(order)), shape)


@composite
def space_to_depth(x: Value, *, block: int) -> Value:
    """The channels of the result count rows of a block, then its columns, then the channels of `x`."""
    batch, height, width, channels = x.shape
    rows, columns = _blocks_in(height, block), _blocks_in(width, block)
    parts = (batch * rows, block, columns, block * channels)
    return _rearranged(x, parts, (0, 2, 1, 3), (batch, rows, columns, block * block * channels))


@composite
def depth_to_space(x: Value, *, block: int) -> Value:
    """The inverse of `space_to_depth`."""
    batch, rows, columns, depth = x.shape
    channels = _blocks_in(depth, block * block)
    parts = (batch * rows, columns, block, block * channels)
    return _rearranged(x, parts, (0, 2, 1, 3), (batch, rows * block, columns * block, channels))


@composite
def space_to_batch(x: Value, before: Sizes, after: Sizes, fill: Value, *, block: Shape) -> Value:
    """Pad the axes that follow the batch, and make one batch of each position within a block."""
    end = len(block) + 1
    rest = x.shape[end:]
    x = pad(x, (0, *entries(before), *(0 for _ in rest)), (0, *entries(after), *(0 for _ in rest)), fill)
    batch, counts = x.shape[0], [_blocks_in(size, step) for size, step in zip(x.shape[1:end], block, strict=True)]
    parts = (batch, *chain.from_iterable(zip(counts, block)), product(rest))
    order = (*range(2, 2 * end, 2), 0, *range(1, 2 * end, 2))
    return _rearranged(x, parts, order, (batch * product(block), *counts, *rest))


@composite
def batch_to_space(x: Value, before: Sizes, after: Sizes, *, block: Shape) -> Value:
    """The inverse of `space_to_batch`: `before` and `after` are cut off."""
    spatial = len(block)
    batch, counts, rest = _blocks_in(x.shape[0], product(block)), x.shape[1 : spatial + 1], x.shape[spatial + 1 :]
    sizes = [count * step for count, step in zip(counts, block, strict=True)]
    order = (spatial, *chain.from_iterable((spatial + 1 + axis, axis) for axis in range(spatial)), 2 * spatial + 1)
    x = _rearranged(x, (*block, batch, *counts, product(rest)), order, (batch, *sizes, *rest))
    kept = [size - first - last for size, first, last in zip(sizes, entries(before), entries(after), strict=True)]
    return slice_(x, before, kept, axes=tuple(range(1, spatial + 1)))
