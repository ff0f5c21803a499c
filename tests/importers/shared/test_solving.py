import numpy as np

from tests.support.cases import assert_same_results, case, float32, noise, operand, tf_model
from tests.support.op_tables import each_op

SWAPPED = float32([[[0, 2, 1], [1, 0, -3], [4, 1, 0]], [[1e-8, 1, 0], [1, 1, 0], [0, 0, -2]]])
FULL = noise(2, 3, 3, low=1, high=2).array
ROWS = {
    "MatrixInverse": {
        "rows must be swapped": case(SWAPPED),
        "adjoint, open batch": case(operand(SWAPPED, open=[0]), adjoint=True),
    },
    "MatrixDeterminant": {
        "swaps change the sign": case(SWAPPED),
        "singular": case(float32([[0, 1], [0, 3]])),
        "one entry": case(float32([[-3]])),
    },
    "MatrixSolve": {"several sides": case(SWAPPED, noise(2, 3, 2))},
    "MatrixTriangularSolve": {
        f"lower={lower}, adjoint={adjoint}": case(FULL, noise(3, 2), lower=lower, adjoint=adjoint)
        for lower, adjoint in ((True, False), (False, False), (True, True))
    },
    "Cholesky": {"the upper triangle is not read": case(FULL + float32(4 * np.eye(3)))},
}


@each_op(ROWS)
def test_tensorflow(op, row, target):
    assert_same_results(tf_model(op, row), target)
