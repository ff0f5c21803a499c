"""Tensors of a rank above 6, which TOSA's 8K level and the reference model do not take.

Such a tensor is held flat. Each op on it is done one axis at a time, on a view with the axes on either side merged.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import groupby

from tensorferry.ir import Block, Builder, Integer, Op, Value
from tensorferry.ir.types import i32
from tensorferry.ops import constant, integers
from tensorferry.schemas.tosa import MAX_RANK
from tensorferry_exporters.tosa import builders as tosa


def fold_high_ranks(block: Block) -> None:
    """Rebuild each op that has such a tensor. The reshapes between two of them cancel, and are left as dead code."""
    for op in block.ops():
        for region in op.regions:
            fold_high_ranks(region)
        if op.dialect != "tosa" or op.regions or not op.operands or not op.results:
            continue
        if any(len(value.type.shape or ()) > MAX_RANK for value in (*op.operands, *op.results)):
            with Builder(block, op, op.origin):
                folded = tosa.reshape(_folded(op), op.result.shape)
            op.result.replace_with(folded)
            op.erase()


def _around(x: Value, sizes: Sequence[int], axis: int) -> Value:
    return tosa.reshape(x, (math.prod(sizes[:axis]), sizes[axis], math.prod(sizes[axis + 1 :])))


def _folded(op: Op) -> Value:
    x = op.operands[0]
    if op.kind == "reshape":
        return x
    if op.kind == "transpose":
        return _transposed(x, op.attrs["perms"])
    if op.kind in ("slice", "pad", "tile"):
        return _resized(op)
    if "axis" in op.attrs:
        axis = op.attrs["axis"]
        operands = [_around(operand, operand.static_shape, axis) for operand in op.operands]
        outer, _, inner = operands[0].shape
        sizes = (outer, inner) if op.kind == "argmax" else (outer, op.result.shape[axis], inner)
        return tosa.emit(op.kind, operands, op.result.element, sizes, **op.attrs | {"axis": Integer(1, i32)})
    return _elementwise(op)


def _resized(op: Op) -> Value:
    x, sizes = op.operands[0], list(op.operands[0].static_shape)
    numbers = integers(op.operands[1])
    for axis, new in enumerate(op.result.static_shape):
        x = _around(x, sizes, axis)
        if op.kind == "slice":
            x = tosa.slice_(x, (0, numbers[axis], 0), (x.shape[0], new, x.shape[2]))
        elif op.kind == "tile":
            x = tosa.tile(x, (1, numbers[axis], 1))
        else:
            x = tosa.pad(x, [(0, 0), numbers[2 * axis : 2 * axis + 2], (0, 0)], constant(op.operands[2]).item())
        sizes[axis] = new
    return x


def _transposed(x: Value, order: Sequence[int]) -> Value:
    sizes = x.static_shape
    rest = [axis for axis in range(x.rank) if sizes[axis] > 1]
    wanted = [axis for axis in order if sizes[axis] > 1]
    placed = 1  # entries of the leading axes that are in order already
    while len(rest) >= MAX_RANK:
        at = rest.index(wanted.pop(0))
        before, after = (math.prod(sizes[axis] for axis in axes) for axes in (rest[:at], rest[at + 1 :]))
        size = sizes[rest.pop(at)]
        x, placed = tosa.transpose(tosa.reshape(x, (placed, before, size, after)), (0, 2, 1, 3)), placed * size
    x = tosa.reshape(x, (placed, *(sizes[axis] for axis in rest)))
    return tosa.transpose(x, (0, *(1 + rest.index(axis) for axis in wanted)))


def _elementwise(op: Op) -> Value:
    """Neighbouring axes merge where every operand broadcasts them alike. The last one stays, for per-channel scales."""
    sizes = op.result.static_shape
    tensors = [operand for operand in op.operands if operand.rank == len(sizes)]
    axes = [axis for axis, size in enumerate(sizes[:-1]) if size > 1]
    runs = [list(run) for _, run in groupby(axes, lambda axis: [x.shape[axis] == 1 for x in tensors])]
    merged = {x: (x, x.static_shape) for x in tensors}
    if len(runs) >= MAX_RANK:
        runs, merged = [axes], {x: (_spread(x, sizes), sizes) for x in tensors}

    def shape(own: Sequence[int]) -> list[int]:
        return [*(math.prod(own[axis] for axis in run) for run in runs), own[-1]]

    operands = [tosa.reshape(merged[x][0], shape(merged[x][1])) if x in merged else x for x in op.operands]
    return tosa.emit(op.kind, operands, op.result.element, shape(sizes), **op.attrs)


def _spread(x: Value, sizes: Sequence[int]) -> Value:
    own = list(x.static_shape)
    for axis, size in enumerate(sizes):
        x = tosa.tile(_around(x, own, axis), (1, size // own[axis], 1))
        own[axis] = size
    return x
