"""Weights that have a scale for each block of a row. They are read as the floats that they stand for."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from tensorferry.errors import Invalid, Unsupported
from tensorferry.ir import Array
from tensorferry.schemas.tflite import enum_cases
from tensorferry_importers.tflite.flatbuffer import Table


def scaled_by_blocks(integers: Array, parameters: Table, array_at: Callable[[int], Array]) -> Array:
    """The scales are in another tensor, which `array_at` reads."""
    kind = enum_cases("QuantizationDetails").get(parameters["details_type"])
    details = parameters.variant("details", kind) if kind == "BlockwiseQuantization" else None
    if details is None or details["zero_points"] >= 0 or any(size != 1 for size in details["block_shape"][:-1]):
        raise Unsupported(
            "it is quantized neither per channel nor symmetrically in blocks of a row",
            "quantize the model per channel, or use the float one",
        )
    scales, size = array_at(details["scales"]), details["block_size"]
    is_whole = integers.ndim and size > 0 and not integers.shape[-1] % size and scales.size * size == integers.size
    if not is_whole or integers.dtype.kind != "i" or scales.dtype.kind != "f":
        raise Invalid(f"its {scales.size:,} scales do not fit its {integers.size:,} entries in blocks of {size}")
    floats: Array = integers.reshape(-1, size) * scales.reshape(-1, 1).astype(np.float32)
    return floats.reshape(integers.shape)
