"""Choosing between the two core ops that multiply matrices."""

from __future__ import annotations

from tensorferry.ir import Value
from tensorferry.ops.linear import dense, matmul
from tensorferry.ops.shapes import move_axis


def transposed(x: Value) -> Value:
    return move_axis(x, -1, -2)


def matrix_product(a: Value, b: Value) -> Value:
    """A constant matrix on the right is the weights of a layer."""
    if b.constant is not None and b.rank == 2 and b.element.is_float:
        return dense(a, transposed(b))
    return matmul(a, b)
