"""The two ends of a simulated quantized op, as ONNX defines them.

There is one scale and one zero point, or one of each per index of `axis`. Neither op is folded: weights stay integers,
so that the file stays small and a runtime can fuse the pairs into integer kernels.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from tensorferry.ir import Array, Element, TensorType, Value
from tensorferry.ir.types import f32, f64
from tensorferry.ops import elementwise as e
from tensorferry.ops.arithmetic import round_half_even
from tensorferry.ops.definition import const, core_op


def along(numbers: Any, axis: int | None, x: Value | Array, element: Element = f32) -> Array:
    """Scales or zero points, shaped to broadcast along an axis of `x`."""
    return np.array(numbers, element.dtype).reshape(() if axis is None else (-1,) + (1,) * (len(x.shape) - axis - 1))


@core_op
def quantize(
    x: Value, *, scales: tuple[float, ...], zero_points: tuple[int, ...], axis: int | None = None, to: Element
) -> TensorType:
    """x / scale, rounded with ties to even, plus the zero point, and saturated. `x` is float32."""
    return x.type.with_element(to)


@quantize.evaluation
def _quantize(
    x: Array, *, scales: tuple[float, ...], zero_points: tuple[int, ...], axis: int | None, to: Element
) -> Any:
    return np.clip(np.rint(x / along(scales, axis, x)) + along(zero_points, axis, x, f64), *to.bounds)


@quantize.decomposition
def _quantize_by_arithmetic(
    x: Value, *, scales: tuple[float, ...], zero_points: tuple[int, ...], axis: int | None, to: Element
) -> Value:
    steps = round_half_even(e.div(x, const(along(scales, axis, x))))
    moved = e.add(steps, const(along(zero_points, axis, x))) if any(zero_points) else steps
    low, high = to.bounds
    return e.cast(e.clamp(moved, low=low, high=high - (high >> 24)), to=to)  # the bound has to be a float32


@core_op
def dequantize(
    x: Value, *, scales: tuple[float, ...], zero_points: tuple[int, ...], axis: int | None = None
) -> TensorType:
    """(x - zero point) * scale, as float32."""
    return x.type.with_element(f32)


@dequantize.evaluation
def _dequantize(x: Array, *, scales: tuple[float, ...], zero_points: tuple[int, ...], axis: int | None) -> Any:
    return (x.astype(np.float32) - along(zero_points, axis, x)) * along(scales, axis, x)


@dequantize.decomposition
def _dequantize_by_arithmetic(
    x: Value, *, scales: tuple[float, ...], zero_points: tuple[int, ...], axis: int | None
) -> Value:
    steps = e.cast(x, to=f32)
    centred = e.sub(steps, const(along(zero_points, axis, x))) if any(zero_points) else steps
    return e.mul(centred, const(along(scales, axis, x)))


quantize.folds = dequantize.folds = False
