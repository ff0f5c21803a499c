"""The ranges of quantization-aware training."""

from __future__ import annotations

from tensorferry import ops as core
from tensorferry.ir import Op, TensorType, Value
from tensorferry.ir.types import f32, i8
from tensorferry.ops.fake_quant import TrainedRange, trained_range
from tensorferry.rewrite.translator import source_op, translator
from tensorferry_exporters.tflite.table import Forms, emits, operator


def _as_int8(op: Op) -> TrainedRange | None:
    """LiteRT's layers take one range for a whole tensor. In a loop or a branch, none is made an integer op."""
    is_wanted = translator().module.attached(Forms).trained_ranges and op.block and not op.block.parent
    found = trained_range(op) if is_wanted and op.result.element is f32 else None
    return found if found and found.quantization.axis is None else None


@emits("core.fake_quant", where=[_as_int8], expands=True)
def fake_quant(x: Value, *ends: Value) -> Value:
    """With fewer than 256 steps, MAXIMUM and MINIMUM keep it to those, and they too can work on the integers."""
    found = _as_int8(source_op())
    assert found
    (scale,), (zero_point,), _ = found.quantization
    steps = operator("QUANTIZE", [x], [TensorType(i8, x.type.shape, found.quantization)]).result
    result = operator("DEQUANTIZE", [steps], [x.type]).result
    for limit, bound, end in zip((core.maximum, core.minimum), found.bounds, i8.bounds):
        result = result if bound == end else limit(result, (bound - zero_point) * scale)
    return result
