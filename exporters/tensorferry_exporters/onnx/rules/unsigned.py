"""Holding int8 activations as uint8, with 128 added. On x86, ONNX Runtime has its integer kernels only for those."""

from __future__ import annotations

import numpy as np

from tensorferry.ir import Builder, Module, Op, Value
from tensorferry.ir.attributes import stored
from tensorferry.ir.types import i8, u8
from tensorferry_exporters.onnx.nodes import cast, constant, node

# The operands of these ops may all be shifted, and their results are then shifted alike.
_COMMUTING = {
    "Clip", "Concat", "DepthToSpace", "Expand", "Gather", "GatherND", "Max", "MaxPool", "Min", "Pad", "ReduceMax",
    "ReduceMin", "Reshape", "Resize", "Slice", "SpaceToDepth", "Split", "Squeeze", "Tile", "Transpose", "Unsqueeze",
}  # fmt: skip


def unsigned(x: Value) -> Value:
    if x.element is u8:
        return x
    if x.constant is not None:
        return constant(np.broadcast_to(stored(x.constant).view(u8.dtype) ^ 128, x.constant.shape))
    return node("Add", cast(x, u8), constant(128, u8))


def make_activations_unsigned(module: Module) -> None:
    """A shifted value is turned back where it is made. That stays only if an op reads it which cannot be shifted."""
    shifted: dict[Value, Value] = {}
    for op in module.walk():
        if op.block is not None and _gains(op, shifted):
            with Builder(op.block, before=op, origin=op.origin):
                op.set_operands([shifted.get(x) or unsigned(x) if x.element is i8 else x for x in op.operands])
            with Builder(op.block, before=op.next, origin=op.origin):
                shifted.update((_turned_back(result), result) for result in op.results if result.element is i8)


def _gains(op: Op, shifted: dict[Value, Value]) -> bool:
    if op.name == "onnx.QuantizeLinear":
        return op.result.element is i8
    if op.name == "onnx.DequantizeLinear":
        return op.operands[0].element is i8 and op.operands[0].constant is None
    return bool(shifted) and op.kind in _COMMUTING and any(operand in shifted for operand in op.operands)


def _turned_back(result: Value) -> Value:
    users, type = list(result.users), result.type
    result.type = type.with_element(u8)
    result.source = result.source and result.source._replace(shift=result.source.shift + 128)
    signed = cast(node("Add", result, constant(128, u8)), i8)
    signed.type = type
    result.replace_with(signed, users)
    return signed
