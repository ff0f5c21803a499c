"""Inverses, determinants and linear systems of small matrices, as in pose estimation and image alignment."""

from __future__ import annotations

from functools import reduce

import numpy as np

from tensorferry import ops as core
from tensorferry.errors import Unsupported
from tensorferry.ir import Value
from tensorferry.ir.types import boolean, i32
from tensorferry.lowering.table import lowers
from tensorferry.ops.products import transposed

_MOST_ROWS = 64  # each row is a step of its own
_SMALL = f"real matrices of a fixed size, up to {_MOST_ROWS} rows"


def _order(matrices: Value) -> int:
    order = int(matrices.shape[-1])
    if not 0 < order <= _MOST_ROWS or not matrices.element.is_float:
        raise Unsupported(f"it can be converted only for {_SMALL}")
    return order


def _row(x: Value, at: int) -> Value:
    return core.narrow(x, x.rank - 2, at, 1)


def _column(x: Value, at: int) -> Value:
    return core.narrow(x, x.rank - 1, at, 1)


def _eliminated(rows: Value, order: int) -> tuple[Value, list[Value]]:
    """Gauss-Jordan with row swaps on [matrix | right sides]: the solutions, and the factors of the determinant."""
    numbers, zero, axis = core.const(np.arange(order)[:, None], i32), core.scalar(0, like=rows), rows.rank - 2
    factors = []
    for at in range(order):
        sizes = core.select(core.less(numbers, at), core.scalar(-1, like=rows), core.abs_(_column(rows, 0)))
        best = core.unsqueeze(core.argmax(sizes, axis=axis, element=i32), axes=(axis,))
        is_best = core.equal(numbers, best)
        chosen = core.unsqueeze(core.reduce_sum(core.select(is_best, rows, zero), axes=(axis,)), axes=(axis,))
        pivot = _column(chosen, 0)
        factors.append(core.select(core.equal(best, at), pivot, core.neg(pivot)))
        chosen = core.div(chosen, core.select(core.equal(pivot, 0), core.scalar(1, like=rows), pivot))
        rows = core.select(is_best, _row(rows, at), rows)
        rows = core.select(core.equal(numbers, at), chosen, core.sub(rows, core.mul(_column(rows, 0), chosen)))
        rows = core.narrow(rows, axis + 1, 1, rows.shape[-1] - 1)
    return rows, factors


@lowers("tf.MatrixSolve", limits=_SMALL)
def solve(matrices: Value, sides: Value, *, adjoint: bool) -> Value:
    order = _order(matrices)
    rows = core.concat(transposed(matrices) if adjoint else matrices, sides, axis=matrices.rank - 1)
    return _eliminated(rows, order)[0]


@lowers("tf.MatrixInverse", limits=_SMALL)
def inverse(matrices: Value, *, adjoint: bool) -> Value:
    identity = core.const(np.eye(_order(matrices)), matrices.element)
    return solve(matrices, core.broadcast_to(identity, matrices.shape), adjoint=adjoint)


@lowers("tf.MatrixDeterminant", limits=_SMALL)
def determinant(matrices: Value) -> Value:
    return core.reshape(reduce(core.mul, _eliminated(matrices, _order(matrices))[1]), matrices.shape[:-2])


@lowers("tf.MatrixTriangularSolve", limits=_SMALL)
def triangular_solve(matrices: Value, sides: Value, *, lower: bool, adjoint: bool) -> Value:
    """The other triangle is not read."""
    order = _order(matrices)
    matrices, step = transposed(matrices) if adjoint else matrices, 1 if lower != adjoint else -1
    solved = []
    for at in range(order)[::step]:
        column = _column(matrices, at)
        solved.append(core.div(_row(sides, at), _row(column, at)))
        sides = core.sub(sides, core.mul(column, solved[-1]))
    return core.concat(*solved[::step], axis=solved[0].rank - 2)


@lowers("tf.Cholesky", limits=_SMALL)
def cholesky(matrices: Value) -> Value:
    order, columns = _order(matrices), []
    for at in range(order):
        column, is_below = _column(matrices, at), core.const(np.arange(order)[:, None] >= at, boolean)
        column = core.select(is_below, core.div(column, core.sqrt(_row(column, at))), core.scalar(0, like=column))
        matrices = core.sub(matrices, core.mul(column, transposed(column)))
        columns.append(column)
    return core.concat(*columns, axis=matrices.rank - 1)
