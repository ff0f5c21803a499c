"""Vectors that may be empty, as the words of a text or the positions of a mask may be."""

from __future__ import annotations

from tensorferry import ops as core
from tensorferry.ir import Op, Symbol, Value
from tensorferry.rewrite.translator import source_op
from tensorferry_exporters.onnx.table import legalizes
from tensorferry_exporters.shared.expansions import same_op


def _may_be_empty(op: Op) -> bool:
    x = op.operands[0]
    return not x.element.is_float and x.rank == 1 and isinstance(x.shape[0], Symbol) and not x.defined_by(core.pad.name)


@legalizes(core.reduce_max, core.reduce_min, core.reduce_any, core.reduce_all, where=[_may_be_empty], expands=True)
def extreme_of_none(x: Value, *, axes: tuple[int, ...], keep: bool) -> Value:
    """Add a neutral entry. On an empty integer vector, ONNX Runtime 1.18 fails and OpenVINO gives any number."""
    neutral = x.element.bounds[source_op().name in (core.reduce_min.name, core.reduce_all.name)]
    return same_op(core.pad_axis(x, 0, 1, 0, neutral), axes=axes, keep=keep)
