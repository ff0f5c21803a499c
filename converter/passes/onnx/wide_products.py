"""Products that have no kernel, built from those that have: on 16-bit integers, on wider ones, and on float64."""

from __future__ import annotations

from functools import partial, reduce
from typing import Any

import numpy as np

from tensorferry import ops as core
from tensorferry.ir import Op, Value
from tensorferry.ir.types import f64
from tensorferry.ops.definition import CORE_OPS
from tensorferry.ops.windows import Padding, Pads, spans
from tensorferry.passes.onnx.table import legalizes, on_narrow_floats
from tensorferry.passes.onnx.windows import padded
from tensorferry.rewrite.translator import result_type, source_op


def _has_wide_factor(op: Op) -> bool:
    """The integer kernels take only bytes, and zero points that are bytes too."""
    return op.attrs["zero_points"] is not None and any(
        factor.element.bits > 8 or not factor.element.bounds[0] <= zero_point <= factor.element.bounds[1]
        for factor, zero_point in zip(op.operands, op.attrs["zero_points"])
    )


@legalizes(core.matmul, core.conv, where=[_has_wide_factor], expands=True)
def product_in_float64(x: Value, y: Value, bias: Value | None = None, *, zero_points: Any, **attrs: Any) -> Value:
    """The sums have at most 48 bits, so float64 holds them exactly."""
    element, factors = result_type().element, [core.cast(factor, to=f64) for factor in (x, y)]
    factors = [core.sub(factor, zero) if zero else factor for factor, zero in zip(factors, zero_points)]
    sums: Value = core.cast(CORE_OPS[source_op().name](*factors, **attrs), to=element)
    return sums if bias is None else core.add(sums, core.cast(bias, to=element))


def _lacks_kernel(op: Op) -> bool:
    return op.attrs["zero_points"] is None and not on_narrow_floats(op)


@legalizes(core.conv, where=[_lacks_kernel], expands=True)
def conv_by_cells(
    x: Value,
    weights: Value,
    bias: Value | None = None,
    *,
    strides: tuple[int, ...],
    dilations: tuple[int, ...],
    padding: Padding,
    groups: int,
) -> Value:
    """One matrix product for each cell of the window."""
    outputs, *window, inputs = weights.static_shape
    shape, spatial = result_type().shape or (), tuple(range(1, x.rank - 1))
    x = padded(x, spans(window, dilations), strides, padding, 0)

    def term(cell: tuple[int, ...]) -> Value:
        seen = core.slice_(x, [at * gap for at, gap in zip(cell, dilations)], shape[1:-1], axes=spatial, steps=strides)
        taken = core.slice_(weights, cell, (1,) * len(cell), axes=spatial)
        if inputs == 1 and outputs == groups:
            return core.mul(seen, core.reshape(taken, [outputs]))
        rows = core.move_axis(core.reshape(seen, (-1, groups, inputs)), 1, 0)
        columns = core.move_axis(core.reshape(taken, (groups, -1, inputs)), 1, 2)
        return core.reshape(core.move_axis(core.matmul(rows, columns), 0, 1), (*seen.shape[:-1], outputs))

    sums = reduce(core.add, map(term, np.ndindex(*window)))
    return sums if bias is None else core.add(sums, bias)


@legalizes(core.conv_transpose, where=[lambda op: not on_narrow_floats(op)], expands=True)
def conv_transpose_by_conv(
    x: Value, weights: Value, bias: Value | None = None, *, strides: tuple[int, ...], crops: Pads, **attrs: Any
) -> Value:
    """Spread the input out, with zeros in between, and slide the flipped window over it."""
    pad = partial(core.pad_axis, fill=attrs["zero_points"][0] if attrs["zero_points"] else 0)
    shape, spatial = result_type().shape or (), tuple(range(1, x.rank - 1))
    for axis, stride in zip(spatial, strides):
        spread = pad(core.unsqueeze(x, axes=(axis + 1,)), axis + 1, 0, stride - 1)
        x = core.reshape(spread, core.replaced(x.shape, axis, x.shape[axis] * stride))
    reach = spans(weights.shape[1:-1], attrs["dilations"])
    pads = tuple((span - 1 + max(-first, 0), span - 1 + max(-last, 0)) for span, (first, last) in zip(reach, crops))
    whole = core.conv(x, core.reverse(weights, axes=spatial), bias, strides=(1,) * len(spatial), padding=pads, **attrs)
    return core.slice_(whole, [max(first, 0) for first, _ in crops], shape[1:-1], axes=spatial)
