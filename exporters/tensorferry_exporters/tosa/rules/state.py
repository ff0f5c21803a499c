"""State. TOSA's variables hold only i8, f16 and f32, so a wider integer is kept as its bytes, the lowest first."""

from __future__ import annotations

from functools import reduce

import numpy as np

from tensorferry.ir import TensorType, Value, Variable, build
from tensorferry.ir.attributes import stored
from tensorferry.ir.types import bf16, f32, i8, i32, u8
from tensorferry.ops.control import READ_STATE, WRITE_STATE
from tensorferry.rewrite.translator import result_type, source_op
from tensorferry_exporters.tosa import builders as tosa
from tensorferry_exporters.tosa.storage import can_store, storage, widened
from tensorferry_exporters.tosa.table import legalizes


def _byte_count(type: TensorType) -> int:
    return storage(type.element).bits // 8 if type.element.is_integer else 0


def _variable_type(type: TensorType) -> TensorType:
    shape = type.shape or ()
    if (count := _byte_count(type)) > 1:
        return TensorType(i8, (count, *shape))
    return TensorType(f32 if type.element is bf16 else type.element if type.element.is_float else i8, shape or (1,))


def stored_variable(variable: Variable) -> Variable:
    """The variable as the file declares it. One that has no first value starts at zero."""
    type, initial = variable
    if not can_store(type.element) or not type.is_static:
        return variable
    held = _variable_type(type)
    sizes = tuple(map(int, held.shape or ()))
    if initial is None or not stored(initial).any():
        initial = np.zeros(())
    elif (count := _byte_count(type)) > 1:
        initial = np.stack([stored(initial) >> 8 * byte for byte in range(count)])
    return Variable(held, np.broadcast_to(stored(initial).astype(held.element.dtype, copy=False), sizes))


@legalizes(READ_STATE)
def read_state(*, name: str) -> Value:
    type = result_type()
    value = build("tosa.variable_read", (), [_variable_type(type)], {"name": name}).result
    if (count := _byte_count(type)) > 1:
        shifted = tosa.binary("logical_left_shift", widened(value, u8), _byte_offsets(count, value.rank))
        rows = [tosa.slice_(shifted, (byte, *[0] * (value.rank - 1)), (1, *value.shape[1:])) for byte in range(count)]
        value = reduce(lambda a, b: tosa.binary("bitwise_or", a, b), rows)
    return tosa.cast(tosa.reshape(value, type.shape or ()), storage(type.element))


@legalizes(WRITE_STATE)
def write_state(value: Value, *, name: str) -> None:
    type = source_op().operands[0].type
    if 0 in value.shape:
        return
    if (count := _byte_count(type)) > 1:
        value = tosa.binary("logical_right_shift", tosa.cast(value, i32), _byte_offsets(count, value.rank + 1))
    held = _variable_type(type)
    build("tosa.variable_write", [tosa.reshape(tosa.cast(value, held.element), held.shape or ())], (), {"name": name})


def _byte_offsets(count: int, rank: int) -> Value:
    return tosa.const(8 * np.arange(count).reshape(count, *[1] * (rank - 1)), i32)
