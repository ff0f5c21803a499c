"""Integer LSTM and SVDF. After its own results, each op gives the new values of its variable tensors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tensorferry import ops as core
from tensorferry.errors import Invalid, Unsupported
from tensorferry.ir import Array, TensorType, Value
from tensorferry.ir.types import i8, i16, i32, u8
from tensorferry.ops.fixed_point import rounding_shift
from tensorferry.rewrite.translator import chosen_npu
from tensorferry_importers.tflite.lowerings._sequences import Gate, LstmWeights, lstm_weights, over_time, remembered
from tensorferry_importers.tflite.quantized import fixed_math, fused
from tensorferry_importers.tflite.quantized.curves import activated
from tensorferry_importers.tflite.quantized.multipliers import (
    Multiplier,
    encoded,
    multiplier,
    reach_of_sums,
    saturated,
    scaled,
)
from tensorferry_importers.tflite.quantized.table import kernels
from tensorferry_importers.tflite.quantized.tensors import Encoded, Encoding, output
from tensorferry_importers.tflite.quantized.walk import report_fault

_GATE_SCALE = 2.0**-12  # Q3, in which a gate meets its activation


def _ratio(a: float | Array, b: float, divisor: float) -> Multiplier:
    """The LSTMs work out their multipliers in float32."""
    return multiplier(np.asarray(a, np.float32) * np.float32(b) / np.float32(divisor))


def _in_16_bits(x: Value) -> Value:
    return core.clamp(x, low=i16.bounds[0], high=i16.bounds[1])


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
    return scaled(fixed_math.halved(weighed, 10), multiplier(weights.scale / _GATE_SCALE), i16)


class _Group(NamedTuple):
    """Gates that share one matrix product. The logistic gates form one group, unless they have peepholes or norms."""

    places: tuple[int, ...]  # among the gates input, forget, cell and output
    gates: list[Gate]
    scale: float  # of their sums


def _groups(weights: LstmWeights, inner: Sequence[TensorType]) -> list[_Group]:
    logistic = (0, 1, 3) if weights.input.input else (1, 3)
    is_plain = not any(gate.peephole or gate.norm or not gate.bias for gate in (weights[at] for at in logistic))
    return [
        _Group(own, [weights[at] for at in own], Encoding(inner[own[0]]).scale if weights[own[0]].norm else _GATE_SCALE)
        for own in ([logistic, (2,)] if is_plain else [(at,) for at in (*logistic, 2)])
    ]


def _layer(x: Encoding, weights: Sequence[Encoded], biases: Sequence[Encoded], scale: float) -> Callable[..., Value]:
    """The function that multiplies values encoded as `x` by the weights of several gates, and rescales to a type."""
    matrix = core.concat(*(each.value for each in weights), axis=0)
    bias = core.concat(*(each.value for each in biases), axis=0) if biases else None
    scales = np.repeat([each.scale for each in weights], int(weights[0].value.shape[0]) if len(weights) > 1 else 1)
    by, reach = _ratio(scales, x.scale, scale), reach_of_sums(matrix, bias)
    return lambda value, to: scaled(core.dense(value, matrix, bias, zero_points=(x.zero_point, 0)), by, to, reach=reach)


def _input_sums(group: _Group, x: Encoded) -> Value:
    """The input's share of the gates' sums. It is taken for all time steps at once, to read its weights only once."""
    biases = [gate.bias for gate in group.gates if gate.bias and not gate.norm]
    return fused.widened(_layer(x, [gate.input for gate in group.gates], biases, group.scale)(x.value, i16))


def _opened(group: _Group, sums: Value, cell: Encoded) -> dict[int, Value]:
    """Each gate of the group, as int16. Each term is added with saturation."""
    total, gate, count = saturated(sums, i16), group.gates[0], len(group.gates)
    if gate.peephole:
        by = _ratio(gate.peephole.scale, cell.scale, group.scale)
        peeped = scaled(fused.product(cell.value, core.cast(gate.peephole.value, to=i16)), by)
        total = saturated(core.add(fused.widened(total), peeped), i16)
    if gate.norm:
        total = _normalized(fused.widened(total), gate.norm, gate.bias)
    opened, units = activated(total, is_tanh=group.places == (2,)), int(total.shape[1]) // count
    return {place: core.narrow(opened, 1, at * units, units) for at, place in enumerate(group.places)}


def _clipped(x: Value, limit: float, steps: Encoding) -> Value:
    bound = int(min(float(np.float32(limit) / np.float32(steps.scale)), steps.element.bounds[1]))
    return core.clamp(x, low=-bound, high=bound) if bound > 0 else x


def _lstm_step(
    weights: LstmWeights,
    inner: Sequence[TensorType],
    sums: Sequence[tuple[_Group, Value]],
    previous: Encoded,
    cell: Encoded,
    clips: Sequence[float],
) -> list[Value]:
    exponent = cell.binary_exponent
    if exponent is None or not -30 < exponent <= -9:
        raise Invalid("the scale of its cell state must be a power of two, of at most 2**-9")

    opened: dict[int, Value] = {}

    def gate(at: int, cell: Encoded) -> Value:
        if at not in opened:
            opened.update(next(_opened(group, own, cell) for group, own in sums if at in group.places))
        return opened[at]

    kept = gate(1, cell)
    taken = gate(0, cell) if weights.input.input else fused.narrowed(fused.weighed(kept, -1, 32767, 1))
    news = fused.product(taken, gate(2, cell))
    if exponent < -15:  # it wraps around in 16 bits
        news = core.cast(fixed_math.halved(news, 30 + exponent), to=i16)
    else:
        news = fused.narrowed(news, shift=30 + exponent, ties_away=True)
    old = fused.narrowed(fused.product(kept, cell.value), shift=15, ties_away=True)
    cell = Encoded(_clipped(fused.narrowed(fused.weighed(old, 1, news, 1)), clips[0], cell), cell.type)
    if exponent >= -15:
        squashed = activated(cell.value, is_tanh=True, integer_bits=15 + exponent)
    elif weights.input.input:
        report_fault(
            "for a cell state with a scale below 2**-15, because it takes the input gate for that state's tanh"
        )
        squashed = taken
    else:
        raise Unsupported("its cell state has a scale below 2**-15, and LiteRT then reads a stale buffer")
    shown, hidden = fused.product(gate(3, cell), squashed), Encoding(inner[4])
    by = _ratio(2.0**-15, 2.0**-15, hidden.scale)
    if not weights.projection:
        return [scaled(shown, by, i8, hidden.zero_point), cell.value]
    # With a projection, LiteRT takes the negative of this zero point. The bias makes up for it.
    steps = saturated(core.sub(scaled(shown, by), hidden.zero_point), i8)
    offsets = core.mul(core.reduce_sum(core.cast(weights.projection.value, to=i32), axes=(1,)), hidden.zero_point)
    bias = core.add(offsets, weights.projection_bias.value) if weights.projection_bias else offsets
    outputs = core.dense(steps, weights.projection.value, bias, zero_points=(0, 0))
    projected = scaled(outputs, _ratio(weights.projection.scale, hidden.scale, previous.scale), i8, previous.zero_point)
    return [_clipped(projected, clips[1], output()), cell.value]


def _activated(x: Value, *, is_tanh: bool) -> Value:
    """Both ends are int16, held in int32."""
    return fused.widened(activated(saturated(x, i16), is_tanh=is_tanh))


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

    groups = _groups(weights, intermediates)
    layers = [_layer(previous, [gate.recurrent for gate in group.gates], (), group.scale) for group in groups]

    def step(inputs: Sequence[Value], state: Sequence[Value]) -> list[Value]:
        sums = [(group, core.add(seen, layer(state[0], i32))) for group, seen, layer in zip(groups, inputs, layers)]
        now = Encoded(state[1], cell.type)
        return _lstm_step(weights, intermediates, sums, previous, now, (cell_clip, proj_clip))

    seen = [_input_sums(group, x) for group in groups]
    state = [previous.value, cell.value]
    return over_time(step, seen, state, time_major=time_major, unrolled=chosen_npu() is not None)


@kernels("tfl.SVDF")
def svdf(
    x: Encoded, features: Encoded, times: Encoded, bias: Encoded | None, state: Encoded, *, rank: int
) -> list[Value]:
    """The integer kernel applies no activation."""
    x.expect(i8)
    state.expect(i16)
    result, (filters, length) = output(), times.value.shape
    filtered = core.dense(x.value, features.value, zero_points=(x.zero_point, 0))
    newest = scaled(filtered, multiplier(x.scale * features.scale / state.scale), i16)
    memory = remembered(state.value, newest, length)
    weighed = core.mul(core.cast(memory, to=i32), core.cast(times.value, to=i32))
    terms = core.reshape(weighed, (x.value.shape[0], filters // rank, rank * length))
    if bias:
        terms = core.concat(terms, core.broadcast_to(core.reshape(bias.value, (-1, 1)), (*terms.shape[:2], 1)), axis=2)
    sums = core.squeeze(fixed_math.wrapping(fixed_math.row_sums, terms), axes=(2,))
    steps = encoded(sums, state.scale * times.scale / result.scale, result)
    return [steps, core.reshape(memory, state.value.shape)]
