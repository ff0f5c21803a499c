"""Holding quantized int8 tensors as uint8, with 128 added.

On x86, ONNX Runtime's integer kernels take only uint8 activations. If the weights beside them are int8, a processor
without VNNI adds each two products in 16 bits, where they saturate. With uint8 weights every processor is right.
"""

from __future__ import annotations

import numpy as np

from tensorferry.ir import Builder, Module, Op, Value
from tensorferry.ir.attributes import stored
from tensorferry.ir.types import i8, i32, u8
from tensorferry_exporters.onnx.nodes import cast, constant, node

# The operands of these ops may all be shifted. Their results are then shifted alike, or stay as they were.
_COMMUTING = {
    "ArgMax", "Clip", "Concat", "Expand", "Gather", "GatherND", "MaxPool", "Pad", "ReduceMax", "ReduceMin", "Reshape",
    "Resize", "Shape", "Slice", "Split", "Squeeze", "Tile", "Transpose", "Unsqueeze",
}  # fmt: skip
_MOST_HARMLESS = 64  # two such weights times 255 still fit in 16 bits


def unsigned(x: Value) -> Value:
    if x.element is u8:
        return x
    if x.constant is not None:
        return constant(np.broadcast_to(stored(x.constant).view(u8.dtype) ^ 128, x.constant.shape))
    return cast(node("Add", cast(x, i32), constant(128, i32)), u8)


def make_bytes_unsigned(module: Module, signed_weights: bool) -> None:
    """Rewrite int8 ops as uint8 ops.

    Each new uint8 result is at once converted back to int8. That conversion is dead code unless an op needs the int8.
    """
    shifted: dict[Value, Value] = {}
    for op in module.walk():
        if op.block is not None and _gains(op, shifted, signed_weights):
            with Builder(op.block, before=op, origin=op.origin):
                op.set_operands([shifted.get(x) or unsigned(x) if x.element is i8 else x for x in op.operands])
            with Builder(op.block, before=op.next, origin=op.origin):
                shifted.update((_turned_back(result), result) for result in op.results if result.element is i8)


def _gains(op: Op, shifted: dict[Value, Value], signed_weights: bool) -> bool:
    """Whether the op should work on uint8."""
    if op.name == "onnx.QuantizeLinear":
        return op.result.element is i8
    if op.name == "onnx.DequantizeLinear":
        return op.operands[0].element is i8 and not all(
            _stays_signed(user, op, signed_weights) for user in op.result.users
        )
    return bool(shifted) and op.kind in _COMMUTING and any(operand in shifted for operand in op.operands)


def _stays_signed(layer: Op, dequantize: Op, asked: bool) -> bool:
    """The kernels for int8 weights are the faster ones, so those that cannot saturate are left as they are."""
    weights = dequantize.operands[0].constant
    if weights is None or layer.kind not in ("Conv", "Gemm", "MatMul") or layer.operands[1] is not dequantize.result:
        return False
    if layer.kind == "Conv" and weights.shape[1] == 1 < layer.attrs["group"] == weights.shape[0]:
        return True  # the depthwise kernels add in 32 bits
    return asked or bool(weights.min() >= -_MOST_HARMLESS and weights.max() <= _MOST_HARMLESS)


def _turned_back(result: Value) -> Value:
    users, type = list(result.users), result.type
    result.type = type.with_element(u8)
    result.source = result.source and result.source._replace(shift=result.source.shift + 128)
    signed = cast(node("Sub", cast(result, i32), constant(128, i32)), i8)
    signed.type = type
    result.replace_with(signed, users)
    return signed
