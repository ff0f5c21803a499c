"""The element types that both ONNX and ONNX Runtime 1.18's CPU kernels take. An op that is not listed takes all."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

from tensorferry.errors import Unsupported
from tensorferry.ir import Element
from tensorferry.ir.types import boolean, f16, f32, f64, i8, i16, i32, i64, string, u8, u16, u32, u64


class Kernel(NamedTuple):
    elements: tuple[Element, ...]  # narrow ones first
    operands: tuple[int, ...] | None = (0,)  # the positions of the operands that have this type; None for all


_SINGLE = (f16, f32)  # the runtime itself computes float16 in float32 where it has to
_FLOATS = (*_SINGLE, f64)
_WIDE = (i32, i64, *_FLOATS)
_ORDERED = (u8, i8, i32, u32, i64, u64, *_FLOATS)
_NUMBERS = (u8, i8, i16, u16, i32, u32, i64, u64, *_FLOATS)

_ROWS = {
    "Abs Mod": Kernel(_NUMBERS, None),
    "Add Sub Mul Div Greater GreaterOrEqual MatMul": Kernel(_WIDE, None),
    "Equal": Kernel((boolean, *_WIDE, string), None),
    "BitShift": Kernel((u32, u64), None),
    "Sign": Kernel((u8, i8, i16, u16, i32, u32, i64, u64, f32, f64)),  # in float16 it loses NaN
    "Ceil Floor Round Exp Log Sqrt Reciprocal Sin Tanh Sigmoid Relu Softmax LogSoftmax IsNaN": Kernel(_FLOATS),
    "Erf Elu Selu Softplus LeakyRelu PRelu HardSigmoid HardSwish Gelu LRN": Kernel(_SINGLE, None),
    "Cos Tan Asin Acos Atan Sinh Cosh Asinh Acosh Atanh": Kernel(_SINGLE),
    "Conv ConvTranspose AveragePool GlobalAveragePool LayerNormalization": Kernel(_SINGLE, None),
    "Gemm Pow Sum": Kernel(_FLOATS, None),
    "Max Min": Kernel((i32, u32, i64, u64, *_FLOATS), None),
    "Clip": Kernel(_ORDERED, None),
    "Where": Kernel((u8, *_WIDE, string), (1, 2)),
    "Pad": Kernel((boolean, *_ORDERED), (0, 2)),
    "Expand Tile": Kernel((boolean, *_NUMBERS, string)),
    "Neg CumSum TopK": Kernel(_WIDE),
    "ReduceSum": Kernel((i64, *_FLOATS)),  # int32 would saturate
    "ReduceProd": Kernel((i64, *_SINGLE)),
    "ReduceMean DepthToSpace SpaceToDepth": Kernel(_FLOATS),
    "ReduceMax ReduceMin": Kernel((u8, i8, *_WIDE)),
    "ArgMax": Kernel((u8, i8, i32, *_FLOATS)),
    "ArgMin": Kernel((i32, *_FLOATS)),
    "MaxPool": Kernel((u8, i8, *_FLOATS)),
    "Resize": Kernel((u8, i8, i32, *_SINGLE)),
    "ScatterElements": Kernel((boolean, u8, i8, i16, u16, i32, u32, i64, u64, f32, f64, string), (0, 2)),
    "NonZero": Kernel((boolean, u8, i32, i64, f32)),
    "Unique": Kernel((i8, i64, f32, f64, string)),
}
KERNELS = {kind: kernel for kinds, kernel in _ROWS.items() for kind in kinds.split()}

# These ops give the same bits on signed and unsigned integers.
_SIGNLESS = {"Add", "Sub", "Mul", "Neg", "Equal", "MatMul", "Where", "CumSum", "Unique"}
# The results of these ops can leave the range of their operands' type.
OVERFLOWING = {"Add", "Sub", "Mul", "Div", "Neg", "BitShift", "MatMul", "CumSum", "ReduceSum", "ReduceProd"}


def holds(wide: Element, element: Element) -> bool:
    """Whether every value of `element` is one of `wide`."""
    if wide is element or element is string or wide is string:
        return wide is element
    if wide.is_float:
        return wide.bits > element.bits
    return not element.is_float and wide.bounds[0] <= element.bounds[0] and element.bounds[1] <= wide.bounds[1]


@cache
def computed_in(kind: str, element: Element) -> Element:
    """The type to cast to for this op. Only float64 may lose digits on the way."""
    elements = KERNELS[kind].elements
    if element in elements:
        return element
    for wide in elements:
        if holds(wide, element) and wide is not f16 and element.kind != "complex":
            return wide
    if element is u64 and kind in _SIGNLESS:
        return i64
    if element is f64:
        return f32
    raise Unsupported(f"ONNX Runtime cannot compute it on {element!r}")
