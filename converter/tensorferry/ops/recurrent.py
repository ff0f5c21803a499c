"""Recurrent layers, for the targets that have them whole.

`x` is [time, batch, inputs] and a state is [batch, units]. The gates lie one after the other on the first axis of
`weights`, `recurrent` and the biases. A layer gives its output at every time, and then its last states.
With `lengths`, which are int32 and at least 1, each sequence ends early, and its later outputs are zeros.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tensorferry import ops as core
from tensorferry.ir import Size, TensorType, Value
from tensorferry.ir.attributes import stored
from tensorferry.ir.sizes import agreed
from tensorferry.ir.types import i32
from tensorferry.ops.definition import composite

ACTIVATIONS: dict[str, Callable[[Value], Value]] = {
    "sigmoid": core.sigmoid,
    "tanh": core.tanh,
    "relu": core.relu,
    "unit_clamp": lambda x: core.clamp(x, low=0, high=1),  # a hard sigmoid, whose slope and offset are in the weights
}


def recurrence(
    step: Callable[..., tuple[Sequence[Value], Sequence[Value]]],
    inputs: Sequence[Value],
    states: Sequence[Value],
    shapes: Sequence[Sequence[Size]],
    *,
    reverse: bool = False,
    count: Value | None = None,
    lengths: Value | None = None,
) -> list[Value]:
    """A loop over the first axis of `inputs`. `step(*rows, *states)` gives outputs of these `shapes`, and new states.

    The results are each output at every time, and then the last states. Times from `count` on are zeros.
    """
    length = inputs[0].shape[0]
    rounds = count or core.size_value(length, i32)
    outputs = [core.full((length, *shape), 0, like=states[0]) for shape in shapes]

    def advance(done: Value, *carried: Value) -> list[Value]:
        time = core.sub(core.sub(rounds, 1), done) if reverse else done
        rows, following = step(*(core.gather(x, time, axis=0) for x in inputs), *carried[len(outputs) :])
        if lengths:
            counts = core.unsqueeze(core.less(time, lengths), axes=(1,))
            rows = [core.select(counts, row, core.scalar(0, like=row)) for row in rows]
            following = [core.select(counts, new, old) for new, old in zip(following, carried[len(outputs) :])]
        at = core.reshape(time, [1])
        written = [
            core.scatter(old, at, core.unsqueeze(row, axes=(0,)), unique=True) for old, row in zip(carried, rows)
        ]
        return [core.add(done, 1), *written, *following]

    initial = [core.const(0, i32), *outputs, *states]
    return core.while_loop(initial, lambda done, *carried: core.less(done, rounds), advance)[1:]


def is_zero(state: Value) -> bool:
    spread = state.defined_by(core.broadcast_to.name)
    array = (spread.operands[0] if spread else state).constant
    return array is not None and not stored(array).any()


def gates(sums: Value, count: int) -> list[Value]:
    return core.split(sums, axis=1, sizes=(int(sums.shape[1]) // count,) * count)


@composite
def rnn(
    x: Value,
    weights: Value,
    recurrent: Value,
    bias: Value,
    h: Value,
    lengths: Value | None = None,
    *,
    activations: tuple[str, ...],
    reverse: bool,
) -> list[Value]:
    """The plain layer, with no gates and one activation."""

    def step(row: Value, h: Value) -> tuple[list[Value], list[Value]]:
        h = ACTIVATIONS[activations[0]](core.add(core.dense(row, weights, bias), core.dense(h, recurrent)))
        return [h], [h]

    return recurrence(step, [x], [h], [h.shape], reverse=reverse, lengths=lengths)


@composite
def lstm(
    x: Value,
    weights: Value,
    recurrent: Value,
    bias: Value,
    h: Value,
    c: Value,
    lengths: Value | None = None,
    *,
    activations: tuple[str, ...],
    reverse: bool,
) -> list[Value]:
    """The gates are input, output, forget and cell. `activations` are for the first three, the cell, and the output."""
    on_gate, on_cell, on_output = (ACTIVATIONS[name] for name in activations)

    def step(row: Value, h: Value, c: Value) -> tuple[list[Value], list[Value]]:
        input, output, forget, cell = gates(core.add(core.dense(row, weights, bias), core.dense(h, recurrent)), 4)
        c = core.add(core.mul(on_gate(forget), c), core.mul(on_gate(input), on_cell(cell)))
        h = core.mul(on_gate(output), on_output(c))
        return [h], [h, c]

    return recurrence(step, [x], [h, c], [h.shape], reverse=reverse, lengths=lengths)


@composite
def gru(
    x: Value,
    weights: Value,
    recurrent: Value,
    bias: Value,
    recurrent_bias: Value,
    h: Value,
    lengths: Value | None = None,
    *,
    activations: tuple[str, ...],
    reset_after: bool,
    reverse: bool,
) -> list[Value]:
    """The gates are update, reset and candidate. The reset applies to the state, or `reset_after` to its product."""
    on_gate, on_candidate = (ACTIVATIONS[name] for name in activations)

    def step(row: Value, h: Value) -> tuple[list[Value], list[Value]]:
        seen, remembered = gates(core.dense(row, weights, bias), 3), gates(core.dense(h, recurrent, recurrent_bias), 3)
        update, reset = (on_gate(core.add(a, b)) for a, b in zip(seen[:2], remembered))
        if reset_after:
            earlier = core.mul(reset, remembered[2])
        else:
            earlier = gates(core.dense(core.mul(reset, h), recurrent, recurrent_bias), 3)[2]
        h = core.add(core.mul(update, h), core.mul(core.sub(1, update), on_candidate(core.add(seen[2], earlier))))
        return [h], [h]

    return recurrence(step, [x], [h], [h.shape], reverse=reverse, lengths=lengths)


def _layer_types(x: Value, *operands: Value | None, **attrs: object) -> list[TensorType]:
    states = [operand for operand in operands[2:] if operand and operand.rank == 2]
    shape = agreed((x.shape[1], states[0].shape[0])), states[0].shape[1]
    return [x.type.with_shape((x.shape[0], *shape)), *[x.type.with_shape(shape)] * len(states)]


rnn.infer = lstm.infer = gru.infer = _layer_types
