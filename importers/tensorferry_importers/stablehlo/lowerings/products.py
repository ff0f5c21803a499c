"""Matrix products and Fourier transforms."""

from __future__ import annotations

from collections.abc import Sequence

from tensorferry import ops as core
from tensorferry.ir import Element, Value
from tensorferry.ir.sizes import agreed
from tensorferry.ir.types import boolean, i8, i32
from tensorferry.lowering.table import lowers
from tensorferry.ops.linear import ZeroPoints
from tensorferry.ops.products import matrix_product
from tensorferry.rewrite.translator import result_type
from tensorferry_importers.stablehlo.attributes import (
    Axes,
    case_of,
    numbers_in,
    other_axes,
    require,
)
from tensorferry_importers.stablehlo.lowerings.conversions import converted


def common_factors(a: Value, b: Value, to: Element) -> tuple[Value, Value, ZeroPoints]:
    """The factors in a type that holds theirs and the result's. The targets multiply int8 as it is."""
    if a.element is b.element is i8 and to is i32:
        return a, b, (0, 0)
    wide = max((to, a.element, b.element), key=lambda element: (element.kind == to.kind, element.bits))
    wide = i32 if wide is boolean else wide
    return converted(a, wide), converted(b, wide), None


@lowers("tfl.STABLEHLO_DOT_GENERAL", ignores=["precision_config"])
def dot(
    a: Value,
    b: Value,
    *,
    lhs_batching_dimensions: Axes = (),
    rhs_batching_dimensions: Axes = (),
    lhs_contracting_dimensions: Axes = (),
    rhs_contracting_dimensions: Axes = (),
) -> Value:
    """The result has the batch axes, then the other axes of `a`, and then those of `b`."""
    batch, inner, to = len(lhs_batching_dimensions), len(lhs_contracting_dimensions), result_type().element
    require((batch, inner) == (len(rhs_batching_dimensions), len(rhs_contracting_dimensions)), "axes")
    rows = other_axes(a.rank, lhs_batching_dimensions, lhs_contracting_dimensions)
    columns = other_axes(b.rank, rhs_batching_dimensions, rhs_contracting_dimensions)
    summed = sorted(zip(lhs_contracting_dimensions, rhs_contracting_dimensions))  # so that the weights move, if any
    a, b, zero_points = common_factors(a, b, to)
    a = core.transpose(a, order=(*lhs_batching_dimensions, *rows, *(axis for axis, _ in summed)))
    b = core.transpose(b, order=(*rhs_batching_dimensions, *(axis for _, axis in summed), *columns))
    shape = (*map(agreed, zip(a.shape[:batch], b.shape)), *a.shape[batch : a.rank - inner], *b.shape[batch + inner :])
    a = core.merged(a, a.rank - inner, a.rank)
    if batch or not rows:  # without a batch, a product takes any number of axes as its rows
        a = core.merged(a, batch, a.rank - 1)
    b = core.merged(core.merged(b, batch + inner, b.rank), batch, batch + inner)
    if zero_points:
        product = core.matmul(a, b, zero_points=zero_points)
    else:
        product = matrix_product(a, b) if inner else core.mul(a, b)
    return converted(core.reshape(product, shape), to)


@lowers("stablehlo.dot_general")
def dot_general(a: Value, b: Value, *, dot_dimension_numbers: str) -> Value:
    return dot(a, b, **numbers_in(dot_dimension_numbers))


@lowers("stablehlo.dot")
def plain_dot(a: Value, b: Value) -> Value:
    return dot(a, b, lhs_contracting_dimensions=[a.rank - 1], rhs_contracting_dimensions=[0])


@lowers("stablehlo.fft")
def fft(x: Value, *, fft_type: str, fft_length: Sequence[int]) -> Value:
    from tensorferry.ops import fourier

    match kind := case_of(fft_type):
        case "RFFT":
            return fourier.real_transform(x, fft_length)
        case "IRFFT":
            return fourier.inverse_real_transform(x, fft_length)
    return fourier.transform(x, len(fft_length), inverse=kind == "IFFT")
