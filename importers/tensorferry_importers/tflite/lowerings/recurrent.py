"""LSTM, RNN and SVDF in floats. After its own results, each op gives the new values of its variable tensors.

Every weight matrix has a product of its own, because a hybrid model gives each its own scale.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

from tensorferry import ops as core
from tensorferry.errors import Invalid, Unsupported
from tensorferry.ir import Value
from tensorferry.lowering.table import lowers
from tensorferry.lowering.walk import activated
from tensorferry_importers.tflite.lowerings._sequences import (
    Gate,
    LstmWeights,
    Step,
    lstm_weights,
    over_time,
    remembered,
)

_NORM_EPSILON = 1e-8


def _activated(x: Value, activation: str) -> Value:
    return core.tanh(x) if activation == "TANH" else activated(x, activation)


def _clipped(x: Value, limit: float) -> Value:
    return core.clamp(x, low=-limit, high=limit) if limit > 0 else x


def _gate_sum(gate: Gate, inputs: Sequence[Value], output: Value, cell: Value) -> Value:
    terms = [core.dense(inputs[0], gate.input, None if gate.norm else gate.bias)]
    if gate.auxiliary and len(inputs) > 1:
        terms.append(core.dense(inputs[1], gate.auxiliary))
    is_diagonal = gate.recurrent.rank == 1
    terms.append(core.mul(output, gate.recurrent) if is_diagonal else core.dense(output, gate.recurrent))
    if gate.peephole:
        terms.append(core.mul(cell, gate.peephole))
    total = reduce(core.add, terms)
    return core.layer_norm(total, gate.norm, gate.bias, axis=1, epsilon=_NORM_EPSILON) if gate.norm else total


def _lstm_step(weights: LstmWeights, activation: str, cell_clip: float, proj_clip: float) -> Step:
    def step(inputs: Sequence[Value], state: Sequence[Value]) -> list[Value]:
        output, cell = state
        kept = core.sigmoid(_gate_sum(weights.forget, inputs, output, cell))
        if weights.input.input:
            taken = core.sigmoid(_gate_sum(weights.input, inputs, output, cell))
        else:
            taken = core.sub(1, kept)
        news = _activated(_gate_sum(weights.cell, inputs, output, cell), activation)
        cell = _clipped(core.add(core.mul(kept, cell), core.mul(taken, news)), cell_clip)
        output = core.mul(core.sigmoid(_gate_sum(weights.output, inputs, output, cell)), _activated(cell, activation))
        if weights.projection:
            output = _clipped(core.dense(output, weights.projection, weights.projection_bias), proj_clip)
        return [output, cell]

    if activation == "NONE":
        raise Unsupported("it has no activation, and LiteRT then computes its output from a stale buffer")
    return step


@lowers(
    "tfl.LSTM",
    "tfl.UNIDIRECTIONAL_SEQUENCE_LSTM",
    ignores=["diagonal_recurrent_tensors"],
    limits="an activation other than NONE",
)
def lstm(
    x: Value,
    *operands: Any,
    fused_activation_function: str,
    cell_clip: float,
    proj_clip: float,
    time_major: bool = True,
    kernel_type: str = "FULL",
) -> list[Value]:
    if kernel_type == "BASIC":
        return _basic_lstm(x, *operands)
    step = _lstm_step(lstm_weights(operands[:17], operands[19:]), fused_activation_function, cell_clip, proj_clip)
    return over_time(step, [x], operands[17:19], time_major=time_major)


def _basic_lstm(x: Value, output: Value, weights: Value, bias: Value, cell: Value) -> list[Value]:
    """One matrix holds all gates, and the op also returns its two scratch tensors."""
    joined = core.concat(x, output, axis=x.rank - 1)
    sums = core.dense(joined, weights, bias)
    taken, news, kept, shown = core.split(sums, axis=x.rank - 1, sizes=(int(cell.shape[-1]),) * 4)
    cell = core.add(core.mul(core.sigmoid(taken), core.tanh(news)), core.mul(core.sigmoid(kept), cell))
    output = core.mul(core.sigmoid(shown), core.tanh(cell))
    return [output, cell, joined, sums, output, cell]


def _both_ways(
    steps: Sequence[Step],
    states: Sequence[Sequence[Value]],
    x: Value,
    auxiliary: Value | None,
    *,
    weighs_auxiliary: bool,
    time_major: bool,
    merge_outputs: bool,
) -> list[Value]:
    """An auxiliary input that has no weights is the input of the backward direction."""
    inputs = [[x, auxiliary]] * 2 if auxiliary and weighs_auxiliary else [[x], [auxiliary or x]]
    forward, *forward_state = over_time(steps[0], inputs[0], states[0], time_major=time_major)
    backward, *backward_state = over_time(steps[1], inputs[1], states[1], time_major=time_major, backward=True)
    outputs = [core.concat(forward, backward, axis=2)] if merge_outputs else [forward, backward]
    return [*outputs, *forward_state, *backward_state]


@lowers(
    "tfl.BIDIRECTIONAL_SEQUENCE_LSTM",
    limits="an activation other than NONE; with merged outputs and a batch-major batch above 1, LiteRT itself is wrong",
)
def bidirectional_lstm(
    x: Value,
    *operands: Any,
    fused_activation_function: str,
    cell_clip: float,
    proj_clip: float,
    time_major: bool,
    merge_outputs: bool,
) -> list[Value]:
    forward = lstm_weights(operands[:17], auxiliary=operands[39:43])
    backward = lstm_weights(operands[17:34], auxiliary=operands[43:47])
    return _both_ways(
        [_lstm_step(weights, fused_activation_function, cell_clip, proj_clip) for weights in (forward, backward)],
        [operands[34:36], operands[36:38]],
        x,
        operands[38],
        weighs_auxiliary=forward.forget.auxiliary is not None,
        time_major=time_major,
        merge_outputs=merge_outputs,
    )


def _rnn_step(
    weights: Sequence[Value], auxiliary: Any, activation: str, inputs: Sequence[Value], state: Sequence[Value]
) -> list[Value]:
    input, recurrent, bias = weights
    total = core.dense(inputs[0], input, bias)
    if len(inputs) > 1:
        total = core.add(total, core.dense(inputs[1], auxiliary))
    return [_activated(core.add(total, core.dense(state[0], recurrent)), activation)]


@lowers("tfl.RNN", "tfl.UNIDIRECTIONAL_SEQUENCE_RNN")
def rnn(x: Value, *operands: Value, fused_activation_function: str, time_major: bool = True) -> list[Value]:
    step = partial(_rnn_step, operands[:3], None, fused_activation_function)
    return over_time(step, [x], operands[3:], time_major=time_major)


@lowers("tfl.BIDIRECTIONAL_SEQUENCE_RNN")
def bidirectional_rnn(
    x: Value, *operands: Any, fused_activation_function: str, time_major: bool, merge_outputs: bool
) -> list[Value]:
    """In batch-major order LiteRT ignores an auxiliary input that has no weights."""
    if len(operands) < 11:
        raise Invalid(f"it has {len(operands) + 1} operands, but takes 12")
    directions = (operands[:3], operands[9]), (operands[4:7], operands[10])
    return _both_ways(
        [partial(_rnn_step, weights, auxiliary, fused_activation_function) for weights, auxiliary in directions],
        [operands[3:4], operands[7:8]],
        x,
        operands[8] if time_major or operands[9] else None,
        weighs_auxiliary=operands[9] is not None,
        time_major=time_major,
        merge_outputs=merge_outputs,
    )


@lowers("tfl.SVDF")
def svdf(
    x: Value,
    features: Value,
    times: Value,
    bias: Value | None,
    state: Value,
    *,
    rank: int,
    fused_activation_function: str,
) -> list[Value]:
    """Each filter remembers its last few values and weighs them. A unit is the sum of `rank` filters."""
    filters, length = times.shape
    memory = remembered(state, core.dense(x, features), length)
    total = core.reduce_sum(
        core.reshape(core.mul(memory, times), (x.shape[0], filters // rank, rank * length)), axes=(2,)
    )
    total = core.add(total, bias) if bias else total
    return [_activated(total, fused_activation_function), core.reshape(memory, state.shape)]
