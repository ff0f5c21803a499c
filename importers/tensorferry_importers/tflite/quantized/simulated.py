"""Simulated quantization: each op runs in floats, between a `dequantize` of its operands and a `quantize`.

Runtimes know that pattern and fuse it into integer kernels of their own. They do so only if nothing stands between the
three, so weights are laid out as integers, and a fused activation comes after the `quantize`.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tensorferry import ops as core
from tensorferry.ir import Op, Quantization, Value
from tensorferry.ir.types import f32, i16, i32
from tensorferry.lowering.walk import ACTIVATION
from tensorferry.ops.quantization import quantize
from tensorferry_importers.tflite.quantized.departures import departs_from_floats
from tensorferry_importers.tflite.quantized.kernels.moving import only_moves
from tensorferry_importers.tflite.quantized.tensors import Encoded, Encoding, is_quantized
from tensorferry_importers.tflite.quantized.walk import QuantizedLowering, activated_steps, is_hybrid, stored
from tensorferry_importers.tflite.quantized.weights import dequantized, hybrid_operands, laid_out, spelled_out

# The positions of the input, the weights and the bias.
_LAYERS = dict.fromkeys(("tfl.CONV_2D", "tfl.DEPTHWISE_CONV_2D", "tfl.FULLY_CONNECTED"), (0, 1, 2))
_LAYERS["tfl.TRANSPOSE_CONV"] = (2, 1, 3)


def _stands_for_floats(value: Value, op: Op) -> bool:
    """Indices and sums may have a scale too. Only QUANTIZE takes a wide integer for a real number."""
    return is_quantized(value.type) and (value.element.bits <= 16 or op.name == "tfl.QUANTIZE")


def _bias(bias: Value, x: Encoding, weights: Encoding) -> Value:
    """LiteRT adds a bias to the sums as it is, so it has their scale, whatever the file says."""
    scales = tuple((x.scale * weights.scales).astype(np.float32).tolist())
    type = bias.type._replace(quantization=Quantization(scales, (0,) * len(scales), 0))
    floats = dequantized(Encoded(bias, type))
    return floats if bias.element is i32 else spelled_out(floats)


def _float_operands(op: Op, operands: list[Any]) -> list[Any]:
    if op.kind in ("BATCH_MATMUL", "FULLY_CONNECTED") and operands[0].element is i16:
        # With narrower weights, ONNX Runtime takes a kernel that rounds the input to 8 bits.
        operands = [operands[0], core.cast(operands[1], to=i16), *operands[2:]]
    floats = [
        dequantized(Encoded(new, old.type, shifts_unsigned=False)) if _stands_for_floats(old, op) else new
        for old, new in zip(op.operands, operands)
    ]
    x, weights, bias = _LAYERS.get(op.name, (0, 0, len(operands)))
    if bias < len(operands) and operands[bias] is not None:
        floats[bias] = _bias(operands[bias], *(Encoding(op.operands[at].type) for at in (x, weights)))
    return floats


def _result(op: Op, old: Value, new: Value) -> Value:
    if not _stands_for_floats(old, op):
        return new
    result = Encoding(old.type, shifts_unsigned=False)
    scales, zero_points = tuple(result.scales.tolist()), tuple(result.zero_points.tolist())
    steps = quantize(new, scales=scales, zero_points=zero_points, axis=result.axis, to=result.element)
    return activated_steps(op, steps, result)


def _float_twin(op: Op) -> Op:
    """The op as a float model would have it, for the lowerings that look at its types. It is in no block."""
    operands = [Value(old.type.with_element(f32)) if is_quantized(old.type) else old for old in op.operands]
    types = [old.type.with_element(f32) if _stands_for_floats(old, op) else old.type for old in op.results]
    is_clamped_later = ACTIVATION in op.attrs and is_quantized(op.result.type)
    return Op(op.name, operands, types, op.attrs | {ACTIVATION: "NONE"} if is_clamped_later else op.attrs)


class SimulatedLowering(QuantizedLowering):
    def quantized(self, op: Op, operands: list[Any]) -> Sequence[Value]:
        if only_moves(op):
            return self.by_kernel(op, operands, shifts_unsigned=False)
        if not is_hybrid(op) and departs_from_floats(op, operands):
            return list(map(stored, op.results, self.by_kernel(op, operands)))
        floats, twin = (hybrid_operands if is_hybrid(op) else _float_operands)(op, operands), _float_twin(op)
        try:
            results = self.ordinarily(twin, floats)
        finally:
            twin.erase()
        for new, given in zip(floats, operands):
            if new is not given and new.defined_by("core.dequantize"):
                laid_out(new)
        return [_result(op, old, new) for old, new in zip(op.results, results)]
