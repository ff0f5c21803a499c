import numpy as np

from tests.support.cases import (
    assert_same_results,
    boolean,
    case,
    const,
    float16,
    float32,
    float64,
    int8,
    int16,
    int32,
    int64,
    noise,
    uint8,
    uint16,
    uint32,
)  # fmt: skip
from tests.support.tables import NO_FLOAT64, each_op

INF, NAN = np.inf, np.nan
EDGES = float32(
    [-INF, -1e30, -50, -2.5, -1, -0.3, -1e-6, 0, 1e-20, 1e-3, 0.04, 0.5, 0.99, 1, 1.5, 7, 60, 1e30, INF, NAN]
)
FINITE = float32([-50, -2.5, -1, -0.3, -1e-6, 0, 1e-3, 0.5, 1, 7, 60])
TIES = float32([-3.5, -2.5, -0.5, 0.49999997, 0.5, 1.5, 2.5, 2.5000002, 8388609])
INTEGERS = int32([-2147483647, -7, -1, 0, 1, 9, 2147483647])
TRUTHS = boolean([[0], [1]]), boolean([0, 1])
DIVIDENDS, DIVISORS = int32([7, -7, 7, -7, -6, 0, 2147483647, -16777217]), int32([2, 2, -2, -2, 3, -5, -70001, 1])


def pairs(*values):
    """Operands that broadcast to every pair of the values."""
    return float32(values)[:, None], float32(values)


UNARY = {
    "Abs ABS Neg NEG Sign SIGN": {"edges": case(EDGES), "integers": case(INTEGERS)},
    "Ceil CEIL Floor FLOOR Round ROUND Rint": {"ties": case(TIES), "edges": case(EDGES)},
    "Round": {"integers": case(INTEGERS)},
    "Exp EXP Log LOG Sqrt SQRT Square SQUARE Tanh TANH Sigmoid LOGISTIC": {"edges": case(EDGES)},
    "Rsqrt Reciprocal Inv Erf Expm1 Log1p IsNan IsInf IsFinite": {"edges": case(EDGES)},
    "RSQRT": {"positive": case(noise(9, low=1e-3, high=9))},
    "Sin SIN Cos COS Tan": {"finite": case(FINITE)},
    "Asin Acos Atan Sinh Cosh Asinh Acosh Atanh Erfc Erfinv Ndtri Lgamma Digamma": {"edges": case(EDGES)},
    "Atan Asinh Lgamma Digamma": {"dense": case(np.linspace(-6.05, 14, 150, dtype="float32"))},
    "LogicalNot LOGICAL_NOT": {"both": case(boolean([0, 1]))},
    "Invert PopulationCount": {"int32": case(INTEGERS), "uint8": case(uint8([0, 1, 130, 255]))},
}


@each_op(UNARY)
def test_unary(model, target):
    assert_same_results(model(), target, atol=2e-6)


RELATIVE = {
    "Erfc": {"far tail": case(np.linspace(-1, 8, 40, dtype="float32"))},
    "Ndtri": {"tails": case(float32([1e-37, 1e-12, 1e-10, 1e-3, 0.07, 0.08, 0.4999, 0.93, 0.9999999]))},
    "Erfinv Expm1 Log1p Asin Atan Tan Sinh Asinh Atanh": {"near zero": case(float32([-1e-20, 1e-8, -1e-4, 0.02, 0.1]))},
    "Acos": {"near one": case(float32([0.9999999, 0.9999, -0.9999999]))},
    "Acosh": {"near one": case(float32([1.0000001, 1.0001]))},
    "Cosh Sinh": {"where exp overflows": case(float32([-88.9, 88.9]))},
}


@each_op(RELATIVE)
def test_small_results_keep_their_digits(model, target):
    assert_same_results(model(), target, rtol=2e-5, atol=0)


@each_op({"Atan Asinh Lgamma Digamma": {"float64": case(float64([-2.5, 0.3, 0.9, 4, 40]), refused_by=NO_FLOAT64)}})
def test_double_precision(model, target):
    assert_same_results(model(), target, rtol=1e-12, atol=1e-13)


@each_op({"Erfc Lgamma Sigmoid Round": {"float16": case(float16([-2.5, 0.3, 0.9, 4]))}})
def test_half_precision(model, target):
    assert_same_results(model(), target, rtol=2e-3)


