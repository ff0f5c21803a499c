"""Matrix products and diagonals."""

from __future__ import annotations

from tensorferry import ops as core
from tensorferry.ir import Value
from tensorferry.lowering.table import lowers
from tensorferry.ops.complex import conjugate
from tensorferry.ops.diagonals import with_diagonals
from tensorferry.ops.products import matrix_product, transposed
from tensorferry.rewrite.translator import result_type


def _adjoint(x: Value) -> Value:
    if x.element.kind == "complex":
        x = conjugate(x)
    return transposed(x)


@lowers("tf.MatMul", "tf.SparseMatMul", ignores=["a_is_sparse", "b_is_sparse"])
def matmul(a: Value, b: Value, *, transpose_a: bool, transpose_b: bool) -> Value:
    a, b = (core.cast(core.with_rank(factor, 2), to=result_type().element) for factor in (a, b))
    return matrix_product(transposed(a) if transpose_a else a, transposed(b) if transpose_b else b)


@lowers("tf.BatchMatMul", "tf.BatchMatMulV2", "tf.BatchMatMulV3", "tfl.BATCH_MATMUL")
def batch_matmul(a: Value, b: Value, *, adj_x: bool, adj_y: bool) -> Value:
    a, b = (core.cast(factor, to=result_type().element) for factor in (a, b))
    return matrix_product(_adjoint(a) if adj_x else a, _adjoint(b) if adj_y else b)


@lowers("tf.MatrixDiag", "tfl.MATRIX_DIAG")
def matrix_diag(diagonal: Value) -> Value:
    return with_diagonals(core.scalar(0, like=diagonal), diagonal, diagonal.shape[-1], diagonal.shape[-1])


@lowers("tf.MatrixSetDiag", "tfl.MATRIX_SET_DIAG")
def matrix_set_diag(x: Value, diagonal: Value) -> Value:
    return with_diagonals(x, diagonal, x.shape[-2], x.shape[-1])
