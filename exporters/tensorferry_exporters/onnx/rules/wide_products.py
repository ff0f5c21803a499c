"""Products that have no kernel, built from those that have: on 16-bit integers, on wider ones, and on float64."""

from __future__ import annotations

from functools import reduce

import numpy as np

from tensorferry import ops as core
from tensorferry.ir import Op, Value
from tensorferry.ops.linear import conv_transpose_by_conv
from tensorferry.ops.windows import Padding, spans
from tensorferry.rewrite.translator import result_type
from tensorferry_exporters.onnx.table import legalizes, on_narrow_floats
from tensorferry_exporters.onnx.windows import padded
from tensorferry_exporters.shared.expansions import product_in_float64


def _has_wide_factor(op: Op) -> bool:
    """The integer kernels take only bytes, and zero points that are bytes too."""
    return op.attrs["zero_points"] is not None and any(
        factor.element.bits > 8 or not factor.element.bounds[0] <= zero_point <= factor.element.bounds[1]
        for factor, zero_point in zip(op.operands, op.attrs["zero_points"])
    )


legalizes(core.matmul, core.conv, where=[_has_wide_factor], expands=True)(product_in_float64)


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


legalizes(core.conv_transpose, where=[lambda op: not on_narrow_floats(op)], expands=True)(conv_transpose_by_conv)
