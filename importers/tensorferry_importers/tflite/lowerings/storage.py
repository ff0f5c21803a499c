"""Ops that only say how a .tflite stores a tensor."""

from __future__ import annotations

from tensorferry import ops as core
from tensorferry.ir import Value, Variable
from tensorferry.lowering.table import lowers
from tensorferry.lowering.walk import lowering
from tensorferry.rewrite.translator import result_type, source_op


@lowers("tfl.DENSIFY")
def densify(weights: Value) -> Value:
    """The reader has already made the weights dense."""
    return weights


@lowers("tfl.read_state")
def read_variable_tensor(*, name: str) -> Value:
    type = result_type()
    return core.read_state(name, type.with_element(type.element))


@lowers("tfl.write_state")
def write_variable_tensor(value: Value, *, name: str) -> None:
    """LiteRT dequantizes a constant only on the first call. That is how a float16 model starts its recurrent state."""
    dequantize = source_op().operands[0].defined_by("tfl.DEQUANTIZE")
    if dequantize and dequantize.operands[0].constant is not None:
        lowering().state.variables[name] = Variable(value.type, core.constant(value))
    else:
        core.write_state(name, value)
