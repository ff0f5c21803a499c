"""State. TOSA's variables hold only i8, f16 and f32, so a wider integer is kept as its bytes, the lowest first."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from tensorferry.ir import TensorType, Value, Variable, build
from tensorferry.ir.attributes import stored
from tensorferry.ir.types import bf16, f32, i8, i16, i32
from tensorferry.ops.control import READ_STATE, WRITE_STATE
from tensorferry.rewrite.translator import result_type, source_op
from tensorferry_exporters.tosa import builders as tosa
from tensorferry_exporters.tosa.storage import can_store, storage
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
        value = _joined(value, count)
    return tosa.cast(tosa.reshape(value, type.shape or ()), storage(type.element))


@legalizes(WRITE_STATE)
def write_state(value: Value, *, name: str) -> None:
    type = source_op().operands[0].type
    if 0 in value.shape:
        return
    if (count := _byte_count(type)) > 1:
        value = tosa.concat([tosa.reshape(byte, (1, *value.shape)) for byte in _bytes(value, count)], 0)
    held = _variable_type(type)
    build("tosa.variable_write", [tosa.reshape(tosa.cast(value, held.element), held.shape or ())], (), {"name": name})


def _joined(bytes_: Value, count: int) -> Value:
    """Rescales and sums do this, since the smaller NPUs have no ops on bits."""
    *lower, value = (tosa.slice_(bytes_, (at, *[0] * (bytes_.rank - 1)), (1, *bytes_.shape[1:])) for at in range(count))
    value = tosa.rescale(value, i32)
    for byte in reversed(lower):
        digit = tosa.rescale(tosa.rescale(byte, i16, unsigned=(True, False)), i32)
        value = tosa.binary("add", tosa.mul(value, 256), digit)
    return value if count == 4 else tosa.rescale(value, i16)


def _bytes(value: Value, count: int) -> Iterator[Value]:
    rest = value if count == 4 else tosa.rescale(value, i32)
    for _ in range(count - 1):
        half = tosa.binary("sub", rest, tosa.binary("arithmetic_right_shift", rest, 1, round=True))  # rounded down
        upper = tosa.binary("arithmetic_right_shift", tosa.binary("sub", half, 64), 7, round=True)
        digit = tosa.rescale(tosa.binary("sub", rest, tosa.mul(upper, 256)), i16)
        yield tosa.rescale(digit, i8, unsigned=(False, True))
        rest = upper
    yield tosa.rescale(rest, i8)
