"""QuantizeLinear and DequantizeLinear. They take any layout, so that nothing comes between them and the float op."""

from __future__ import annotations

from typing import Any

from tensorferry.ir import Element
from tensorferry.ir.types import f32, i8, i16, i32, u8, u16
from tensorferry.schemas.onnx import storage
from tensorferry_exporters.onnx.layout import View
from tensorferry_exporters.onnx.nodes import constant, node
from tensorferry_exporters.onnx.table import legalizes, opset


def _is_taken(element: Element) -> bool:
    return element in (i8, u8) or (element in (i16, u16) and opset() >= 21)


def _linear(kind: str, x: View, scales: Any, zero_points: Any, axis: int | None, stored: Element) -> View:
    attrs = {}
    if axis is None or len(scales) == 1:
        scales, zero_points = scales[0], zero_points[0]
    else:
        attrs["axis"] = x.axes.index(axis)
    parameters = constant(scales, f32), constant(zero_points, stored)
    return x.holding(node(kind, x.value, *parameters, gives=stored if kind == "QuantizeLinear" else f32, **attrs))


@legalizes("core.quantize")
def quantize(x: View, *, scales: tuple[float, ...], zero_points: tuple[int, ...], axis: int | None, to: Element) -> Any:
    if not _is_taken(storage(to)) or storage(to).bits != to.bits:
        return NotImplemented
    return _linear("QuantizeLinear", x, scales, zero_points, axis, storage(to))


@legalizes("core.dequantize")
def dequantize(x: View, *, scales: tuple[float, ...], zero_points: tuple[int, ...], axis: int | None) -> Any:
    if not (_is_taken(x.element) or (x.element is i32 and not any(zero_points))):
        return NotImplemented
    return _linear("DequantizeLinear", x, scales, zero_points, axis, x.element)
