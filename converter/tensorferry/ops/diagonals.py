"""The diagonals of matrices. Diagonal 0 is the main one, and those above it are positive."""

from __future__ import annotations

from typing import NamedTuple

from tensorferry.ir import Size, Value
from tensorferry.ir.sizes import larger, smaller
from tensorferry.ir.types import i32
from tensorferry.ops import elementwise as e
from tensorferry.ops.indexing import gather, iota
from tensorferry.ops.measuring import size_value
from tensorferry.ops.operands import scalar
from tensorferry.ops.shapes import merged, squeeze, unsqueeze


class Band(NamedTuple):
    """Diagonals that are packed as the rows of a matrix, highest first. A single one is packed as a vector.

    `align` says to which side the short ones are pushed: first those above the main diagonal, then those below it.
    """

    low: Size = 0
    high: Size = 0
    align: str = "LEFT_LEFT"

    def longest(self, rows: Size, columns: Size) -> Size:
        return smaller(rows + smaller(self.high, 0), columns - larger(self.low, 0))

    def places(self, diagonal: Value, rows: Size, columns: Size) -> tuple[Value, Value]:
        """Where each diagonal starts in its packed row, and its length."""
        down, across = e.add(e.minimum(diagonal, 0), size_value(rows, i32)), size_value(columns, i32)
        length = e.minimum(down, e.sub(across, e.maximum(diagonal, 0)))
        gap = e.sub(size_value(self.longest(rows, columns), i32), length)
        above, below = (gap if side == "RIGHT" else scalar(0, like=gap) for side in self.align.split("_"))
        return e.select(e.greater(diagonal, 0), above, below), length


MAIN = Band()


def _column(count: Size) -> Value:
    return unsqueeze(iota([count]), axes=(1,))


def diagonal_numbers(rows: Size, columns: Size) -> Value:
    """For each entry of a matrix, the diagonal that it lies on."""
    return e.sub(iota([columns]), _column(rows))


def _picked(x: Value, positions: Value, valid: Value, otherwise: Value) -> Value:
    return e.select(valid, gather(x, e.select(valid, positions, scalar(0, like=i32)), axis=x.rank - 1), otherwise)


def with_diagonals(background: Value, packed: Value, rows: Size, columns: Size, band: Band = MAIN) -> Value:
    """Matrices that hold `packed` on the band, and `background` elsewhere."""
    diagonal = diagonal_numbers(rows, columns)
    if band.low == band.high == 0 and rows == columns:
        return e.select(e.equal(diagonal, 0), unsqueeze(packed, axes=(packed.rank,)), background)
    start, _ = band.places(diagonal, rows, columns)
    low, high = size_value(band.low, i32), size_value(band.high, i32)
    row_start = e.mul(e.sub(high, diagonal), size_value(packed.shape[-1], i32))
    positions = e.add(e.add(row_start, start), e.minimum(_column(rows), iota([columns])))
    inside = e.logical_and(e.greater_equal(diagonal, low), e.less_equal(diagonal, high))
    flat = packed if band.low == band.high else merged(packed, packed.rank - 2, packed.rank)
    return _picked(flat, positions, inside, background)


def diagonals_of(x: Value, fill: Value, band: Band = MAIN) -> Value:
    """The band of each matrix, packed, with `fill` beside the short diagonals."""
    rows, columns = x.shape[-2:]
    diagonal = e.sub(size_value(band.high, i32), _column(band.high - band.low + 1))
    start, length = band.places(diagonal, rows, columns)
    along = e.sub(iota([band.longest(rows, columns)]), start)
    row, column = e.sub(along, e.minimum(diagonal, 0)), e.add(along, e.maximum(diagonal, 0))
    positions = e.add(e.mul(row, size_value(columns, i32)), column)
    inside = e.logical_and(e.greater_equal(along, 0), e.less(along, length))
    packed = _picked(merged(x, x.rank - 2, x.rank), positions, inside, fill)
    return squeeze(packed, axes=(x.rank - 2,)) if band.low == band.high else packed
