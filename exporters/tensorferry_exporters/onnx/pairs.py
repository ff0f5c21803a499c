"""QuantizeLinear and DequantizeLinear, in the forms that every ONNX Runtime from 1.18 on fuses rightly."""

from __future__ import annotations

import numpy as np

from tensorferry import ops as core
from tensorferry.ir import Builder, Module, Op, Value
from tensorferry.ir.types import f32, i16, i32
from tensorferry.ops.quantization import along
from tensorferry.passes.dead_code import dead_code
from tensorferry.schemas.onnx import OPSET
from tensorferry_exporters.onnx.nodes import cast, constant, node
from tensorferry_exporters.onnx.unsigned import make_bytes_unsigned

QUANTIZE, DEQUANTIZE = "onnx.QuantizeLinear", "onnx.DequantizeLinear"
_CROSSED = [f"onnx.{kind}" for kind in ("MaxPool", "Reshape", "Slice", "Squeeze", "Transpose", "Unsqueeze")]


def prepare_pairs(module: Module, signed_weights: bool) -> None:
    if not next(module.walk(QUANTIZE, DEQUANTIZE), None):
        return
    for op in module.walk(DEQUANTIZE):
        if op.operands[0].constant is not None and all(map(_convolves_floats, op.result.users)):
            _fold(op)
    make_bytes_unsigned(module, signed_weights)
    for op in module.walk(QUANTIZE):
        floats = op.operands[0]
        if (earlier := floats.defined_by(DEQUANTIZE)) and _undoes(op, earlier):
            # ONNX Runtime would drop this pair too, and aborts while it does so if a loop or a branch reads the result.
            op.result.replace_with(earlier.operands[0])
        elif earlier and earlier.operands[0].element is i16 and op.result.element.bits == 8:
            _read_as_int32(earlier, op)
        elif floats.defined_by("onnx.MatMul") and module.attrs[OPSET] == 21:
            # ONNX Runtime 1.18 would make a QLinearMatMul, which it lacks in this opset. It has MatMulIntegerToFloat.
            _keep_apart(op)
    for layer in module.walk("onnx.Conv", "onnx.ConvTranspose", "onnx.Gemm"):
        if is_dequantized(layer.operands[0]) and not layer.operands[1].defined_by(DEQUANTIZE):
            _keep_apart(layer)  # ONNX Runtime would otherwise round the float weights to 8 bits
    dead_code(module)


def is_dequantized(x: Value) -> bool:
    """Whether a DequantizeLinear gives `x`, or a runtime can move one there."""
    while move := x.defined_by(*_CROSSED):
        x = move.operands[0]
    return bool(x.defined_by(DEQUANTIZE))


def _convolves_floats(op: Op) -> bool:
    return op.kind in ("Conv", "ConvTranspose") and not is_dequantized(op.operands[0])


def _fold(op: Op) -> None:
    """A runtime would dequantize these weights in every call, and could not lay them out for its float kernels."""
    assert op.block
    integers, *steps = map(core.constant, op.operands)
    scales, zero_points = (along(each, op.attrs.get("axis"), integers) for each in steps)
    with Builder(op.block, before=op, origin=op.origin):
        op.result.replace_with(constant((integers.astype(f32.dtype) - zero_points) * scales))
    op.erase()


def _read_as_int32(dequantize: Op, quantize: Op) -> None:
    """OpenVINO cannot compile the pair from 16 to 8 bits on a tensor that is stored as int16, such as an input."""
    assert quantize.block
    x, scale, zero_point = dequantize.operands
    if not x.defined_by(QUANTIZE) and not core.constant(zero_point).any():
        with Builder(quantize.block, before=quantize, origin=quantize.origin):
            quantize.set_operand(0, node("DequantizeLinear", cast(x, i32), scale, gives=f32, **dequantize.attrs))


def _keep_apart(op: Op) -> None:
    """Stop an op from being fused with the one before it, by a copy between them."""
    assert op.block
    with Builder(op.block, before=op, origin=op.origin):
        op.set_operand(0, node("Sum", op.operands[0]))


def _undoes(quantize: Op, dequantize: Op) -> bool:
    return (
        quantize.result.element is dequantize.operands[0].element
        and quantize.attrs == dequantize.attrs
        and all(map(np.array_equal, *([each.constant for each in op.operands[1:]] for op in (quantize, dequantize))))
    )
