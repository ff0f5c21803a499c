"""The Fourier transform."""

from __future__ import annotations

from tensorferry import ops as core
from tensorferry.ir import Op, TensorType, Value
from tensorferry.ir.types import c64, f32, i32
from tensorferry_exporters.tflite.table import emits, keeps_whole_layers, operator


def _is_radix_two(op: Op) -> bool:
    x = op.operands[0]
    length = int(x.shape[-1])
    return length > 2 and length & (length - 1) == 0 and x.element is f32 and 0 not in x.shape


@emits("core.real_dft", where=[keeps_whole_layers, _is_radix_two], expands=True)
def real_dft(x: Value) -> list[Value]:
    """LiteRT transforms matrices, so each signal is one of a single row."""
    rows, lengths = core.unsqueeze(x, axes=(x.rank - 1,)), core.const([1, x.shape[-1]], i32)
    shape = (*rows.shape[:-1], int(x.shape[-1]) // 2 + 1)
    spectrum = operator("RFFT2D", [rows, lengths], [TensorType(c64, shape)]).result
    halves = [operator(kind, [spectrum], [TensorType(f32, shape)]).result for kind in ("REAL", "IMAG")]
    return [core.squeeze(half, axes=(x.rank - 1,)) for half in halves]
