"""Integer LSTM and SVDF. After its own results, each op gives the new values of its variable tensors."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from tensorferry import ops as core
from tensorferry.errors import Invalid, Unsupported
from tensorferry.ir import Array, TensorType, Value
from tensorferry.ir.types import i8, i16, i32, u8
from tensorferry.ops.fixed_point import rounding_shift
from tensorferry_importers.tflite.lowerings._sequences import Gate, LstmWeights, lstm_weights, over_time, remembered
from tensorferry_importers.tflite.quantized import fixed_math
from tensorferry_importers.tflite.quantized.lookup import all_values, tabulated
from tensorferry_importers.tflite.quantized.multipliers import Multiplier, encoded, multiplier, saturated, scaled
from tensorferry_importers.tflite.quantized.table import kernels
from tensorferry_importers.tflite.quantized.tensors import Encoded, Encoding, output
from tensorferry_importers.tflite.quantized.walk import report_fault

_GATE_SCALE = 2.0**-12  # Q3, in which a gate meets its activation


def _ratio(a: float, b: float, divisor: float) -> Multiplier:
    """The LSTMs work out their multipliers in float32."""
    return multiplier(np.float32(a) * np.float32(b) / np.float32(divisor))


def _in_16_bits(x: Value) -> Value:
    return core.clamp(x, low=i16.bounds[0], high=i16.bounds[1])


@cache
def _curve(is_tanh: bool, integer_bits: int) -> Array:
    function = fixed_math.tanh_16 if is_tanh else fixed_math.logistic_16
    return tabulated(lambda x: function(x, integer_bits), all_values(i16).astype(np.int32)).astype(np.int16)


def _activated(x: Value, *, is_tanh: bool, integer_bits: int = 3) -> Value:
    """Q0 of the logistic function or of tanh. Both ends are int16, held in int32."""
    return core.cast(core.gather(core.const(_curve(is_tanh, integer_bits)), core.add(x, 32768), axis=0), to=i32)


def _variance(x: Value, mean: Value, count: int) -> Value:
    """(sum of squares * (2**20 // count) - mean**2) / 2**20, rounded down. That has 50 bits, so it goes in parts."""
    squares, share = core.square(x), (1 << 20) // count
    top, middle, bottom = (
        core.mul(fixed_math.row_sums(part), share)
        for part in (
            core.shift_right(squares, 20),
            core.bitwise_and(core.shift_right(squares, 10), 1023),
            core.bitwise_and(squares, 1023),
        )
    )
    whole, rest = core.shift_right(mean, 10), core.bitwise_and(mean, 1023)
    carry = core.shift_right(core.sub(bottom, core.square(rest)), 10)
    carry = core.shift_right(core.add(core.sub(middle, core.mul(core.mul(whole, rest), 2)), carry), 10)
    return core.add(core.sub(top, core.square(whole)), carry)


def _normalized(x: Value, weights: Encoded, bias: Encoded) -> Value:
    """Layer normalization with 10 bits of fraction."""
    count = int(x.shape[1])
    total = fixed_math.row_sums(x)
    whole = core.div(total, count)
    mean = core.add(core.mul(whole, 1024), core.div(core.mul(core.sub(total, core.mul(whole, count)), 1024), count))
    variance, guard = _variance(x, mean, count), max(int(10000 * np.float32(weights.scale)), 1)
    digits, exponent = fixed_math.inverse_sqrt(core.select(core.less(variance, 1), core.scalar(guard, i32), variance))
    standard = fixed_math.multiplied(core.sub(core.mul(x, 1024), mean), digits, exponent)
    weighed = core.add(core.mul(standard, core.cast(weights.value, to=i32)), bias.value)
    return _in_16_bits(scaled(fixed_math.halved(weighed, 10), multiplier(weights.scale / _GATE_SCALE)))


def _product(x: Encoded, weights: Encoded, bias: Encoded | None) -> Value:
    return core.dense(x.value, weights.value, bias.value if bias else None, zero_points=(x.zero_point, 0))


def _gate(
    gate: Gate, sum_type: TensorType, x: Encoded, previous: Encoded, cell: Encoded, is_tanh: bool = False
) -> Value:
    """Each term is added with saturation."""
    scale = Encoding(sum_type).scale if gate.norm else _GATE_SCALE
    total = scaled(_product(x, gate.input, None if gate.norm else gate.bias), _ratio(gate.input.scale, x.scale, scale))
    term = scaled(_product(previous, gate.recurrent, None), _ratio(gate.recurrent.scale, previous.scale, scale))
    total = _in_16_bits(core.add(_in_16_bits(total), term))
    if gate.peephole:
        seen = core.mul(core.cast(cell.value, to=i32), core.cast(gate.peephole.value, to=i32))
        total = _in_16_bits(core.add(total, scaled(seen, _ratio(gate.peephole.scale, cell.scale, scale))))
    return _activated(_normalized(total, gate.norm, gate.bias) if gate.norm else total, is_tanh=is_tanh)


def _clipped(x: Value, limit: float, steps: Encoding) -> Value:
    bound = int(min(float(np.float32(limit) / np.float32(steps.scale)), steps.element.bounds[1]))
    return core.clamp(x, low=-bound, high=bound) if bound > 0 else x


def _lstm_step(
    weights: LstmWeights,
    inner: Sequence[TensorType],
    x: Encoded,
    previous: Encoded,
    cell: Encoded,
    clips: Sequence[float],
) -> list[Value]:
    exponent = cell.binary_exponent
    if exponent is None or not -30 < exponent <= -9:
        raise Invalid("the scale of its cell state must be a power of two, of at most 2**-9")
    kept = _gate(weights.forget, inner[1], x, previous, cell)
    taken = _gate(weights.input, inner[0], x, previous, cell) if weights.input.input else core.sub(32767, kept)
    news = core.mul(taken, _gate(weights.cell, inner[2], x, previous, cell, is_tanh=True))
    old = core.mul(kept, core.cast(cell.value, to=i32))
    news = fixed_math.halved(news, 30 + exponent)
    if exponent < -15:  # it wraps around in 16 bits
        news = core.shift_right(core.shift_left(news, 16), 16)
    total = _in_16_bits(core.add(fixed_math.halved(old, 15), news))
    total = _clipped(total, clips[0], cell)
    cell = Encoded(core.cast(total, to=i16), cell.type)
    if exponent >= -15:
        squashed = _activated(total, is_tanh=True, integer_bits=15 + exponent)
    elif weights.input.input:
        report_fault(
            "for a cell state with a scale below 2**-15, because it takes the input gate for that state's tanh"
        )
        squashed = taken
    else:
        raise Unsupported("its cell state has a scale below 2**-15, and LiteRT then reads a stale buffer")
    shown, hidden = core.mul(_gate(weights.output, inner[3], x, previous, cell), squashed), Encoding(inner[4])
    by = _ratio(2.0**-15, 2.0**-15, hidden.scale)
    if not weights.projection:
        return [scaled(shown, by, i8, hidden.zero_point), cell.value]
    # With a projection, LiteRT takes the negative of this zero point. The bias makes up for it.
    steps = saturated(core.sub(scaled(shown, by), hidden.zero_point), i8)
    offsets = core.mul(core.reduce_sum(core.cast(weights.projection.value, to=i32), axes=(1,)), hidden.zero_point)
    bias = core.add(offsets, weights.projection_bias.value) if weights.projection_bias else offsets
    sums = core.dense(steps, weights.projection.value, bias, zero_points=(0, 0))
    projected = scaled(sums, _ratio(weights.projection.scale, hidden.scale, previous.scale), i8, previous.zero_point)
    return [_clipped(projected, clips[1], output()), cell.value]


def _basic_lstm(x: Encoded, previous: Encoded, weights: Encoded, bias: Encoded, cell: Encoded) -> list[Value]:
    """TOCO's cell: one matrix for all gates, inputs and outputs in Q0, and a state in Q4."""
    x.expect(u8)
    if cell.binary_exponent != -11:
        raise Invalid("the scale of its cell state must be 2**-11")
    last = x.value.rank - 1
    joined = core.concat(x.value, previous.value, axis=last)
    sums = core.dense(joined, weights.value, bias.value, zero_points=(0, weights.zero_point))
    digits, shift = multiplier(bias.scale / _GATE_SCALE).only()
    sums = fixed_math.times(core.shift_left(sums, max(31 - shift, 0)), digits)
    sums = _in_16_bits(rounding_shift(sums, core.scalar(max(shift - 31, 0), i32)))  # unlike elsewhere, ties go up
    gates = core.split(sums, axis=last, sizes=(int(cell.value.shape[-1]),) * 4)
    taken, news, kept, shown = (_activated(gate, is_tanh=at == 1) for at, gate in enumerate(gates))
    old = fixed_math.times(kept, core.cast(cell.value, to=i32), 16)
    total = _in_16_bits(core.add(fixed_math.halved(fixed_math.times(taken, news, 16), 4), old))
    squashed = _activated(fixed_math.doubled(total, 1, 16), is_tanh=True)
    state = [saturated(fixed_math.halved(fixed_math.times(shown, squashed, 16), 8), i8), core.cast(total, to=i16)]
    return [*state, joined, core.cast(sums, to=i16), *state]


@kernels(
    "tfl.LSTM",
    "tfl.UNIDIRECTIONAL_SEQUENCE_LSTM",
    ignores=["diagonal_recurrent_tensors"],
    limits="an integer one has 8-bit inputs and weights, and int16 gates",
)
def lstm(
    x: Encoded,
    *operands: Any,
    cell_clip: float,
    proj_clip: float,
    time_major: bool = True,
    kernel_type: str = "FULL",
    intermediates: Sequence[TensorType] = (),
) -> list[Value]:
    """Its activation is tanh, whatever the file says."""
    if kernel_type == "BASIC":
        return _basic_lstm(x, *operands)
    if x.element is not i8 or len(intermediates) != 5:
        raise Unsupported("of the integer LSTMs, only those with 8-bit inputs and int16 gates are supported")
    weights, (previous, cell) = lstm_weights(operands[:17], operands[19:]), operands[17:19]

    def step(inputs: Sequence[Value], state: Sequence[Value]) -> list[Value]:
        tensors = (Encoded(now, like.type) for now, like in zip((*inputs, *state), (x, previous, cell)))
        return _lstm_step(weights, intermediates, next(tensors), next(tensors), next(tensors), (cell_clip, proj_clip))

    return over_time(step, [x.value], [previous.value, cell.value], time_major=time_major)


@kernels("tfl.SVDF")
def svdf(
    x: Encoded, features: Encoded, times: Encoded, bias: Encoded | None, state: Encoded, *, rank: int
) -> list[Value]:
    """The integer kernel applies no activation."""
    x.expect(i8)
    state.expect(i16)
    result, (filters, length) = output(), times.value.shape
    newest = scaled(_product(x, features, None), multiplier(x.scale * features.scale / state.scale), i16)
    memory = remembered(state.value, newest, length)
    weighed = core.mul(core.cast(memory, to=i32), core.cast(times.value, to=i32))
    terms = core.reshape(weighed, (x.value.shape[0], filters // rank, rank * length))
    if bias:
        terms = core.concat(terms, core.broadcast_to(core.reshape(bias.value, (-1, 1)), (*terms.shape[:2], 1)), axis=2)
    sums = core.squeeze(fixed_math.wrapping(fixed_math.row_sums, terms), axes=(2,))
    steps = encoded(sums, state.scale * times.scale / result.scale, result)
    return [steps, core.reshape(memory, state.value.shape)]
