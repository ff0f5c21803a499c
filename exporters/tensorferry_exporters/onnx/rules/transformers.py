"""Attention, RMS norm and rotary embeddings, which ONNX has from opset 23 on."""

from __future__ import annotations

from typing import Any

import numpy as np

from tensorferry.ir import Op, Value
from tensorferry.ir.sizes import is_static
from tensorferry.ir.types import boolean, f32, i64
from tensorferry_exporters.onnx.layout import View
from tensorferry_exporters.onnx.nodes import constant, node
from tensorferry_exporters.onnx.table import legalizes, opset

_HEADS_SECOND, _HEADS_THIRD = (0, 1, 2, 3), (0, 2, 1, 3)


def _has_op(op: Op) -> bool:
    return opset() >= 23


def _size(x: Value, axis: int) -> Value:
    return node("Shape", x, gives=i64, start=axis, end=axis + 1)


def _joined_heads(x: Value, heads: Any, size: Any) -> Value:
    return node("Reshape", x, [0, 0, heads * size])


def _above_least(bias: Value) -> Value:
    """Attention treats the least float as minus infinity, and gives zeros for a row that is fully masked with it."""
    least = np.finfo(f32.dtype).min
    return node("Where", node("Equal", bias, constant(least), gives=boolean), constant(least / 2, f32), bias)


@legalizes("core.rms_norm", where=[_has_op])
def rms_norm(x: View, scale: View, *, epsilon: float) -> Value:
    return node("RMSNormalization", x, scale, epsilon=float(epsilon))


@legalizes("core.attention", where=[_has_op])
def attention(query: View, key: View, value: View, bias: View | None = None, *, scale: float) -> Any:
    """The op takes the heads in either place, so it needs no transposes. It does not broadcast the batch."""
    parts = query, key, value
    if len({part.shape[0] for part in parts}) > 1 or not is_static(part.shape[3] for part in parts):
        return NotImplemented
    attrs: dict[str, Any]
    if key.is_at_hand(_HEADS_SECOND):
        operands, attrs = [part.plain() for part in parts], {}
    else:
        operands = [_joined_heads(part.laid(_HEADS_THIRD), *part.shape[1::2]) for part in parts]
        attrs = {"q_num_heads": query.shape[1], "kv_num_heads": key.shape[1]}
    mask = bias and _above_least(bias.plain())
    if bias and bias.shape[2:] != (query.shape[2], key.shape[2]):
        lengths = [_size(operand, 1 if attrs else 2) for operand in operands[:2]]
        mask = node("Expand", mask, node("Concat", *lengths, axis=0))
    result = node("Attention", *operands, mask, scale=float(scale), **attrs)
    return (
        View(node("Reshape", result, [0, 0, int(query.shape[1]), int(value.shape[3])]), _HEADS_THIRD)
        if attrs
        else result
    )


@legalizes("core.rotary", where=[_has_op])
def rotary(x: View, cos: View, sin: View) -> Any:
    """The op wants one row of each table for every position in the batch."""
    shared = [axis for axis in (2, 1) if cos.shape[axis] == sin.shape[axis] == 1 and is_static([x.shape[axis]])]
    if not shared or 0 in x.shape or any(x.shape[axis] == 1 for table in (cos, sin) for axis in table.long(range(3))):
        return NotImplemented
    heads, time = shared[0], 3 - shared[0]
    rows = _joined_heads(x.laid((0, time, heads, 3)), x.shape[heads], x.shape[3])
    positions = node("Concat", node("Shape", rows, gives=i64, end=2), [1], axis=0)
    tables = [node("Expand", table.laid((0, time, 3)), positions) for table in (cos, sin)]
    result = node("RotaryEmbedding", rows, *tables, num_heads=x.shape[heads])
    return View(node("Reshape", result, [0, 0, int(x.shape[heads]), int(x.shape[3])]), (0, time, heads, 3))
