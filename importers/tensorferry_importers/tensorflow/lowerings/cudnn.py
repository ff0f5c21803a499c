"""The recurrent layers that Keras writes on a machine with a GPU. TensorFlow has no CPU kernel for them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tensorferry import ops as core
from tensorferry.errors import Invalid, Unsupported
from tensorferry.ir import Size, Value
from tensorferry.ir.types import i32
from tensorferry.lowering.table import lowers
from tensorferry.rewrite.translator import source_op

# For each of our gates, its place among cuDNN's: input, forget, cell and output, or reset, update and candidate.
_GATES = {"lstm": (0, 3, 1, 2), "gru": (1, 0, 2), "rnn_tanh": (0,), "rnn_relu": (0,)}


class _Weights(NamedTuple):
    """Of one direction of one layer."""

    input: Value
    recurrent: Value
    bias: Value
    recurrent_bias: Value


@lowers(
    "tf.CudnnRNN",
    "tf.CudnnRNNV2",
    "tf.CudnnRNNV3",
    limits="no projection, no `skip_input`, and no dropout while training",
    ignores=("seed", "seed2"),
)
def cudnn_rnn(
    x: Value,
    h: Value,
    c: Value,
    parameters: Value,
    lengths: Value | None = None,
    *,
    rnn_mode: str,
    direction: str,
    dropout: float,
    is_training: bool,
    time_major: bool = True,
) -> list[Value]:
    """Whatever order of axes the states declare, cuDNN takes their memory as [layers, batch, units]."""
    if rnn_mode not in _GATES:
        raise Invalid(f"there is no rnn_mode {rnn_mode!r}")
    x = core.move_axis(core.with_rank(x, 3), 0 if time_major else 1, 0)
    batch, units, ways = x.shape[1], int(core.with_rank(h, 3).shape[2]), 1 + (direction == "bidirectional")
    count = _state_count(parameters, int(x.shape[2]), units, ways, len(_GATES[rnn_mode]))
    if dropout and is_training and count > ways:
        raise Unsupported("it drops values at random between its layers", "export the model for inference")
    given = [h, c] if rnn_mode == "lstm" else [h]
    firsts = [core.split(core.reshape(each, (count, batch, units)), axis=0, sizes=(1,) * count) for each in given]
    lengths = None if lengths is None or _are_all(lengths, x.shape[0]) else core.cast(lengths, to=i32)
    outputs, lasts = [], []
    for at, weights in enumerate(_unpacked(parameters, _GATES[rnn_mode], int(x.shape[2]), units, ways, count)):
        states = [core.squeeze(each[at], axes=(0,)) for each in firsts]
        output, *last = _layer(rnn_mode, x, weights, states, lengths, reverse=at % ways == 1)
        outputs.append(output)
        lasts.append(last)
        if len(outputs) == ways:
            x, outputs = core.concat(*outputs, axis=2), []
    states = [core.reshape(core.stack(each, 0), h.shape) for each in zip(*lasts)]
    results = [core.move_axis(x, 0, 0 if time_major else 1), *states]
    # What is left is only for the gradient.
    return results + [core.full((0,), 0, each.element) for each in source_op().results[len(results) :]]


@lowers("tf.CudnnRNNCanonicalToParams", ignores=("rnn_mode", "direction", "dropout", "seed", "seed2"))
def canonical_to_parameters(layers: Value, units: Value, inputs: Value, *parts: Value) -> Value:
    return core.concat(*(core.reshape(part, [-1]) for part in parts), axis=0)


def _state_count(parameters: Value, inputs: int, units: int, ways: int, gates: int) -> int:
    """The number of layers times their directions, which the number of parameters tells."""
    first, later = (ways * gates * units * (width + units + 2) for width in (inputs, ways * units))
    size = int(core.with_rank(parameters, 1).shape[0])
    if not units or size < first or (size - first) % later:
        raise Invalid(f"its {size} parameters do not make whole layers of {units} units")
    return ways * (1 + (size - first) // later)


def _unpacked(
    parameters: Value, gates: tuple[int, ...], inputs: int, units: int, ways: int, count: int
) -> Iterator[_Weights]:
    """The matrices of all layers come first, and then all biases."""
    rows = len(gates) * units
    shapes: list[tuple[int, ...]] = [
        (rows, width) for at in range(count) for width in (inputs if at < ways else ways * units, units)
    ]
    shapes += [(rows,)] * (2 * count)
    parts = core.split(parameters, axis=0, sizes=tuple(int(np.prod(shape)) for shape in shapes))
    blocks = (core.split(core.reshape(*each), axis=0, sizes=(units,) * len(gates)) for each in zip(parts, shapes))
    ordered = [core.concat(*(block[gate] for gate in gates), axis=0) for block in blocks]
    for at in range(0, 2 * count, 2):
        yield _Weights(*ordered[at : at + 2], *ordered[2 * count + at : 2 * count + at + 2])


def _are_all(lengths: Value, size: Size) -> bool:
    if lengths.constant is not None:
        return isinstance(size, int) and bool(np.all(lengths.constant == size))
    filled = lengths.defined_by("core.broadcast_to")
    return filled is not None and not filled.operands[0].rank and core.entries(filled.operands[0]) == (size,)


def _layer(
    mode: str, x: Value, weights: _Weights, states: list[Value], lengths: Value | None, *, reverse: bool
) -> list[Value]:
    """Past its own length a row's outputs are zeros, and its states stay as they are."""
    from tensorferry.ops.recurrent import gru, lstm, rnn

    ends = [core.maximum(lengths, 1)] if lengths else []  # the core's layers take no empty row
    if mode == "gru":
        results = gru(x, *weights, *states, *ends, activations=("sigmoid", "tanh"), reset_after=True, reverse=reverse)
    else:
        operands = [x, weights.input, weights.recurrent, core.add(weights.bias, weights.recurrent_bias), *states, *ends]
        activations = ("sigmoid", "tanh", "tanh") if mode == "lstm" else (mode.removeprefix("rnn_"),)
        results = (lstm if mode == "lstm" else rnn)(*operands, activations=activations, reverse=reverse)
    if lengths is None:
        return results
    is_empty = core.unsqueeze(core.less(lengths, 1), axes=(1,))
    return [core.select(is_empty, *pair) for pair in zip([core.scalar(0, like=x), *states], results)]
