"""Matrix products and convolutions, in the forms that ONNX Runtime fuses."""

from __future__ import annotations

from typing import Any

from tensorferry import ops as core
from tensorferry.ir import Op, Value
from tensorferry.ir.sizes import product
from tensorferry.ir.types import f64, i8, i32, u8
from tensorferry.ops.linear import ZeroPoints
from tensorferry.ops.windows import Padding, Pads, padded_image
from tensorferry.rewrite.translator import source_op
from tensorferry_exporters.onnx.bounds import fits
from tensorferry_exporters.onnx.layout import View, channels_first
from tensorferry_exporters.onnx.nodes import cast, constant, node
from tensorferry_exporters.onnx.pairs import DEQUANTIZE, is_dequantized
from tensorferry_exporters.onnx.rules.shapes import reshaped
from tensorferry_exporters.onnx.table import legalizes
from tensorferry_exporters.onnx.unsigned import unsigned
from tensorferry_exporters.onnx.windows import padding_attributes
from tensorferry_exporters.shared.expansions import on_floats


def _integer_product(kind: str, x: Value, y: Value, zero_points: tuple[int, int], **attrs: Any) -> Value:
    """Both factors are made unsigned: with a signed one, ONNX Runtime's sums saturate on processors without VNNI."""
    shifts = [0 if factor.element is u8 else 128 for factor in (x, y)]
    zeros = [constant(zero_point + shift, u8) for zero_point, shift in zip(zero_points, shifts)]
    return node(kind, unsigned(x), unsigned(y), *zeros, gives=i32, **attrs)


@legalizes(core.matmul)
def matmul(a: View, b: View, *, zero_points: ZeroPoints) -> Value:
    if zero_points:
        return _integer_product("MatMulInteger", a.plain(), b.plain(), zero_points)
    if a.element is i32 and fits(a.value, i8) and fits(b.value, i8):  # as Keras's int8 layers multiply
        return _integer_product("MatMulInteger", cast(a, i8), cast(b, i8), (0, 0))
    return node("MatMul", *(_unfused(factor.plain()) for factor in (a, b)))


def _unfused(x: Value) -> Value:
    """ONNX Runtime 1.18 fuses a Transpose into a MatMul even for float64, which the fused kernel does not take."""
    return node("Sum", x) if x.element is f64 and x.defined_by("onnx.Transpose") else x


@legalizes(core.dense, where=[on_floats])
def dense(x: View, weights: View, bias: View | None = None) -> Any:
    *rows, inputs = range(x.rank)
    long = x.long(rows)
    reads_floats = not (is_dequantized(x.value) or source_op().operands[0].defined_by("core.dequantize"))
    if reads_floats and weights.value.defined_by(DEQUANTIZE):
        # ONNX Runtime has a kernel for floats times integers only in a MatMul. With an Add it would make that a Gemm.
        sums = node("MatMul", x, weights.laid((1, 0)))
        return node("Sum", sums, bias) if bias else sums
    if len(long) > 1:
        return NotImplemented
    # Gemm takes either layout of the weights, so they are written as they lie in memory.
    array = weights.constant
    as_given = weights.axes == (0, 1) if array is None else array.strides[0] >= array.strides[1]
    row = long[0] if long else rows[0]
    factors = x.laid((row, inputs)), weights.laid((0, 1) if as_given else (1, 0))
    return View(node("Gemm", *factors, bias, transB=as_given), (row, inputs))


def _is_quantized_batch(op: Op) -> bool:
    x, *others = op.operands
    return len(others) == 2 and sum(size != 1 for size in x.shape[:-1]) > 1 and bool(x.defined_by("core.dequantize"))


@legalizes(core.dense, where=[_is_quantized_batch], expands=True)
def dense_on_rows(x: Value, weights: Value, bias: Value) -> Value:
    """Only Gemm has an integer kernel that adds a bias, and it takes only matrices."""
    rows = core.reshape(x, (product(x.shape[:-1]), x.shape[-1]))
    return core.reshape(core.dense(rows, weights, bias), (*x.shape[:-1], weights.shape[0]))


@legalizes(core.conv)
def conv(
    x: View,
    weights: View,
    bias: View | None = None,
    *,
    strides: tuple[int, ...],
    dilations: tuple[int, ...],
    padding: Padding,
    groups: int,
    zero_points: ZeroPoints,
) -> View | Value:
    axes = channels_first(x.rank)
    attrs = _window(weights, strides, dilations, groups) | padding_attributes(padding)
    if zero_points is None:
        return View(node("Conv", x.laid(axes), weights.laid(axes), bias, **attrs), axes)
    sums = View(_integer_product("ConvInteger", x.laid(axes), weights.laid(axes), zero_points, **attrs), axes)
    if bias is None:
        return sums
    return sums.holding(node("Add", sums.value, cast(bias.laid((0,) + (None,) * (x.rank - 2)), i32)))


def _window(weights: View, strides: tuple[int, ...], dilations: tuple[int, ...], groups: int) -> dict[str, Any]:
    window = tuple(map(int, weights.shape[1:-1]))
    return {"kernel_shape": window, "strides": strides, "dilations": dilations, "group": groups}


@legalizes(core.conv_transpose)
def conv_transpose(
    x: View,
    weights: View,
    bias: View | None = None,
    *,
    strides: tuple[int, ...],
    dilations: tuple[int, ...],
    crops: Pads,
    groups: int,
) -> View:
    """ONNX's weights are [inputs, outputs per group, *window]."""
    axes, last = channels_first(x.rank), x.rank - 1
    if groups == 1:
        turned = weights.laid((last, *range(last)))
    else:
        outputs, *window, inputs = map(int, weights.shape)
        shape = (groups, outputs // groups, *window, inputs)
        apart = View.of(reshaped(weights, shape), shape).laid((0, last + 1, *range(1, last + 1)))
        turned = reshaped(View.of(apart, None), (groups * inputs, outputs // groups, *window))
    attrs = _window(weights, strides, dilations, groups)
    attrs |= padding_attributes(tuple((before, max(after, 0)) for before, after in crops))
    attrs["output_padding"] = tuple(max(-after, 0) for _, after in crops)
    return View(node("ConvTranspose", x.laid(axes), turned, bias, **attrs), axes)


def _grows_far(op: Op) -> bool:
    return any(
        before < 0 or -after >= stride for (before, after), stride in zip(op.attrs["crops"], op.attrs["strides"])
    )


@legalizes(core.conv_transpose, where=[_grows_far], expands=True)
def padded_conv_transpose(x: Value, weights: Value, bias: Value | None = None, *, crops: Pads, **attrs: Any) -> Value:
    """ConvTranspose can add cells only at the end, and fewer than a stride."""
    cut = core.conv_transpose(x, weights, crops=tuple((max(a, 0), max(b, 0)) for a, b in crops), **attrs)
    grown = padded_image(cut, [(max(-a, 0), max(-b, 0)) for a, b in crops], 0)
    return grown if bias is None else core.add(grown, core.cast(bias, to=grown.element))
