"""What the float and the integer forms of LiteRT's recurrent ops share: their operands, and the loop over time."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tensorferry import ops as core
from tensorferry.errors import Invalid
from tensorferry.ir import Size, Value
from tensorferry.ir.types import i32

# It gets each sequence's entry at one time, and the state, all [batch, width]. The new state starts with the output.
Step = Callable[[Sequence[Value], Sequence[Value]], Sequence[Value]]


class Gate(NamedTuple):
    """The operands of one gate of an LSTM. Those that a model leaves out are None."""

    input: Any
    recurrent: Any
    peephole: Any
    bias: Any
    norm: Any
    auxiliary: Any


class LstmWeights(NamedTuple):
    """`input.input` is None if the input gate is one minus the forget gate."""

    input: Gate
    forget: Gate
    cell: Gate
    output: Gate
    projection: Any
    projection_bias: Any


def lstm_weights(operands: Sequence[Any], norms: Sequence[Any] = (), auxiliary: Sequence[Any] = ()) -> LstmWeights:
    """Sort the 17 weights of one direction by gate. It serves for values and for their types alike."""
    if len(operands) != 17:
        raise Invalid("it has too few inputs")
    absent, peepholes = (None,) * 4, (operands[8], operands[9], None, operands[10])
    columns = operands[:4], operands[4:8], peepholes, operands[11:15], norms or absent, auxiliary or absent
    input, forget, cell, output = (Gate(*gate) for gate in zip(*columns, strict=True))
    return LstmWeights(input, forget, cell, output, *operands[15:])


def over_time(
    step: Step, sequences: Sequence[Value], state: Sequence[Value], *, time_major: bool = True, backward: bool = False
) -> list[Value]:
    """The outputs at all times, and then the last state in its stored shapes. A sequence of rank 2 is one step."""
    x, axis = sequences[0], 0 if time_major else 1
    batch = x.shape[0 if x.rank == 2 else 1 - axis]
    first = [core.reshape(part, (batch, -1) if part.rank != 2 else part.shape) for part in state]
    if x.rank == 2:
        last = step(sequences, first)
        outputs = last[0]
    elif x.shape[axis] == 1:
        last = step([core.squeeze(each, axes=(axis,)) for each in sequences], first)
        outputs = core.unsqueeze(last[0], axes=(axis,))
    else:
        outputs, *last = _looped(step, [core.move_axis(each, axis, 0) for each in sequences], first, backward)
        outputs = core.move_axis(outputs, 0, axis)
    return [outputs, *(core.reshape(new, old.shape) for new, old in zip(last, state))]


def _looped(step: Step, sequences: Sequence[Value], state: Sequence[Value], backward: bool) -> list[Value]:
    length = sequences[0].shape[0]
    count = core.size_value(length, i32)

    def advance(done: Value, outputs: Value, *state: Value) -> list[Value]:
        time = core.sub(core.sub(count, 1), done) if backward else done
        new = step([core.gather(each, time, axis=0) for each in sequences], state)
        new = [core.reshape(part, old.shape) for part, old in zip(new, state, strict=True)]
        outputs = core.scatter(outputs, core.reshape(time, [1]), core.unsqueeze(new[0], axes=(0,)), unique=True)
        return [core.add(done, 1), outputs, *new]

    initial = [core.scalar(0, i32), core.full((length, *state[0].shape), 0, like=state[0]), *state]
    return core.while_loop(initial, lambda done, *_: core.less(done, count), advance)[1:]


def remembered(state: Value, newest: Value, length: Size) -> Value:
    """An SVDF's memory as [batch, filters, length], with its oldest values dropped and `newest` put at the end."""
    older = core.narrow(core.reshape(state, (*newest.shape, length)), 2, 1, length - 1)
    return core.concat(older, core.unsqueeze(newest, axes=(2,)), axis=2)
