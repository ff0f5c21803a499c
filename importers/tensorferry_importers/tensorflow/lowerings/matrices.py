"""Products and diagonals that only TensorFlow has."""

from __future__ import annotations

from tensorferry import ops as core
from tensorferry.errors import Invalid, Unsupported
from tensorferry.ir import Value
from tensorferry.ir.sizes import is_static, larger, product, smaller
from tensorferry.ir.types import boolean, i32
from tensorferry.lowering.table import lowers
from tensorferry.ops.diagonals import Band, diagonal_numbers, diagonals_of, with_diagonals
from tensorferry.ops.einsum import einsum
from tensorferry.ops.open_ranks import squeeze_where
from tensorferry.ops.shapes import merged
from tensorferry.ops.slicing import if_negative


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
    numbers = core.entries(diagonals)
    if len(numbers) not in (1, 2) or (is_static(numbers) and numbers[0] > numbers[-1]):
        raise Invalid(f"k={list(numbers)} is not a range of diagonals")
    return Band(numbers[0], numbers[-1], align)


def _may_be_single(band: Band) -> bool:
    """Whether the number of diagonals is open. That leaves the rank open, since a single one has one axis less."""
    return not is_static([band.high - band.low])


def _dropped_if(holds: Value, x: Value, axis: int, usually: bool) -> Value:
    dropped = core.logical_and(holds, core.const([each == axis for each in range(x.rank)], boolean))
    return squeeze_where(x, dropped, usually=(axis,) if usually else ())


def _is_single(band: Band) -> Value:
    return core.equal(core.size_value(band.high - band.low), 0)


@lowers("tf.MatrixDiagV2", "tf.MatrixDiagV3")
def matrix_diag(
    packed: Value, k: Value, rows: Value, columns: Value, fill: Value, *, align: str = "LEFT_LEFT"
) -> Value:
    """A size of -1 is the least that holds the band. If both are, the result is square."""
    band, given = _band(k, align), (*core.entries(rows), *core.entries(columns))
    band = band._replace(high=band.low) if packed.rank == 1 else band
    least = [packed.shape[-1] - smaller(band.high, 0), packed.shape[-1] + larger(band.low, 0)]
    square = if_negative(given[0], if_negative(given[1], larger(*least)))
    height, width = (size + if_negative(size, larger(own, square) + 1) for size, own in zip(given, least))
    if not _may_be_single(band):
        return with_diagonals(fill, packed, height, width, band)
    count, (*batch, listed, length) = band.high - band.low + 1, packed.shape
    matrices = with_diagonals(fill, core.reshape(packed, (*batch, listed // count, count, length)), height, width, band)
    return _dropped_if(core.logical_not(_is_single(band)), matrices, len(batch), usually=True)


@lowers("tf.MatrixSetDiagV2", "tf.MatrixSetDiagV3")
def matrix_set_diag(x: Value, packed: Value, k: Value, *, align: str = "LEFT_LEFT") -> Value:
    band = _band(k, align)
    return with_diagonals(
        x, packed, x.shape[-2], x.shape[-1], band._replace(high=band.low) if packed.rank < x.rank else band
    )


@lowers("tf.MatrixDiagPartV2", "tf.MatrixDiagPartV3")
def matrix_band(x: Value, k: Value, fill: Value, *, align: str = "LEFT_LEFT") -> Value:
    band = _band(k, align)
    packed = diagonals_of(x, fill, band)
    return _dropped_if(_is_single(band), packed, x.rank - 2, usually=False) if _may_be_single(band) else packed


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
