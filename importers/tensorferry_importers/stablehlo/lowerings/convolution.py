"""Convolutions, in any layout and with any number of spatial axes."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple

from tensorferry import ops as core
from tensorferry.errors import Unsupported
from tensorferry.ir import Array, Size, Value
from tensorferry.ir.sizes import is_static
from tensorferry.lowering.table import lowers
from tensorferry.ops.windows import no_padding, spans
from tensorferry.rewrite.translator import result_type
from tensorferry_importers.stablehlo.attributes import (
    Amounts,
    Axes,
    other_axes,
    pairs,
    require,
    steps,
)
from tensorferry_importers.stablehlo.lowerings.conversions import converted
from tensorferry_importers.stablehlo.lowerings.products import common_factors
from tensorferry_importers.stablehlo.lowerings.shapes import padded, spread


class Layouts(NamedTuple):
    """For each tensor of a convolution, its axes in the order of the core op."""

    image: Axes  # batch, spatial axes, features
    weights: Axes  # outputs, spatial axes, inputs
    result: Axes


def convolved(
    x: Value,
    weights: Value,
    layouts: Layouts,
    *,
    padding: Array | Sequence[Size] | None = None,
    window_strides: Sequence[int] = (),
    lhs_dilation: Sequence[int] = (),
    rhs_dilation: Sequence[int] = (),
    window_reversal: Sequence[int] = (),
    feature_group_count: int = 1,
    batch_group_count: int = 1,
    **ignored: object,
) -> Value:
    require(x.rank == weights.rank >= 2 and not other_axes(x.rank, layouts.result), "axes")
    require(min(feature_group_count, batch_group_count) == 1 and len(window_reversal) <= x.rank - 2, "groups")
    rank, to = x.rank - 2, result_type().element
    if to.kind == "complex":
        raise Unsupported("it is not supported on complex numbers")
    x, weights, zero_points = common_factors(x, weights, to)
    x, weights = core.transpose(x, order=tuple(layouts.image)), core.transpose(weights, order=tuple(layouts.weights))
    weights = core.reverse(weights, axes=tuple(axis for axis, flips in enumerate(window_reversal, 1) if flips))
    if batch_group_count > 1:  # each part of the batch meets its own outputs, as a group of features does
        parts = core.reshape(x, (batch_group_count, x.shape[0] // batch_group_count, *x.shape[1:]))
        x = core.merged(core.move_axis(parts, 0, -2), x.rank - 1, x.rank + 1)
    attrs = {"groups": feature_group_count * batch_group_count, "zero_points": zero_points}
    strides, spacing, dilations = (steps(each, rank) for each in (window_strides, lhs_dilation, rhs_dilation))
    y = _convolution(x, weights, pairs(padding, rank), strides, spacing, dilations, attrs)
    return converted(core.transpose(y, order=tuple(map(list(layouts.result).index, range(y.rank)))), to)


def _convolution(
    x: Value,
    weights: Value,
    amounts: Amounts,
    strides: tuple[int, ...],
    spacing: tuple[int, ...],
    dilations: tuple[int, ...],
    attrs: dict[str, Any],
) -> Value:
    """`spacing` is how far apart the pixels of `x` are moved first."""
    rank, zero = x.rank - 2, core.scalar(0, like=x)
    fixed: Any = tuple(amounts) if all(map(is_static, amounts)) else None
    if fixed and rank <= 3 and max(spacing) > 1 and max(strides) == 1 and x.element.is_float:
        reach = spans(weights.shape[1:-1], dilations)
        crops = tuple((span - 1 - first, span - 1 - last) for span, (first, last) in zip(reach, fixed))
        flipped = core.reverse(weights, axes=tuple(range(1, rank + 1)))
        return core.conv_transpose(x, flipped, strides=spacing, dilations=dilations, crops=crops, **attrs)
    x = spread(x, zero, (1, *spacing, 1))
    if fixed and rank <= 3 and min(map(min, fixed)) >= 0:
        return core.conv(x, weights, strides=strides, dilations=dilations, padding=fixed, **attrs)
    return _unpadded(padded(x, zero, [(0, 0), *amounts, (0, 0)]), weights, strides, dilations, attrs)


def _unpadded(
    x: Value, weights: Value, strides: tuple[int, ...], dilations: tuple[int, ...], attrs: dict[str, Any]
) -> Value:
    """The core op has one to three spatial axes. One more is added, or one goes into the batch, cell by cell."""
    if not strides:
        x, weights = (core.unsqueeze(each, axes=(1,)) for each in (x, weights))
        return core.squeeze(_unpadded(x, weights, (1,), (1,), attrs), axes=(1,))
    if len(strides) <= 3:
        return core.conv(x, weights, strides=strides, dilations=dilations, padding=no_padding(len(strides)), **attrs)
    cells, terms = int(weights.shape[1]), []
    places = (x.shape[1] - (cells - 1) * dilations[0] - 1) // strides[0] + 1
    for cell in range(cells):
        seen = core.merged(core.slice_(x, [cell * dilations[0]], [places], axes=(1,), steps=strides[:1]), 0, 2)
        own = core.squeeze(core.narrow(weights, 1, cell, 1), axes=(1,))
        terms.append(_unpadded(seen, own, strides[1:], dilations[1:], attrs))
    return core.reshape(reduce(core.add, terms), (x.shape[0], places, *terms[0].shape[1:]))


@lowers("stablehlo.convolution", "stablehlo.dynamic_conv")
def convolution(
    x: Value, weights: Value, amounts: Value | None = None, *, dimension_numbers: str, **attrs: Any
) -> Value:
    """The layouts are written as `[b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f]`."""
    layouts = []
    for listed, (first, last) in zip(re.findall(r"\[(.*?)\]", dimension_numbers), [("b", "f"), ("o", "i"), ("b", "f")]):
        labels = listed.split(", ")
        wanted = [first, *map(str, range(len(labels) - 2)), last]
        require(sorted(labels) == sorted(wanted), "axes")
        layouts.append(list(map(labels.index, wanted)))
    if amounts is not None:
        attrs = attrs | {"padding": core.entries(amounts)}
    return convolved(x, weights, Layouts(*layouts), **attrs)
