"""TensorFlow 1's ops on quantized tensors. Each gives its integers, and then the two ends of their range."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from typing import Any

from tensorferry import ops as core
from tensorferry.errors import Unsupported
from tensorferry.ir import Value
from tensorferry.ir.types import f32, i8, i32, qint32, quint8
from tensorferry.lowering.table import lowers
from tensorferry.ops.wide import entry, quotient, stacked
from tensorferry_importers.shared._windows import padding_of, spatial_steps
from tensorferry_importers.tensorflow.lowerings._convolution import window_attributes
from tensorferry_importers.tensorflow.lowerings._ranges import Range, range_of, saturated

_BYTES = "quint8 operands"
Steps = tuple[int, ...]


def _ranges(x: Value, y: Value, ends: tuple[Value, ...]) -> tuple[Range, Range]:
    if x.element is not quint8 or y.element is not quint8:
        raise Unsupported(f"it is supported only on quint8, not on {x.element!r} and {y.element!r}")
    return range_of(x, *ends[:2]), range_of(y, *ends[2:])


def _symmetric(reach: Value) -> Range:
    return Range(core.neg(reach), reach, qint32)


def _with_range(x: Value, span: Range) -> list[Value]:
    return [core.cast(x, to=span.element), span.low, span.high]


def _product_range(a: Range, b: Range) -> Range:
    return _symmetric(core.mul(core.mul(quotient(a.width, 255), quotient(b.width, 255)), 2.0**31))


def _with_ones(x: Value) -> Value:
    """x - 128 as int8, with a slice of ones added at the end of the first axis."""
    signed = core.cast(core.sub(core.cast(x, to=i32), 128), to=i8)
    return core.concat(signed, core.full((1, *x.shape[1:]), 1, like=i8), axis=0)


def _centred_product(multiply: Callable[..., Value], x: Value, weights: Value, a: Range, b: Range) -> list[Value]:
    """The product of both sides less their zero points, which may be known only when the model runs.

    With a sample and a filter of ones, the same product also gives the sums that those zeros are multiplied by.
    """
    sums = multiply(_with_ones(x), _with_ones(weights), zero_points=(0, 0))
    for axis, span in (0, a), (sums.rank - 1, b):
        count = sums.shape[axis] - 1
        offsets = core.mul(core.narrow(sums, axis, count, 1), core.sub(span.integer(0), 128))
        sums = core.sub(core.narrow(sums, axis, 0, count), offsets)
    return _with_range(sums, _product_range(a, b))


@lowers("tf.QuantizedConv2D", limits=_BYTES)
def conv_2d(x: Value, filter: Value, *ends: Value, **attrs: Any) -> list[Value]:
    def convolve(x: Value, weights: Value, **zero_points: Any) -> Value:
        return core.conv(x, weights, **window_attributes(attrs), **zero_points)

    weights = core.move_axis(core.with_rank(filter, 4), -1, 0)
    return _centred_product(convolve, core.with_rank(x, 4), weights, *_ranges(x, filter, ends))


@lowers("tf.QuantizedMatMul", ignores=["Tactivation"], limits=_BYTES)
def matmul(a: Value, b: Value, *ends: Value, transpose_a: bool, transpose_b: bool) -> list[Value]:
    rows = core.transpose(a, order=(1, 0) if transpose_a else (0, 1))
    weights = core.transpose(b, order=(0, 1) if transpose_b else (1, 0))
    return _centred_product(core.dense, rows, weights, *_ranges(a, b, ends))


@lowers("tf.QuantizedMul", limits=_BYTES)
def mul(x: Value, y: Value, *ends: Value) -> list[Value]:
    spans = _ranges(x, y, ends)
    factors = (core.sub(core.cast(each, to=i32), span.integer(0)) for each, span in zip((x, y), spans))
    return _with_range(core.mul(*factors), _product_range(*spans))


def _reach(*spans: Range) -> Value:
    return reduce(core.maximum, (core.maximum(core.neg(span.low), span.high) for span in spans))


@lowers("tf.QuantizedAdd", limits=_BYTES)
def add(x: Value, y: Value, *ends: Value) -> list[Value]:
    """Each operand is mapped linearly to the 32-bit range. The line is fixed by where 0 and 1 go."""
    spans = _ranges(x, y, ends)
    total = _symmetric(core.mul(_reach(*spans), 1 << 14))
    starts = total.integer(stacked(*(span.real(core.const([0, 1], f32)) for span in spans)))

    def widened(each: Value, at: int) -> Value:
        first, second = entry(starts, at), entry(starts, at + 1)
        return core.add(core.mul(core.cast(each, to=i32), core.sub(second, first)), first)

    return _with_range(core.add(widened(x, 0), widened(y, 2)), total)


@lowers("tf.QuantizedBiasAdd")
def bias_add(x: Value, bias: Value, *ends: Value) -> list[Value]:
    spans = range_of(x, *ends[:2]), range_of(bias, *ends[2:])
    total = _symmetric(core.mul(_reach(*spans), 1 << 17))
    own, offsets = (core.cast(total.integers(span.reals(each)), to=i32) for each, span in zip((x, bias), spans))
    return _with_range(core.add(own, core.add(offsets, total.integer(0))), total)


def _limited(limit: Callable[[Value, Value], Value], x: Value, span: Range, bound: float) -> Value:
    return limit(core.cast(x, to=i32), core.cast(span.nearest(bound), to=i32))


@lowers("tf.QuantizedRelu", ignores=["out_type"])
def relu(x: Value, low: Value, high: Value) -> list[Value]:
    span = range_of(x, low, high)
    return _with_range(_limited(core.maximum, x, span, 0), span)


@lowers("tf.QuantizedRelu6", ignores=["out_type"])
def relu6(x: Value, low: Value, high: Value) -> list[Value]:
    span = range_of(x, low, high)
    return _with_range(_limited(core.minimum, _limited(core.maximum, x, span, 0), span, 6), span)


def _pool(pool: Callable[..., Value], x: Value, ksize: Steps, strides: Steps, padding: str) -> Value:
    window, steps = spatial_steps(ksize, "window"), spatial_steps(strides, "strides")
    return pool(core.cast(core.with_rank(x, 4), to=f32), window=window, strides=steps, padding=padding_of(padding, 2))


@lowers("tf.QuantizedMaxPool")
def max_pool(x: Value, low: Value, high: Value, *, ksize: Steps, strides: Steps, padding: str) -> list[Value]:
    return _with_range(saturated(_pool(core.max_pool, x, ksize, strides, padding), x.element), range_of(x, low, high))


@lowers("tf.QuantizedAvgPool", limits=_BYTES)
def average_pool(x: Value, low: Value, high: Value, *, ksize: Steps, strides: Steps, padding: str) -> list[Value]:
    """It rounds down. Half of the finest fraction that a mean can have makes up for the error of float32."""
    span = _ranges(x, x, (low, high) * 2)[0]
    means = core.add(_pool(core.average_pool, x, ksize, strides, padding), 0.5 / (ksize[1] * ksize[2]))
    return _with_range(saturated(core.floor(means), x.element), span)


@lowers("tf.QuantizedReshape")
def reshape(x: Value, shape: Value, low: Value, high: Value) -> list[Value]:
    return _with_range(core.reshape(x, shape), range_of(x, low, high))


@lowers("tf.QuantizedConcat")
def concat(axis: Value, *operands: Value) -> list[Value]:
    count = len(operands) // 3
    parts = operands[:count]
    spans = list(map(range_of, parts, operands[count:], operands[2 * count :]))
    low = core.minimum(reduce(core.minimum, (span.low for span in spans)), 0)
    total = Range(low, reduce(core.maximum, (span.high for span in spans)), parts[0].element)
    total = _symmetric(_reach(total)) if total.lowest else total

    def moved(part: Value, span: Range) -> Value:
        same = core.logical_and(core.equal(span.low, total.low), core.equal(span.high, total.high))
        return core.select(same, part, total.integers(span.reals(part)))

    return _with_range(core.concat(*map(moved, parts, spans), axis=core.axis_in(parts[0], axis)), total)
