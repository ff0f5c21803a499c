"""Floats that become int64 and are then clipped or compared, as the coordinates of a sampler are.

Such an integer may not fit in 32 bits. But the result is the same for all that are far from zero, so the floats can
be clamped before the cast.
"""

from __future__ import annotations

import math
from typing import Any

from tensorferry import ops as core
from tensorferry.ir import Op, Value
from tensorferry.ir.types import f32, i64
from tensorferry.ops.definition import CORE_OPS
from tensorferry.rewrite.translator import source_op
from tensorferry_exporters.tosa.legalize import legalizer
from tensorferry_exporters.tosa.table import legalizes

_FAR = 1 << 30
_MOST_STEPS = 8
_NEAR = _FAR // (2 * _MOST_STEPS)  # offsets this small cannot bring a number from _FAR to within _NEAR
_COMPARISONS = (core.equal, core.greater, core.greater_equal)
_CLIPS = (core.clamp, core.maximum, core.minimum)
_MOVES = (core.broadcast_to, core.reshape, core.select, core.slice_, core.transpose)
_STEPS = [op.name for op in (*_CLIPS, *_MOVES, core.add, core.sub)]


def _is_near(x: Value) -> bool:
    low, high = legalizer().ranges.of(x)
    return low >= -_NEAR and high <= _NEAR


def _chain(op: Op) -> list[tuple[Op, Value]]:
    """From the cast of a float to `op`: each op, and its one operand that may be far. Empty if there are more."""
    chain = []
    for _ in range(_MOST_STEPS):
        far = [operand for operand in op.operands if not _is_near(operand)]
        if len(far) != 1 or any(_NEAR < abs(op.attrs.get(end, 0)) < math.inf for end in ("low", "high")):
            break
        chain.append((op, far[0]))
        if op.name == core.cast.name:
            return chain[::-1] if far[0].element.is_float else []
        if (earlier := far[0].defined_by(core.cast.name, *_STEPS)) is None:
            break
        op = earlier
    return []


def _is_too_wide(op: Op) -> bool:
    return op.operands[0].element is i64 and not all(map(legalizer().ranges.fits, op.operands))


@legalizes(*_COMPARISONS, *_CLIPS, where=[_is_too_wide], expands=True)
def on_clamped_floats(*operands: Value, **attrs: Any) -> Any:
    chain = _chain(source_op())
    for op, _ in chain:
        legalizer().ranges.infer(op)
    if not chain or not _is_near(source_op().result):
        return NotImplemented
    value = core.clamp(core.cast(chain[0][1], to=f32), low=-_FAR, high=_FAR)
    for op, far in chain:
        value = CORE_OPS[op.name].create([value if each is far else each for each in op.operands], op.attrs)
    return value
