import numpy as np

from tests.support.cases import assert_same_results, case, const, float32, int32, noise
from tests.support.tables import each_op


def einsum(equation, *operands):
    return {equation: case(list(operands), equation=equation)}


PRODUCTS = {
    "MatMul": {
        "weights": case(noise(2, 3, open=[0]), const(noise(3, 4))),
        "both transposed": case(noise(3, 2), noise(4, 3), transpose_a=True, transpose_b=True),
        "integers": case(noise(2, 3, dtype="int32"), const(noise(3, 4, dtype="int32"))),
    },
    "SparseMatMul": {"dense after all": case(noise(2, 3), noise(3, 4), a_is_sparse=True)},
    "BatchMatMul": {"adjoint": case(noise(2, 4, 3), noise(2, 4, 5), adj_x=True)},
    "BatchMatMulV2 BATCH_MATMUL": {
        "both broadcast": case(noise(2, 1, 3, 4, open=[0]), noise(3, 5, 4), adj_y=True),
        "weights": case(noise(2, 4, 3, open=[0]), const(noise(4, 5)), adj_x=True),
    },
    "BatchMatMulV3": {
        "bytes to int32": case(
            noise(2, 2, 3, dtype="int8", high=127), noise(3, 2, dtype="int8", high=127), Tout="int32"
        )
    },
    "Einsum": einsum("abc,cde->abde", noise(2, 3, 4, open=[0, 1]), const(noise(4, 2, 3)))
    | einsum("aecd,abcd->acbe", noise(2, 5, 3, 4, open=[0]), noise(2, 6, 3, 4, open=[0]))
    | einsum("...ij,...jk->...ki", noise(2, 1, 3, 4), noise(5, 4, 2))
    | einsum("i...,i->...", noise(3, 2, 4), noise(3))
    | einsum("ia,jb->ji", noise(2, 3), noise(4, 5))
    | einsum("i,i->", noise(3), noise(3))
    | einsum("iji->ji", noise(3, 2, 3, open=[0, 2]))
    | einsum("ii->", noise(3, 3, dtype="int32")),
    "Cross": {"rows": case(noise(2, 3), noise(2, 3))},
}


@each_op(PRODUCTS)
def test_products(model, target):
    assert_same_results(model(), target, atol=1e-5)


WIDE, BAND, OPEN = noise(2, 3, 5), const([-1, 2]), const(-1)
DIAGONALS = {
    "MatrixDiag MATRIX_DIAG Diag": {"infinity stays on it": case(float32([[1, np.inf], [3, 4]]))},
    "MatrixSetDiag MATRIX_SET_DIAG": {"wide": case(noise(2, 3, 5, open=[0, 2]), noise(2, 3))},
    "MatrixDiagPart": {"tall": case(noise(2, 4, 3, open=[1]))},
    "DiagPart": {"rank 4": case(noise(2, 3, 2, 3))},
    "MatrixBandPart": {
        "lower triangle": case(noise(2, 3, 4, open=[1, 2]), const(-1), const(0)),
        "band is an input": case(noise(5, 4, dtype="int32"), 1, int32(2)),
    },
    "MatrixDiagPartV2 MatrixDiagPartV3": {
        "band": case(WIDE, BAND, 9.0),
        "one below": case(WIDE, const(-1), const(0.0)),
    },
    "MatrixDiagPartV3": {"aligned": case(noise(4, 3), BAND, const(9.0), align="LEFT_RIGHT")},
    "MatrixSetDiagV2 MatrixSetDiagV3": {"band": case(noise(3, 4), noise(4, 3), BAND)},
    "MatrixSetDiagV3": {"all above": case(noise(3, 4), noise(2, 3), const([1, 2]), align="RIGHT_RIGHT")},
    "MatrixDiagV2 MatrixDiagV3": {
        "square": case(noise(2, 4, 3), BAND, OPEN, OPEN, 9.0),
        "one above, rows given": case(noise(3), const(1), const(3), OPEN, const(0.0)),
    },
}


@each_op(DIAGONALS)
def test_diagonals(model, target):
    assert_same_results(model(), target)
