"""The fused cells of TensorFlow 1's contrib library."""

from __future__ import annotations

from tensorferry import ops as core
from tensorferry.ir import Value
from tensorferry.ir.types import i32
from tensorferry.lowering.table import lowers
from tensorferry.ops.recurrent import gates, recurrence
from tensorferry.rewrite.translator import source_op


def _gate_sums(x: Value, h: Value, weights: Value, bias: Value, count: int) -> list[Value]:
    return gates(core.dense(core.concat(x, h, axis=1), core.transpose(weights, order=(1, 0)), bias), count)


@lowers("tf.GRUBlockCell")
def gru_cell(x: Value, h: Value, gate_weights: Value, weights: Value, gate_bias: Value, bias: Value) -> list[Value]:
    reset, update = map(core.sigmoid, _gate_sums(x, h, gate_weights, gate_bias, 2))
    candidate = core.tanh(*_gate_sums(x, core.mul(reset, h), weights, bias, 1))
    return [reset, update, candidate, core.add(core.mul(update, h), core.mul(core.sub(1, update), candidate))]


@lowers("tf.LSTMBlockCell")
def lstm_cell(
    x: Value, c: Value, h: Value, *parameters: Value, forget_bias: float, cell_clip: float, use_peephole: bool
) -> list[Value]:
    weights, *peepholes, bias = parameters
    taken, news, kept, shown = _gate_sums(x, h, weights, bias, 4)
    if source_op().kind == "BlockLSTMV2":
        news, kept = kept, news

    def gate(total: Value, cell: Value, position: int) -> Value:
        return core.sigmoid(core.add(total, core.mul(cell, peepholes[position])) if use_peephole else total)

    taken, kept, news = gate(taken, c, 0), gate(core.add(kept, forget_bias), c, 1), core.tanh(news)
    c = core.add(core.mul(taken, news), core.mul(kept, c))
    c = core.clamp(c, low=-cell_clip, high=cell_clip) if cell_clip > 0 else c
    shown, squashed = gate(shown, c, 2), core.tanh(c)
    return [taken, c, kept, shown, news, squashed, core.mul(shown, squashed)]


@lowers("tf.BlockLSTM", "tf.BlockLSTMV2")
def block_lstm(
    count: Value,
    x: Value,
    c: Value,
    h: Value,
    *parameters: Value,
    forget_bias: float = 0,
    cell_clip: float,
    use_peephole: bool,
) -> list[Value]:
    def step(row: Value, c: Value, h: Value) -> tuple[list[Value], list[Value]]:
        results = lstm_cell(
            row, c, h, *parameters, forget_bias=forget_bias, cell_clip=cell_clip, use_peephole=use_peephole
        )
        return results, [results[1], results[6]]

    shape = x.shape[1], h.shape[1]
    return recurrence(step, [x], [c, h], [shape] * 7, count=core.cast(core.reshape(count, ()), to=i32))[:7]
