"""Simulated quantization: each op runs in floats, between a `dequantize` of its operands and a `quantize`.

Runtimes know that pattern and fuse it into integer kernels of their own. They do so only if nothing stands between the
three, so weights are laid out as integers, and a fused activation comes after the `quantize`.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tensorferry.ir import Op, Quantization, Value
from tensorferry.ir.types import f32, i32
from tensorferry.ops.quantization import quantize
from tensorferry.passes.quantized.kernels.moving import ONLY_MOVE, needs_no_arithmetic
from tensorferry.passes.quantized.table import load_kernels, lowered
from tensorferry.passes.quantized.tensors import Encoding, Tensor, is_quantized
from tensorferry.passes.quantized.walk import QuantizedLowering, activated_steps, is_hybrid
from tensorferry.passes.quantized.weights import dequantized, laid_out, spelled_out

# The positions of the input, the weights and the bias.
_LAYERS = dict.fromkeys(("tfl.CONV_2D", "tfl.DEPTHWISE_CONV_2D", "tfl.FULLY_CONNECTED"), (0, 1, 2))
_LAYERS["tfl.TRANSPOSE_CONV"] = (2, 1, 3)
# Their state is rounded within the op, so a float form would drift away from it.
_RECURRENT = ("tfl.LSTM", "tfl.UNIDIRECTIONAL_SEQUENCE_LSTM", "tfl.SVDF")


def _operand(old: Value, new: Value | None) -> Value | None:
    is_index = old.element.bits > 16 and not any(user.name == "tfl.QUANTIZE" for user in old.users)
    if new is None or is_index or not is_quantized(old.type):
        return new
    return dequantized(Tensor(new, old.type, shifts_unsigned=False))


def _bias(bias: Value, x: Encoding, weights: Encoding) -> Value:
    """LiteRT adds a bias to the sums as it is, so it has their scale, whatever the file says."""
    scales = tuple((x.scale * weights.scales).astype(np.float32).tolist())
    type = bias.type._replace(quantization=Quantization(scales, (0,) * len(scales), 0))
    floats = dequantized(Tensor(bias, type))
    return floats if bias.element is i32 else spelled_out(floats)


def _result(op: Op, old: Value, new: Value) -> Value:
    if new.element is not f32 or not is_quantized(old.type):
        return new
    result = Encoding(old.type, shifts_unsigned=False)
    scales, zero_points = tuple(result.scales.tolist()), tuple(result.zero_points.tolist())
    steps = quantize(new, scales=scales, zero_points=zero_points, axis=result.axis, to=result.element)
    return activated_steps(op, steps, result)


class SimulatedLowering(QuantizedLowering):
    shifts_unsigned = False

    def quantized(self, op: Op, operands: list[Any]) -> Value | Sequence[Value]:
        if op.name in ONLY_MOVE or needs_no_arithmetic(op) or (op.name in _RECURRENT and not is_hybrid(op)):
            return self.by_kernel(load_kernels(op.name)[0], op, operands)
        floats = list(map(_operand, op.operands, operands))
        if is_hybrid(op):
            results = list(self.ordinarily(op, floats))
        else:
            x, weights, bias = _LAYERS.get(op.name, (0, 0, len(operands)))
            if bias < len(operands) and operands[bias] is not None:
                floats[bias] = _bias(operands[bias], *(Encoding(op.operands[at].type) for at in (x, weights)))
            made = lowered(*floats)
            results = [_result(op, old, new) for old, new in zip(op.results, [made] if type(made) is Value else made)]
        for new, given in zip(floats, operands):
            if new and new is not given and new.op and new.constant is None:
                laid_out(new)
        return results
