"""QUANTIZE and DEQUANTIZE between floats. The quantized walk sees to the integers on either side."""

from __future__ import annotations

from tensorferry import ops as core
from tensorferry.errors import Unsupported
from tensorferry.ir import Value
from tensorferry.ir.types import f32
from tensorferry.lowering.table import lowers
from tensorferry.rewrite.translator import result_type


@lowers("tfl.DEQUANTIZE", "tfl.QUANTIZE")
def to_float32(x: Value) -> Value:
    if not x.element.is_float or result_type().element is not f32:
        raise Unsupported("its integer tensor has no scale")
    return core.cast(x, to=f32)
