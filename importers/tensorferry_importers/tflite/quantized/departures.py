"""The ops that would be more than one step from LiteRT in floats. A simulated model keeps these in integers."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tensorferry.ir import Op, Value
from tensorferry.ir.types import boolean, i4, i16, i32, i64, u8
from tensorferry_importers.tflite.quantized.tensors import Encoding

# They round several times within the op.
_ALWAYS = ("DIV", "LSTM", "REDUCE_PROD", "SVDF", "UNIDIRECTIONAL_SEQUENCE_LSTM")
_INTERPOLATED_ON_INT16 = ("EXP", "GELU", "LOG", "LOGISTIC", "RSQRT", "SOFTMAX", "TANH")
_MOST_MAGNIFIED = 256  # from here on ONNX Runtime may also refuse to pool


def _resizes_otherwise(op: Op, image: Value, size: Value) -> bool:
    """Signed images are resized on a grid of 1024ths, whose error adds up from pixel to pixel."""
    from tensorferry_importers.tflite.quantized.kernels.resizing import rounds_its_grid

    old, new = (image.type.shape or ())[1:3], size.constant
    if image.element is u8 or new is None or not all(isinstance(each, int) for each in old):
        return False
    corners, centres = (op.attrs.get(name, False) for name in ("align_corners", "half_pixel_centers"))
    return any(rounds_its_grid(int(a), b, corners, centres) for a, b in zip(old, new.tolist()) if b > 0)


def _has_a_wide_bias(operands: Sequence[Value | None]) -> bool:
    """ONNX Runtime turns a bias into int32, and saturates it on the way."""
    bias = operands[-1].constant if operands[-1] and operands[-1].element is i64 else None
    return bias is not None and bool(np.abs(bias).max(initial=0) > i32.bounds[1])


def departs_from_floats(op: Op, operands: Sequence[Value]) -> bool:
    x, result = op.operands[0], op.results[0]
    match op.kind:
        case "MEAN" | "SUM":  # each Keras normalization takes the mean of values that are already centred
            return Encoding(x.type).scale >= _MOST_MAGNIFIED * Encoding(result.type).scale
        case "RESIZE_BILINEAR":
            return _resizes_otherwise(op, *operands)
        case "DEQUANTIZE":  # ONNX Runtime's product with integer weights rounds its input to 8 bits
            return operands[0].constant is not None
        case "BATCH_MATMUL":
            return result.element is i32
        case "CONV_2D" | "DEPTHWISE_CONV_2D" | "FULLY_CONNECTED" | "TRANSPOSE_CONV":
            return _has_a_wide_bias(operands) or op.attrs.get("weights_format", "DEFAULT") != "DEFAULT"
    if op.kind in _INTERPOLATED_ON_INT16:
        return x.element is i16
    return op.kind in _ALWAYS or result.element in (boolean, i4)  # a comparison sees only 8 bits of fraction
