"""Functions of single entries that only TensorFlow has."""

from __future__ import annotations

import math
from typing import Any

from tensorferry import ops as core
from tensorferry.ir import Op, Value
from tensorferry.ir.types import f32, i32
from tensorferry.lowering.state import tensor
from tensorferry.lowering.table import lowers
from tensorferry.lowering.walk import lowering
from tensorferry.ops import special, trigonometry
from tensorferry.ops.bits import population_count
from tensorferry.ops.ordering import has_sign
from tensorferry.rewrite.translator import source_op

_SINGLE_PRECISION = "float64 is only as accurate as float32"

lowers("tf.Tan")(trigonometry.tan)
lowers("tf.Asin")(trigonometry.asin)
lowers("tf.Acos")(trigonometry.acos)
lowers("tf.Atan")(trigonometry.atan)
lowers("tf.Sinh")(trigonometry.sinh)
lowers("tf.Cosh")(trigonometry.cosh)
lowers("tf.Asinh")(trigonometry.asinh)
lowers("tf.Acosh")(trigonometry.acosh)
lowers("tf.Atanh")(trigonometry.atanh)
lowers("tf.Erfc", limits=_SINGLE_PRECISION)(special.erfc)
lowers("tf.Erfinv", limits=_SINGLE_PRECISION)(special.erfinv)
lowers("tf.Ndtri", limits=_SINGLE_PRECISION)(special.ndtri)
lowers("tf.Lgamma")(special.lgamma)
lowers("tf.Digamma")(special.digamma)
lowers("tf.IsNan")(special.is_nan)
lowers("tf.IsInf")(special.is_inf)
lowers("tf.PopulationCount")(population_count)


@lowers("tf.IsFinite")
def is_finite(x: Value) -> Value:
    return core.less(core.abs_(x), math.inf)


@lowers("tf.TruncateDiv")
def truncate_div(x: Value, y: Value) -> Value:
    return core.truncate(core.div(x, y)) if x.element.is_float else core.div(x, y)


def _zero_with(factor: Value, result: Value) -> Value:
    """Zero where `factor` is, also if the result would be NaN or infinite there."""
    return core.select(core.equal(factor, 0), core.scalar(0, like=result), result)


@lowers("tf.DivNoNan")
def div_no_nan(x: Value, y: Value) -> Value:
    return _zero_with(y, core.div(x, y))


@lowers("tf.MulNoNan")
def mul_no_nan(x: Value, y: Value) -> Value:
    return _zero_with(y, core.mul(x, y))


@lowers("tf.Xdivy")
def xdivy(x: Value, y: Value) -> Value:
    return _zero_with(x, core.div(x, y))


@lowers("tf.Xlogy")
def xlogy(x: Value, y: Value) -> Value:
    return _zero_with(x, core.mul(x, core.log(y)))


@lowers("tf.Xlog1py")
def xlog1py(x: Value, y: Value) -> Value:
    return _zero_with(x, core.mul(x, core.log1p(y)))


@lowers("tf.ClipByValue")
def clip_by_value(x: Value, low: Value, high: Value) -> Value:
    return core.maximum(core.minimum(x, high), low)


@lowers("tf.ApproximateEqual")
def approximate_equal(x: Value, y: Value, *, tolerance: float) -> Value:
    return core.less(core.abs_(core.sub(x, y)), tolerance)


def _reads_float_bits(op: Op) -> bool:
    bitcast = op.operands[0].defined_by("tf.Bitcast", "tfl.BITCAST") if op.operands else None
    return bitcast is not None and (bitcast.operands[0].element, bitcast.result.element) == (f32, i32)


@lowers("tf.BitwiseAnd", where=[_reads_float_bits], limits="of a float's bits only the sign, which is 0 for NaN")
def sign_bit(bits: Value, mask: Value) -> Any:
    """Keras tells -0 from 0 in this way, in each argmax and argmin."""
    if bits.constant is not None or mask.constant is None or (mask.constant != i32.bounds[0]).any():
        return NotImplemented
    bitcast = source_op().operands[0].op
    assert bitcast is not None
    x = tensor(lowering().values[bitcast.operands[0]])
    return core.select(has_sign(x), mask, core.scalar(0, i32))
