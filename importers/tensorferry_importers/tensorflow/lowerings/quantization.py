"""The ops into and out of TensorFlow's quantized types, and those that narrow a 32-bit range."""

from __future__ import annotations

from tensorferry import ops as core
from tensorferry.errors import Invalid, Unsupported
from tensorferry.ir import Element, Value
from tensorferry.ir.types import f32, i32, qint32, quint8
from tensorferry.lowering.table import lowers
from tensorferry.ops.wide import entry, quotient, stacked, wide
from tensorferry_importers.shared.fake_quant import on_axis, scale_for_both_ends
from tensorferry_importers.tensorflow.lowerings._ranges import Range, range_of, saturated


def _checked_mode(mode: str, axis: int) -> None:
    if mode not in ("MIN_COMBINED", "MIN_FIRST", "SCALED") or (mode == "MIN_FIRST" and axis != -1):
        raise Invalid(f"its mode is {mode}, with axis={axis}")


@lowers("tf.QuantizeV2")
def quantize(
    x: Value,
    low: Value,
    high: Value,
    *,
    T: Element,
    mode: str,
    round_mode: str,
    narrow_range: bool,
    axis: int,
    ensure_minimum_range: float,
) -> list[Value]:
    """The range is first widened to hold zero, and to be not too narrow."""
    _checked_mode(mode, axis)
    low, high = on_axis(low, axis, x), on_axis(high, axis, x)
    narrowest = core.mul(core.maximum(core.maximum(core.abs_(low), core.abs_(high)), 1), ensure_minimum_range)
    low = core.minimum(low, 0)
    high = core.maximum(core.maximum(high, core.add(low, narrowest)), 0)
    span, (least, greatest) = Range(low, high, T), T.bounds
    if mode == "MIN_FIRST":
        result = span.integers(x)
    elif mode == "MIN_COMBINED":
        steps = core.mul(core.sub(core.minimum(core.maximum(x, low), high), low), quotient(span.steps, span.width))
        result = saturated(
            core.round_half_away(core.add(steps, least)) if least else core.floor(core.add(steps, 0.5)), T
        )
    else:
        scale = scale_for_both_ends(low, high, least + narrow_range, greatest)[0]
        low, high = quotient(least + narrow_range, scale), quotient(core.scalar(greatest, f32), scale)
        rounded = core.round_half_even if round_mode == "HALF_TO_EVEN" else core.round_half_away
        result = saturated(rounded(core.mul(core.minimum(core.maximum(x, low), high), scale)), T)
    return [result, *(core.reshape(end, () if axis == -1 else (-1,)) for end in (low, high))]


@lowers("tf.Dequantize")
def dequantize(x: Value, low: Value, high: Value, *, mode: str, narrow_range: bool, axis: int, dtype: Element) -> Value:
    _checked_mode(mode, axis)
    low, high = on_axis(low, axis, x), on_axis(high, axis, x)
    span, (least, greatest), floats = Range(low, high, x.element), x.element.bounds, core.cast(x, to=f32)
    if mode == "MIN_FIRST":
        result = span.reals(x)
    elif mode == "MIN_COMBINED":
        result = core.add(core.mul(core.sub(floats, least), quotient(span.width, span.steps)), low)
    else:
        step = quotient(high, greatest)
        result = core.mul(floats, core.maximum(quotient(low, least + narrow_range), step) if least else step)
    return core.cast(result, to=dtype)


def _used_range(x: Value, span: Range) -> Range:
    integers, axes = core.cast(x, to=i32), tuple(range(x.rank))
    ends = span.real(stacked(core.reduce_min(integers, axes=axes), core.reduce_max(integers, axes=axes)))
    return Range(core.minimum(entry(ends, 0), 0), entry(ends, 1), quint8)


def _requantized(x: Value, old: Range, new: Range) -> list[Value]:
    """The kernel multiplies in int64, by a ratio with 48 bits of fraction, and adds offsets with 16."""
    if old.element is not qint32 or new.element is not quint8:
        raise Unsupported("it is supported only from qint32 to quint8")
    both = (wide(stacked(old.width, core.neg(new.low))) * (255 << 16) / new.width).truncated(core.const([0, 0.5], f32))
    ratio, offset = both.entry(0), both.entry(1)
    if not old.is_of_sums:
        middle = core.mul(core.mul(core.add(old.low, old.high), 0.5), quotient(255, new.width))
        offset += core.truncate(core.mul(middle, 1 << 16))
    steps = wide(x) * (ratio * 2.0**-48) + (offset + (1 << 15)) * 2.0**-16
    return [saturated(steps.floor().high, quint8), new.low, new.high]


@lowers("tf.RequantizationRange")
def requantization_range(x: Value, low: Value, high: Value) -> list[Value]:
    used = _used_range(x, range_of(x, low, high))
    return [used.low, used.high]


@lowers("tf.Requantize", limits="from qint32 to quint8")
def requantize(x: Value, low: Value, high: Value, new_low: Value, new_high: Value, *, out_type: Element) -> list[Value]:
    return _requantized(x, range_of(x, low, high), range_of(x, new_low, new_high)._replace(element=out_type))


@lowers("tf.QuantizeDownAndShrinkRange", limits="from qint32 to quint8")
def quantize_down(x: Value, low: Value, high: Value, *, out_type: Element) -> list[Value]:
    span = range_of(x, low, high)
    return _requantized(x, span, _used_range(x, span)._replace(element=out_type))
