"""Telling which cell a loop's body is, from the equations that give its next states."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from tensorferry import ops as core
from tensorferry.ir import Array, Value
from tensorferry.ops.recurrent import gru, lstm, rnn
from tensorferry.passes.recognise_recurrent.sums import NotACell, Sum, activation_of, gate_of, sum_of
from tensorferry.rewrite.constraints import splat_equal
from tensorferry.rewrite.patterns import Capture, Match


class Cell(NamedTuple):
    """`states` are arguments of the body, and the first is the output."""

    layer: Callable[..., list[Value]]
    parameters: list[Array]
    states: list[Value]
    attrs: dict[str, Any]


def _product(first: Capture | Match | str, second: Capture | Match | str) -> Match:
    return Match(
        core.mul, *(Capture(each) if isinstance(each, str) else each for each in (first, second)), any_order=True
    )


_LSTM_OUTPUT = _product("output", "activated_c")
_LSTM_CELL = Match(core.add, _product("forget", "c"), _product("input", "cell"), any_order=True)
_COMPLEMENT = Match(core.sub, Capture("one", where=[splat_equal(1)]), Capture("update"))
_GRU_OUTPUT = Match(core.add, _product("update", "h"), _product(_COMPLEMENT, "candidate"), any_order=True)
_RESET = _product("reset", "earlier")


def cells(row: Value, h: Value, following: Mapping[Value, Value]) -> Iterator[Cell]:
    """The cells that read `row` and have `h` as their output. `following` gives the next value of each argument."""
    with suppress(NotACell):
        activation, total = gate_of(following[h])
        yield Cell(rnn, _stacked([total], row, h), [h], {"activations": (activation,)})
    for found in _GRU_OUTPUT.matches(following[h], {"h": h}):
        with suppress(NotACell):
            yield _gru(row, h, found["update"], found["candidate"])
    for output in _LSTM_OUTPUT.matches(following[h], {}):
        with suppress(NotACell):
            on_output, next_c = activation_of(output["activated_c"])
            for found in _LSTM_CELL.matches(next_c, output):
                if following.get(found["c"]) is next_c:
                    with suppress(NotACell):
                        yield _lstm(row, h, found, on_output)


def _stacked(sums: Sequence[Sum], row: Value, h: Value) -> list[Array]:
    """The weights, the recurrent weights and the bias of these gates."""
    if any(len(each.bias) != h.shape[1] for each in sums):
        raise NotACell
    return [np.concatenate(parts) for parts in zip(*([*each.matrices(row, h), each.bias] for each in sums))]


def _lstm(row: Value, h: Value, found: Mapping[str, Value], on_output: str) -> Cell:
    names, sums = zip(*(gate_of(found[name]) for name in ("input", "output", "forget", "cell")))
    if len(set(names[:3])) > 1 or found["c"].shape[1:] != h.shape[1:]:
        raise NotACell
    return Cell(lstm, _stacked(sums, row, h), [h, found["c"]], {"activations": (*names[2:], on_output)})


def _gru(row: Value, h: Value, update: Value, candidate: Value) -> Cell:
    (on_gate, update_sum), (on_candidate, total) = gate_of(update), gate_of(candidate)
    reset_terms = [*total.others, *(factor for factor in total.products if factor is not row)]
    if len(reset_terms) != 1 or row not in total.products:
        raise NotACell
    for found in _RESET.matches(reset_terms[0], {}):
        with suppress(NotACell):
            on_reset, reset_sum = gate_of(found["reset"])
            if total.others:
                earlier = sum_of(found["earlier"])
                (matrix,), inner_bias = earlier.matrices(h), earlier.bias
            else:
                matrix, inner_bias = total.products[reset_terms[0]], np.zeros_like(total.bias)
            if on_reset == on_gate and len(matrix) == len(total.bias) and (total.others or found["earlier"] is h):
                last = Sum({row: total.products[row], h: matrix}, [], total.bias)
                parameters = _stacked([update_sum, reset_sum, last], row, h)
                parameters.append(np.pad(inner_bias, (2 * len(inner_bias), 0)))
                return Cell(
                    gru, parameters, [h], {"activations": (on_gate, on_candidate), "reset_after": bool(total.others)}
                )
    raise NotACell
