"""Putting float `tfl.*` ops in the place of one that is there."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tensorferry.ir import Array, Builder, Op, Value
from tensorferry.ir.types import f32
from tensorferry.quantizer.kinds import WEIGHTS
from tensorferry_exporters.tflite.table import constant, operator

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


def before(op: Op) -> Builder:
    assert op.block
    return Builder(op.block, op, op.origin)


def made(kind: str, like: Value, *operands: Value | ArrayLike, **options: object) -> Value:
    """Build an op whose result has the type of `like`. Operands that are plain numbers or arrays become constants."""
    values = [each if isinstance(each, Value) else constant(each, f32) for each in operands]
    return operator(kind, values, [like.type], **options).result


def replace(op: Op, result: Value) -> None:
    op.result.replace_with(result)
    op.erase()


def weights_of(layer: Op) -> Array:
    weights = layer.operands[WEIGHTS].constant
    assert weights is not None
    return weights


def set_constant(op: Op, position: int, array: ArrayLike) -> Value:
    """Give one op another constant. A position just past its operands adds one."""
    with before(op):
        op.set_operand(position, new := constant(array, f32))
    return new
