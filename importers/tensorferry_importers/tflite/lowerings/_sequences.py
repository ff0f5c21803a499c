"""What the float and the integer forms of LiteRT's recurrent ops share: their operands, and the loop over time."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tensorferry import ops as core
from tensorferry.errors import Invalid
from tensorferry.ir import Size, Value
from tensorferry.ops.recurrent import recurrence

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
    if len(operands) != 17 or len(norms) not in (0, 4) or len(auxiliary) not in (0, 4):
        raise Invalid("it has too few inputs")
    absent, peepholes = (None,) * 4, (operands[8], operands[9], None, operands[10])
    columns = operands[:4], operands[4:8], peepholes, operands[11:15], norms or absent, auxiliary or absent
    input, forget, cell, output = (Gate(*gate) for gate in zip(*columns, strict=True))
    return LstmWeights(input, forget, cell, output, *operands[15:])


def over_time(
    step: Step,
    sequences: Sequence[Value],
    state: Sequence[Value],
    *,
    time_major: bool = True,
    backward: bool = False,
    unrolled: bool = False,
) -> list[Value]:
    """The outputs at all times, and then the last state in its stored shapes. A sequence of rank 2 is one step."""
    x, axis = sequences[0], 0 if time_major else 1
    batch = x.shape[0 if x.rank == 2 else 1 - axis]
    last: Sequence[Value]
    first = [core.reshape(part, (batch, -1) if part.rank != 2 else part.shape) for part in state]
    if x.rank == 2:
        last = step(sequences, first)
        outputs = last[0]
    elif x.shape[axis] == 1 or (unrolled and x.type.is_static and x.shape[axis]):
        last, rows, order = first, [], -1 if backward else 1
        for time in range(int(x.shape[axis]))[::order]:
            last = step([core.squeeze(core.narrow(each, axis, time, 1), axes=(axis,)) for each in sequences], last)
            rows.append(last[0])
        shape = core.replaced(last[0].shape, axis, len(rows), last[0].shape[axis])
        outputs = core.reshape(core.concat(*rows[::order], axis=axis), shape)
    else:

        def advance(*values: Value) -> tuple[Sequence[Value], Sequence[Value]]:
            new = step(values[: len(sequences)], values[len(sequences) :])
            new = [core.reshape(part, old.shape) for part, old in zip(new, first, strict=True)]  # sizes must settle
            return new[:1], new

        by_time = [core.move_axis(each, axis, 0) for each in sequences]
        outputs, *last = recurrence(advance, by_time, first, [first[0].shape], reverse=backward)
        outputs = core.move_axis(outputs, 0, axis)
    return [outputs, *(core.reshape(new, old.shape) for new, old in zip(last, state))]


def remembered(state: Value, newest: Value, length: Size) -> Value:
    """An SVDF's memory as [batch, filters, length], with its oldest values dropped and `newest` put at the end."""
    older = core.narrow(core.reshape(state, (*newest.shape, length)), 2, 1, length - 1)
    return core.concat(older, core.unsqueeze(newest, axes=(2,)), axis=2)
