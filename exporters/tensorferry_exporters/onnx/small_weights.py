"""Weights that the source stored in few bits stay that small in the file. A runtime unpacks them once, on loading."""

from __future__ import annotations

from collections.abc import Hashable

import numpy as np

from tensorferry.ir import Array, Builder, Module, Op, Value
from tensorferry.ir.attributes import attribute_key, stored
from tensorferry.ir.types import f16, f32, u8
from tensorferry.ops.fake_quant import may_be_on_grid, on_grid
from tensorferry_exporters.onnx.nodes import constant, node

_LAYERS = ("Conv", "ConvTranspose", "DequantizeLinear", "Gather", "Gemm", "GRU", "LSTM", "MatMul", "RNN")
_LEAST_BYTES = 2048  # below this the nodes that unpack them take about as much room
_GROUPS = (256, 128, 64, 32)  # how many weights of a row may share a step, if not all do
_SHORTEST_ROW = 8  # fewer numbers may be multiples of one step by chance
_ROUNDING = 2e-6  # the relative error that folding a batch norm leaves in a weight
_SAMPLE = 32


def _floats(array: Array) -> Value:
    return node("Cast", constant(array), gives=f32, to=f32)


def _from_counts(counts: Array) -> Value | None:
    """A matrix of whole numbers as float32, from 4 or 8 bits for each."""
    lows, highs = counts.min(axis=1, keepdims=True), counts.max(axis=1, keepdims=True)
    span = (highs.astype(np.int32) - lows).max()
    if span > 255:
        return None
    raised = (counts - lows).astype(u8.dtype)
    if span > 15:
        return node("Add", _floats(raised), constant(lows, f32))
    # Two to a byte. ONNX's own 4-bit types are newer than ONNX Runtime 1.18.
    width, sixteen = counts.shape[1], constant(16, f32)
    first, second = np.split(np.pad(raised, ((0, 0), (0, width % 2))), 2, axis=1)
    both = _floats(first * 16 + second)
    upper = node("Floor", node("Div", both, sixteen))
    rows = node("Concat", upper, node("Sub", both, node("Mul", upper, sixteen)), axis=1)
    return node("Add", node("Slice", rows, [0], [width], [1]) if width % 2 else rows, constant(lows, f32))


def _from_steps(matrix: Array) -> Value | None:
    """The matrix as small integers times steps, if each row, or each group within a row, has such a step."""
    width = matrix.shape[1]
    if width < _SHORTEST_ROW or not may_be_on_grid(matrix[len(matrix) // 2, :_SAMPLE], 255):
        return None
    sizes = [width, *(size for size in _GROUPS if size < width and width % size == 0)]
    trial = matrix[:: max(len(matrix) // 4, 1)]
    size = next((size for size in sizes if on_grid(trial.reshape(-1, size), 0, 255)), None)
    if not size or not (grid := on_grid(rows := matrix.reshape(-1, size), 0, 255)):
        return None
    steps = np.array(grid.scales, f32.dtype)[:, None]
    counts = np.rint(rows / steps).astype(np.int16)
    common = np.maximum(np.gcd.reduce(counts, axis=1, keepdims=True), 1)
    counts, steps = counts // common, steps * common
    if not np.allclose(counts * steps, rows, rtol=_ROUNDING, atol=0) or not (whole := _from_counts(counts)):
        return None
    return node("Mul", whole, constant(steps, f32))


def _is_float16(array: Array) -> bool:
    with np.errstate(over="ignore"):
        return np.array_equal(array.astype(f16.dtype), array)


def _small_floats(array: Array) -> Value | None:
    # Steps go by output. The outputs are the first axis whose size is not 1, except in the weights of a MatMul.
    matrix = np.squeeze(array)
    sample = matrix[len(matrix) // 2].flat[:_SAMPLE]
    if matrix.ndim == 2 or (matrix.ndim > 2 and may_be_on_grid(sample, 255)):
        if rows := _from_steps(matrix.reshape(len(matrix), -1)):
            return node("Reshape", rows, list(array.shape))
        if matrix.ndim == 2 and (rows := _from_steps(matrix.T)):
            turned = node("Transpose", node("Reshape", rows, list(matrix.T.shape)))
            return turned if array.ndim == 2 else node("Reshape", turned, list(array.shape))
    return _floats(array.astype(f16.dtype)) if _is_float16(sample) and _is_float16(array) else None


def _small_integers(weights: Value, array: Array) -> Value | None:
    """Pack the integer weights of a DequantizeLinear. ONNX Runtime wants them as wide as the layer's input."""
    span = 256 if array.itemsize > 1 else 16
    if any(int(each.max()) - int(each.min()) >= span for each in (array.flat[:_SAMPLE], array)):
        return None
    rows = _from_counts(array.reshape(1, -1).astype(np.int32))
    return rows and node("Cast", node("Reshape", rows, list(array.shape)), gives=weights.element, to=weights.element)


def _holds_weights(op: Op) -> bool:
    array, users = op.attrs["value"], op.result.users
    if array.nbytes < _LEAST_BYTES or array.ndim < 2 or stored(array).size < array.size:
        return False
    kinds = _LAYERS if op.result.element is f32 else ("DequantizeLinear",)
    return array.itemsize <= 2 + 2 * (op.result.element is f32) and all(user.kind in kinds for user in users)


def keep_weights_small(module: Module) -> None:
    """Store weights in float16, in 8 bits or in 4, wherever they are known to have come from those."""
    made: dict[Hashable, Value | None] = {}
    with Builder(module.main.body, before=module.main.body.first):
        for op in filter(_holds_weights, list(module.walk("onnx.Constant"))):
            weights, array = op.result, op.attrs["value"]
            if (key := attribute_key(array)) not in made:
                made[key] = _small_floats(array) if weights.element is f32 else _small_integers(weights, array)
            if small := made[key]:
                small.type = weights.type
                weights.replace_with(small)
