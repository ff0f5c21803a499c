"""Products and diagonals that only TensorFlow has."""

from __future__ import annotations

from tensorferry import ops as core
from tensorferry.errors import Invalid, Unsupported
from tensorferry.ir import Size, Value
from tensorferry.ir.sizes import larger, product
from tensorferry.ir.types import i32
from tensorferry.lowering.table import lowers
from tensorferry.ops.diagonals import Band, diagonal_numbers, diagonals_of, with_diagonals
from tensorferry.ops.einsum import einsum
from tensorferry.ops.shapes import merged


@lowers("tf.Einsum", "tf.XlaEinsum", limits="no label may stand twice in the result")
def einsum_(*operands: Value, equation: str) -> Value:
    equation = equation.replace(" ", "")
    letters = equation.partition("->")[2].replace(".", "")
    if len(set(letters)) < len(letters):
        raise Unsupported(f"a label stands twice in the result of {equation!r}")
    return einsum(*operands, equation=equation)


@lowers("tf.Cross")
def cross(a: Value, b: Value) -> Value:
    def turned(x: Value, by: int) -> Value:
        return core.gather(x, core.const([(axis + by) % 3 for axis in range(3)], i32), axis=x.rank - 1)

    return core.sub(core.mul(turned(a, 1), turned(b, 2)), core.mul(turned(a, 2), turned(b, 1)))


@lowers("tf.MatrixBandPart")
def band_part(x: Value, below: Value, above: Value) -> Value:
    """A negative count keeps that whole triangle."""
    diagonal = diagonal_numbers(*x.shape[-2:])

    def within(distance: Value, count: Value) -> Value:
        return core.logical_or(core.less(count, 0), core.less_equal(core.cast(distance, to=count.element), count))

    inside = core.logical_and(within(core.neg(diagonal), below), within(diagonal, above))
    return core.select(inside, x, core.scalar(0, like=x))


def _band(diagonals: Value, align: str) -> Band:
    numbers = core.integers(diagonals, "its k")
    if len(numbers) not in (1, 2) or numbers[0] > numbers[-1]:
        raise Invalid(f"k={list(numbers)} is not a range of diagonals")
    return Band(numbers[0], numbers[-1], align)


@lowers("tf.MatrixDiagV2", "tf.MatrixDiagV3", limits="k and the sizes must be constants")
def matrix_diag(
    packed: Value, k: Value, rows: Value, columns: Value, fill: Value, *, align: str = "LEFT_LEFT"
) -> Value:
    """A size of -1 is the least that holds the band. If both are, the result is square."""
    band = _band(k, align)
    least: list[Size] = [packed.shape[-1] - min(band.high, 0), packed.shape[-1] + max(band.low, 0)]
    given = [core.integer(rows, "its number of rows"), core.integer(columns, "its number of columns")]
    if given == [-1, -1]:
        least = [larger(*least)] * 2
    height, width = (default if size == -1 else size for size, default in zip(given, least))
    return with_diagonals(fill, packed, height, width, band)


@lowers("tf.MatrixSetDiagV2", "tf.MatrixSetDiagV3", limits="k must be a constant")
def matrix_set_diag(x: Value, packed: Value, k: Value, *, align: str = "LEFT_LEFT") -> Value:
    return with_diagonals(x, packed, x.shape[-2], x.shape[-1], _band(k, align))


@lowers("tf.MatrixDiagPartV2", "tf.MatrixDiagPartV3", limits="k must be a constant")
def matrix_band(x: Value, k: Value, fill: Value, *, align: str = "LEFT_LEFT") -> Value:
    return diagonals_of(x, fill, _band(k, align))


@lowers("tf.MatrixDiagPart")
def matrix_diag_part(x: Value) -> Value:
    return diagonals_of(x, core.scalar(0, like=x))


@lowers("tf.Diag")
def diag(x: Value) -> Value:
    count = product(x.shape)
    return core.reshape(with_diagonals(core.scalar(0, like=x), merged(x, 0, x.rank), count, count), x.shape * 2)


@lowers("tf.DiagPart")
def diag_part(x: Value) -> Value:
    shape = x.shape[: x.rank // 2]
    return core.reshape(diagonals_of(core.reshape(x, [product(shape)] * 2), core.scalar(0, like=x)), shape)
