"""Into quantized types, between them, and out."""

from __future__ import annotations

from typing import Any

import numpy as np

from tensorferry import ops as core
from tensorferry.errors import Unsupported
from tensorferry.ir import Array, Value
from tensorferry.ir.types import f32, i4, i8, i16, i32, u8
from tensorferry.ops.quantization import along
from tensorferry_importers.tflite.quantized.lookup import all_values, stepped
from tensorferry_importers.tflite.quantized.multipliers import encoded
from tensorferry_importers.tflite.quantized.table import kernels, lowered
from tensorferry_importers.tflite.quantized.tensors import Encoded, Encoding, is_quantized, nearest, output
from tensorferry_importers.tflite.quantized.weights import dequantized, spelled_out

_MOST_EDGES = 1 << 22


def _edges(result: Encoding) -> Array:
    """For each scale, the least float that quantizes to each step but the first."""
    scales, steps = (
        result.scales.astype(np.float32)[:, None],
        all_values(result.element)[1:] - result.zero_points[:, None],
    )
    edges: Array = (steps - 0.5).astype(np.float32) * scales
    for _ in range(3):  # the product is rounded, and so is the quotient
        edges = np.nextafter(edges, np.float32(-np.inf))
    while (short := nearest(edges / scales) < steps).any():
        edges = np.where(short, np.nextafter(edges, np.float32(np.inf)), edges)
    return edges


def _from_floats(x: Value, result: Encoding) -> Value:
    """LiteRT divides and rounds ties away from zero. TOSA can do neither, so a table of thresholds decides."""
    (low, high), scales = result.element.bounds, along(result.scales, result.axis, x)
    zero_points = along(result.zero_points, result.axis, x)
    if x.constant is not None:
        return core.const(np.clip(nearest(x.constant / scales) + zero_points, low, high), result.element)
    if scales.size * (high - low) > _MOST_EDGES or not 1e-37 < scales.min() <= scales.max() < 1e33:
        raise Unsupported("its scales are too many, or too extreme, for a table of its steps")
    position = core.add(core.mul(x, core.const(1 / scales)), core.const(zero_points - np.float32(low)))
    estimate = core.cast(core.floor(core.clamp(position, low=0, high=high - low - 1)), to=i32)
    return stepped(x, estimate, _edges(result), result.axis, result.element)


@kernels("tfl.QUANTIZE")
def quantize(x: Encoded) -> Value:
    result = output()
    if x.element is f32:
        result.expect(i4, i8, u8, i16)
        steps = _from_floats(x.value, result)
        return core.clamp(steps, low=i4.bounds[0], high=i4.bounds[1]) if result.type.element is i4 else steps
    return x.value if x.same_steps(result) else encoded(x, x.scale / result.scale, result)


def _floats(x: Encoded) -> Value:
    return spelled_out(dequantized(x)) if is_quantized(x.type) else x.value


@kernels("tfl.DEQUANTIZE", "tfl.TFLite_Detection_PostProcess")
def on_floats(*operands: Encoded, **options: object) -> Any:
    return lowered(*map(_floats, operands))
