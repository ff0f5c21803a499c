"""Dropout that keeps everything, which needs no random numbers."""

from __future__ import annotations

from typing import Any

import numpy as np

from tensorferry import ops as core
from tensorferry.errors import NotKnown
from tensorferry.ir import Array, Element, Op, Value, splat_value
from tensorferry.ir.types import bf16, boolean
from tensorferry.lowering.table import lowers
from tensorferry.lowering.training import is_uniform_draw
from tensorferry.rewrite.blockers import mark_blocked

_MOST_STEPS = 6  # between the draw and the mask: scaling to a range, and adding the share that is kept


def _range(x: Value, steps: int = _MOST_STEPS) -> Array | None:
    """The least and the greatest value, if `x` is a uniform draw that is only scaled and shifted."""
    if is_uniform_draw(x):
        step = 2.0**-7 if x.element is bf16 else np.finfo(x.element.dtype).eps
        return np.array([0, 1 - step], x.element.dtype)
    if steps and (op := x.defined_by(core.add.name, core.mul.name)):
        for drawn, other in (op.operands, op.operands[::-1]):
            if other.constant is not None and (ends := _range(drawn, steps - 1)) is not None:
                if (number := splat_value(other.constant)) is not None:
                    return np.sort(ends + number if op.name == core.add.name else ends * number)
    return None


def _full_mask(drawn: Value, element: Element) -> Value:
    """A mask of ones. If its shape is not known, the refusal names that, and not the random draw."""
    try:
        return core.full(drawn.shape, 1, like=element)
    except NotKnown as error:
        return mark_blocked(error, (), [drawn.type.with_element(element)]).result


def _on_floats(op: Op) -> bool:
    return bool(op.operands) and not op.operands[0].element.is_integer


@lowers("tf.Floor", where=[_on_floats])
def floored_mask(x: Value) -> Any:
    """Dropout up to TensorFlow 1.13 keeps floor(keep_prob + uniform)."""
    ends = _range(x)
    return _full_mask(x, x.element) if ends is not None and (np.floor(ends) == 1).all() else NotImplemented


@lowers("tf.GreaterEqual", where=[_on_floats])
def compared_mask(x: Value, rate: Value) -> Any:
    """Later dropout keeps uniform >= rate."""
    ends = _range(x)
    if ends is None or rate.constant is None or rate.rank or not ends[0] >= rate.constant:
        return NotImplemented
    return _full_mask(x, boolean)