BINARY = {
    "AddV2 Add ADD Sub SUB Mul MUL Maximum MAXIMUM Minimum MINIMUM SquaredDifference SQUARED_DIFFERENCE": {
        "both broadcast": case(noise(2, 1, 4, open=[0]), noise(3, 1)),
        "integers": case(noise(5, dtype="int32"), const(int32(-3))),
    },
    "AddV2 Mul Maximum": {"bytes wrap": case(uint8([200, 3, 255]), uint8([100, 4, 255]))},
    "Maximum Minimum Mul RealDiv DivNoNan MulNoNan Xdivy Xlogy Xlog1py": {
        "edges": case(*pairs(-INF, -1, 0, 2, INF, NAN))
    },
    "STABLEHLO_ADD STABLEHLO_MULTIPLY STABLEHLO_MAXIMUM STABLEHLO_MINIMUM": {"plain": case(noise(2, 3), noise(2, 3))},
    "ADD SUB MUL DIV": {"activation": case(noise(9), noise(9), fused_activation_function="RELU_N1_TO_1")},
    "Div DIV TruncateDiv FloorDiv FLOOR_DIV FloorMod FLOOR_MOD Mod TruncateMod": {
        "signs differ": case(DIVIDENDS, DIVISORS),
        "positive constant": case(DIVIDENDS, const(3)),
        "fractions": case(float32([5.5, -5.5, 5.5, -5.5, 41, -6, 1]), float32([2, 2, -2, -2, 41, 3, 0.1])),
    },
    "FloorMod Mod": {"large quotient": case(float32([1e9, -123456.7, 3]), float32([0.7, 0.001, INF]))},
    "FloorDiv FloorMod": {"unsigned": case(uint8([255, 7, 0]), uint8([2, 200, 3]))},
    "Pow POW": {
        "edges": case(*pairs(-3, -2, -0.5, 0, 0.5, 1, 2, 3)),
        "constant exponent": case(FINITE, const(3.0)),
        "integers": case(int32([-3, 2, 0, 7]), int32([3, 10, 0, 1])),
    },
    "Atan2": {"edges": case(*pairs(-INF, -2, -0.0, 0, 1e-3, 2, INF, NAN))},
    "Atan2 ATAN2": {"quadrants": case(noise(20), noise(20))},
    "Equal EQUAL NotEqual NOT_EQUAL Less LESS LessEqual LESS_EQUAL Greater GREATER GreaterEqual GREATER_EQUAL": {
        "edges": case(*pairs(-INF, -0.0, 0, 1, NAN)),
        "int64": case(int64([1, -2, 3]), int64([1, 2, -3])),
    },
    "Equal NotEqual": {
        "bool": case(*TRUTHS),
        "open shapes that may clash": case(noise(2, open=[0]), noise(2, open=[0]), incompatible_shape_error=False),
        "shapes that clash": case(noise(2), noise(3), incompatible_shape_error=False),
    },
    "Less": {"unsigned": case(uint8([1, 200]), uint8([200, 1]))},
    "ApproximateEqual": {"near": case(float32([1, 1, NAN]), float32([1.05, 1.2, NAN]), tolerance=0.1)},
    "LogicalAnd LOGICAL_AND LogicalOr LOGICAL_OR": {"all pairs": case(*TRUTHS)},
    "BitwiseAnd BitwiseOr BitwiseXor BITWISE_XOR": {
        "int32": case(INTEGERS[:, None], INTEGERS),
        "uint8": case(uint8([0, 130, 255]), uint8([7, 131, 128])),
    },
    "RightShift RIGHT_SHIFT LeftShift": {
        "amounts out of range": case(INTEGERS[:, None], int32([-1, 0, 3, 31, 40])),
        "int8": case(int8([-128, -3, 127]), int8([1, 7, 9])),
        "uint16": case(uint16([65535, 40000]), uint16([1, 15])),
    },
    "STABLEHLO_AND": {"integers": case(INTEGERS, INTEGERS[::-1]), "bool": case(boolean([1, 1]), boolean([0, 1]))},
    "STABLEHLO_SHIFT_LEFT": {"in range": case(int32([-3, 1, 5]), int32([2, 30, 0]))},
    "SigmoidGrad TanhGrad": {"plain": case(noise(4), noise(4))},
    "AddN ADD_N": {"three": case([noise(2, 3), noise(2, 3), noise(2, 3)])},
    "ClipByValue": {
        "scalars": case(EDGES, const(-1.0), const(2.0)),
        "tensors": case(noise(6), noise(6, high=0), noise(6, low=0)),
    },
    "Select SELECT": {
        "rows": case(boolean([1, 0]), noise(2, 2, 2), noise(2, 2, 2)),
        "hides infinity": case(boolean([[1, 0]]), float32([[1, INF]]), float32([[NAN, 2]])),
    },
    "SelectV2 SELECT_V2": {"columns": case(boolean([1, 0]), noise(2, 2), const(0.5))},
}


@each_op(BINARY)
def test_binary(model, target):
    assert_same_results(model(), target)


CASTS = {
    "Cast": {
        "drops the fraction": case(float32([-2.7, -0.5, 0.5, 2.7]), DstT="int32"),
        "to bytes": case(float32([0.5, 200.7]), DstT="uint8"),
        "wraps": case(int32([-129, 300, 70000]), DstT="int8"),
        "from unsigned": case(uint8([0, 200]), DstT="float32"),
        "to bool": case(float32([0, -0.0, 0.1, NAN]), DstT="bool"),
        "from bool": case(boolean([0, 1]), DstT="float32"),
        "to half": case(float32([0.1, 1e6]), DstT="float16"),
    },
    "CAST": {
        "drops the fraction": case(float32([-2.7, 2.7]), results="int32"),
        "to bool": case(int64([0, -4]), results="bool"),
    },
    "Bitcast": {
        "same width": case(int8([-1, 5]), type="uint8"),
        "narrower": case(int32([-2, 0x01020384]), type="uint8"),
        "wider": case(int16([[-2, 3], [4, -5]]), type="int32"),
        "a constant float": case(const(float32([1.5, -2])), type="int16"),
    },
    "BITCAST": {"narrower": case(uint32([0xFF020384]), results="int16")},
}


@each_op(CASTS)
def test_casts(model, target):
    assert_same_results(model(), target)
