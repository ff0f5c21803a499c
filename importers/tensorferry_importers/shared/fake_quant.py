"""Ops that round floats to the steps of a quantized type, and leave them floats."""

from __future__ import annotations

import numpy as np

from tensorferry import ops as core
from tensorferry.errors import Invalid
from tensorferry.ir import Value
from tensorferry.lowering.table import lowers
from tensorferry.ops.fake_quant import Rounding, fake_quant, rounded_to_steps


def on_axis(end: Value, axis: int, x: Value) -> Value:
    """One end of a range, shaped to broadcast along an axis of `x`. With -1 it is for the whole tensor."""
    return core.reshape(end, () if axis == -1 else (-1,) + (1,) * (x.rank - 1 - core.axis_of(axis, x.rank)))


def _nudged(low: Value, high: Value, num_bits: int, narrow_range: bool) -> tuple[Value, Value, Value]:
    """The two ends, moved so that zero is one of the steps, and the size of a step."""
    if not 2 <= num_bits <= 16:
        raise Invalid(f"it has {num_bits} bits")
    first, last = int(narrow_range), (1 << num_bits) - 1
    step = core.div(core.sub(high, low), last - first)
    zero = core.round_half_away(core.clamp(core.sub(first, core.div(low, step)), low=first, high=last))
    return core.mul(core.sub(first, zero), step), core.mul(core.sub(last, zero), step), step


@lowers("tf.FakeQuantWithMinMaxVars", "tf.FakeQuantWithMinMaxVarsPerChannel")
def fake_quant_with_variables(x: Value, low: Value, high: Value, *, num_bits: int, narrow_range: bool) -> Value:
    """A range from zero to zero gives zeros."""
    is_empty = core.logical_and(core.equal(low, 0), core.equal(high, 0))
    high = core.select(is_empty, core.scalar(1, like=x), high)
    first, last, step = _nudged(low, high, num_bits, narrow_range)
    scale = core.div((1 << num_bits) - 1 - narrow_range, core.sub(high, low))
    step = core.select(is_empty, core.scalar(0, like=x), step)
    return fake_quant(x, first, last, step, scale, rounding="from_low")


@lowers("tf.FakeQuantWithMinMaxArgs")
def fake_quant_with_arguments(x: Value, *, min: float, max: float, num_bits: int, narrow_range: bool) -> Value:
    low, high = core.scalar(min, like=x), core.scalar(max, like=x)
    return fake_quant_with_variables(x, low, high, num_bits=num_bits, narrow_range=narrow_range)


@lowers("tfl.FAKE_QUANT")
def lite_fake_quant(x: Value, *, min: float, max: float, num_bits: int) -> Value:
    first, last, step = _nudged(core.scalar(min, like=x), core.scalar(max, like=x), num_bits, False)
    return fake_quant(x, first, last, step, core.reciprocal(step), rounding="from_low")


def scale_for_both_ends(low: Value, high: Value, least: float, greatest: float) -> tuple[Value, Value]:
    """The greatest scale that keeps both ends within the integers, with zero at zero, and whether `low` decides it."""
    unbounded = core.scalar(np.finfo(low.element.dtype).max, like=low)
    below, above = (
        core.select(core.greater(core.mul(end, bound), 0), core.div(bound, end), unbounded)
        for end, bound in ((low, least), (high, greatest))
    )
    return core.minimum(below, above), core.less(below, above)


@lowers("tf.QuantizeAndDequantizeV2", "tf.QuantizeAndDequantizeV4")
def quantize_and_dequantize(
    x: Value,
    low: Value,
    high: Value,
    *,
    signed_input: bool,
    num_bits: int,
    range_given: bool,
    narrow_range: bool = False,
    axis: int = -1,
    round_mode: str = "HALF_TO_EVEN",
) -> Value:
    if not 0 < num_bits < 62 + (not signed_input):
        raise Invalid(f"it has {num_bits} bits")
    if not range_given:
        others = tuple(at for at in range(x.rank) if at != axis)
        low, high = core.reduce_min(x, axes=others), core.reduce_max(x, axes=others)
    low, high = on_axis(low, axis, x), on_axis(high, axis, x)
    least, greatest = (narrow_range - (1 << num_bits - 1)) * signed_input, (1 << num_bits - signed_input) - 1
    scale, by_low = scale_for_both_ends(low, high, least, greatest)
    step = core.select(by_low, core.div(low, least or 1), core.div(high, greatest))
    rounding: Rounding = "half_up" if round_mode == "HALF_UP" else "half_even"
    if not range_given:
        return rounded_to_steps(x, step, scale, rounding)
    low, high = core.select(by_low, low, core.mul(step, least)), core.select(by_low, core.mul(step, greatest), high)
    return fake_quant(x, low, high, step, scale, rounding=rounding)


@lowers("tf.QuantizeAndDequantize")
def quantize_and_dequantize_v1(
    x: Value, *, signed_input: bool, num_bits: int, range_given: bool, input_min: float, input_max: float
) -> Value:
    low, high = core.scalar(input_min, like=x), core.scalar(input_max, like=x)
    return quantize_and_dequantize(x, low, high, signed_input=signed_input, num_bits=num_bits, range_given=range_given)


@lowers("tf.QuantizeAndDequantizeV3", limits="a constant number of bits")
def quantize_and_dequantize_v3(
    x: Value,
    low: Value,
    high: Value,
    bits: Value,
    *,
    signed_input: bool,
    range_given: bool,
    narrow_range: bool,
    axis: int,
) -> Value:
    return quantize_and_dequantize(
        x, low, high, signed_input=signed_input, num_bits=core.integer(bits, "its number of bits"),
        range_given=range_given, narrow_range=narrow_range, axis=axis,
    )  # fmt: skip
