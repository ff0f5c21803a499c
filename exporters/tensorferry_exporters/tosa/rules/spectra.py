"""Fourier transforms. TOSA's are of float32 planes whose sides are powers of two."""

from __future__ import annotations

import math
from typing import Any

from tensorferry.ir import Op, TensorType, Value, build
from tensorferry.ir.types import f32
from tensorferry.rewrite.translator import source_op
from tensorferry_exporters.tosa import builders as tosa
from tensorferry_exporters.tosa.table import legalizes, result_shape


def _fits_fft(op: Op) -> bool:
    return op.result.element is f32 and op.operands[0].static_shape[-1].bit_count() == 1


@legalizes("core.dft", "core.real_dft", where=[_fits_fft])
def transform(*halves: Value, **attrs: Any) -> list[Value]:
    """Each row is a plane of height 1."""
    *batch, bins = result_shape()
    planes = [tosa.reshape(half, (math.prod(batch), 1, half.shape[-1])) for half in halves]
    name = "tosa.fft2d" if source_op().kind == "dft" else "tosa.rfft2d"
    spectrum = build(name, planes, [TensorType(f32, (math.prod(batch), 1, bins))] * 2, attrs).results
    return [tosa.reshape(half, result_shape()) for half in spectrum]
