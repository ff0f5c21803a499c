"""Random numbers. Each op draws anew whenever it runs, so none is folded, and no two are merged.

A `seed` of 0 leaves the numbers to chance. With any other, a model draws the same ones each time that it is loaded.
"""

from __future__ import annotations

from typing import NoReturn

from tensorferry.errors import Invalid, Unsupported
from tensorferry.ir import Element, TensorType, Value
from tensorferry.ops.definition import Sizes, core_op
from tensorferry.ops.operands import entries
from tensorferry.ops.shapes import checked_shape


def _drawn_type(shape: Sizes, element: Element) -> TensorType:
    is_ranked = not isinstance(shape, Value) or shape.type.is_static
    return TensorType(element, checked_shape(entries(shape)) if is_ranked else None)


@core_op
def random_uniform(shape: Sizes, *, element: Element, seed: int) -> TensorType:
    """Numbers in [0, 1), in float32 or float64."""
    return _drawn_type(shape, element)


@core_op
def random_normal(shape: Sizes, *, element: Element, seed: int) -> TensorType:
    return _drawn_type(shape, element)


@core_op
def random_classes(logits: Value, *, count: int, element: Element, seed: int) -> TensorType:
    """For each row, `count` columns, each as likely as the row's softmax says."""
    if logits.rank != 2 or count < 0:
        raise Invalid(f"it draws {count} classes from {logits.type!r}")
    return TensorType(element, (logits.shape[0], count))


def _refuse(*operands: Value, **attrs: object) -> NoReturn:
    raise Unsupported("it draws random numbers, which the target cannot do", "make them an input with --input")


for _op in random_uniform, random_normal, random_classes:
    _op.folds, _op.decompose = False, _refuse
