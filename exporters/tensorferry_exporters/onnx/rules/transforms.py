"""Einsum and the Fourier transform, where ONNX Runtime's own kernels do at least as well as a matrix product."""

from __future__ import annotations

import re
from typing import Any

from tensorferry.ir import Op, Value
from tensorferry.ir.types import f32, f64, i64
from tensorferry_exporters.onnx.layout import View
from tensorferry_exporters.onnx.nodes import constant, node
from tensorferry_exporters.onnx.table import legalizes, opset
from tensorferry_exporters.shared.expansions import on_floats


@legalizes("core.einsum", where=[on_floats])
def einsum(*operands: View, equation: str) -> Any:
    """A product with weights becomes a MatMul, for which a runtime packs them once, and fuses what follows."""
    if len(operands) < 2 or any(x.value.constant is not None or 0 in x.shape for x in operands):
        return NotImplemented
    subscripts = equation.partition("->")[0].split(",")
    hidden = {x.rank - len(own.replace("...", "")) for x, own in zip(operands, subscripts) if "..." in own}
    repeats = any(len(set(own.replace("...", ""))) < len(own.replace("...", "")) for own in subscripts)
    if len(hidden) > 1 or repeats or not re.fullmatch(r"[a-z.,]*->[a-z.]*", equation):
        return NotImplemented
    return node("Einsum", *operands, equation=equation)


def _is_radix_two(op: Op) -> bool:
    """For other lengths ONNX Runtime's DFT loses digits."""
    x = op.operands[0]
    length = int(x.shape[-1])
    return length > 2 and length & (length - 1) == 0 and x.element in (f32, f64) and 0 not in x.shape


def _transform(parts: list[View], **attrs: Any) -> list[View]:
    """DFT wants a batch axis in front, and the parts of a number on an axis at the end."""
    axes = (*([None] if parts[0].rank == 1 else []), *range(parts[0].rank))
    halves, along = [part.laid((*axes, None)) for part in parts], len(axes) - 1
    signal = node("Concat", *halves, axis=len(axes)) if len(halves) > 1 else halves[0]
    if opset() >= 20:
        spectrum = node("DFT", signal, None, constant(along, i64), **attrs)
    else:
        spectrum = node("DFT", signal, axis=along, **attrs)
    if attrs.get("inverse"):  # which DFT scales, and the core op does not
        spectrum = node("Mul", spectrum, constant(parts[0].shape[-1], spectrum.element))
    return [View(_part(spectrum, position, len(axes)), axes) for position in (0, 1)]


def _part(numbers: Value, position: int, axis: int) -> Value:
    return node("Gather", numbers, constant(position, i64), axis=axis)


@legalizes("core.dft", where=[_is_radix_two])
def dft(real: View, imag: View, *, inverse: bool) -> list[View]:
    return _transform([real, imag], inverse=inverse)


@legalizes("core.real_dft", where=[_is_radix_two])
def real_dft(x: View) -> list[View]:
    return _transform([x], onesided=1)
