"""Each model is called three times, so that its state shows."""

from itertools import count

import numpy as np
import pytest

from tensorferry.errors import CannotConvert
from tests.support.cases import assert_same_results, case, const, each, noise
from tests.support.op_tables import each_op
from tests.support.targets import converted
from tests.support.tflite import lite_graph, lite_model, variable

BATCH, INPUTS, CELLS = 2, 3, 4
TANH = {"fused_activation_function": "TANH"}
_seeds = count()


def weights(*shape):
    return const(noise(*shape, low=-1, high=1, seed=next(_seeds)))


def state(*shape):
    return variable(np.zeros(shape, "float32"))


def gates(*shape, coupled=False):
    return [None if coupled else weights(*shape), weights(*shape), weights(*shape), weights(*shape)]


def direction(coupled=False, peephole=False, outputs=CELLS, diagonal=False):
    recurrent = gates(CELLS, coupled=coupled) if diagonal else gates(CELLS, outputs, coupled=coupled)
    peepholes = gates(CELLS, coupled=coupled)[:3] if peephole else [None] * 3
    projection = [weights(outputs, CELLS), weights(outputs)] if outputs != CELLS else [None] * 2
    return [*gates(CELLS, INPUTS, coupled=coupled), *recurrent, *peepholes, *gates(CELLS, coupled=coupled), *projection]


def lstm(x, coupled=False, peephole=False, outputs=CELLS, norm=False, diagonal=False, **options):
    norms = gates(CELLS, coupled=coupled) if norm else []
    states = state(BATCH, outputs), state(BATCH, CELLS)
    return case(x, *direction(coupled, peephole, outputs, diagonal), *states, *norms, **TANH | options)


def bidirectional_lstm(x, auxiliary=None, weighed=False, **options):
    more = [*gates(CELLS, INPUTS), *gates(CELLS, INPUTS)] if weighed else [None] * 8
    states = [state(BATCH, CELLS) for _ in range(4)]
    return case(x, *direction(peephole=True), *direction(), *states, auxiliary, *more, **TANH | options)


def rnn_operands():
    return [weights(CELLS, INPUTS), weights(CELLS, CELLS), weights(CELLS), state(BATCH, CELLS)]


def bidirectional_rnn(x, auxiliary=None, weighed=False, **options):
    more = [weights(CELLS, INPUTS) if weighed else None for _ in range(2)]
    return case(x, *rnn_operands(), *rnn_operands(), auxiliary, *more, **TANH | options)


def svdf(rank, length, bias=True, **options):
    filters = weights(CELLS * rank, INPUTS), weights(CELLS * rank, length)
    memory = state(BATCH, CELLS * rank * length)
    return case(STEP, *filters, weights(CELLS) if bias else None, memory, rank=rank, **options)


def both_ways(row):
    two = ["float32", "float32"]
    return {
        "merged": row(BY_TIME, merge_outputs=True, time_major=True),
        "auxiliary weights": row(BY_TIME, BY_TIME, weighed=True, time_major=True, results=two),
        "an input of its own for the way back": row(BY_TIME, BY_TIME, time_major=True, results=two),
        "batch major": row(BY_BATCH, BY_BATCH, time_major=False, results=two),
    }


STEP, BY_BATCH, BY_TIME = noise(BATCH, INPUTS), noise(BATCH, 5, INPUTS), noise(5, BATCH, INPUTS)
RECURRENT = {
    "LSTM": {
        "plain": lstm(STEP),
        "everything": lstm(STEP, coupled=True, peephole=True, outputs=2, norm=True, cell_clip=0.6, proj_clip=0.5),
        "basic kernel": case(
            STEP,
            state(BATCH, CELLS),
            weights(4 * CELLS, INPUTS + CELLS),
            weights(4 * CELLS),
            state(BATCH, CELLS),
            kernel_type="BASIC",
            results=["float32"] * 4,
            **TANH,
        ),
    },
    "UNIDIRECTIONAL_SEQUENCE_LSTM": {
        "batch major": lstm(BY_BATCH, cell_clip=10.0),
        "time major, peepholes and a projection": lstm(BY_TIME, peephole=True, outputs=2, time_major=True),
        "layer norm": lstm(BY_BATCH, norm=True),
        "coupled gates and relu": lstm(BY_BATCH, coupled=True, fused_activation_function="RELU"),
        "diagonal": lstm(BY_BATCH, diagonal=True, diagonal_recurrent_tensors=True),
        "one step": lstm(noise(BATCH, 1, INPUTS)),
        "any length": lstm(noise(BATCH, 5, INPUTS, open=[1])),
    },
    "BIDIRECTIONAL_SEQUENCE_LSTM": both_ways(bidirectional_lstm),
    "RNN": {"relu6": case(STEP, *rnn_operands(), fused_activation_function="RELU6")},
    "UNIDIRECTIONAL_SEQUENCE_RNN": {
        "batch major": case(BY_BATCH, *rnn_operands(), **TANH),
        "time major": case(BY_TIME, *rnn_operands(), time_major=True),
    },
    "BIDIRECTIONAL_SEQUENCE_RNN": both_ways(bidirectional_rnn),
    "SVDF": {
        "rank 2": svdf(2, 2, fused_activation_function="RELU"),
        "no bias and no memory": svdf(1, 1, bias=False, **TANH),
    },
}


def test_an_lstm_without_an_activation_is_refused():
    with pytest.raises(CannotConvert, match="no activation"):
        converted(lite_model("LSTM", lstm(STEP, fused_activation_function="NONE")).data, "core")


@each_op(RECURRENT)
def test_recurrent(op, row, target):
    assert_same_results(lite_model(op, row, calls=3), target, atol=1e-5)


def rnn_from_float16(graph, *operands):
    *others, stored, hidden = operands
    graph.op("DEQUANTIZE", stored, results=[], version=3)
    graph.subgraph.operators[-1].outputs = [hidden.index]
    return graph.op("RNN", *others, hidden, **TANH)


@each({"RNN": case(STEP, *rnn_operands()[:-1], const(noise(BATCH, CELLS, dtype="float16")), state(BATCH, CELLS))})
def test_a_state_that_is_dequantized_from_a_constant_is_not_reset(row, target):
    assert_same_results(lite_graph(rnn_from_float16, row, calls=3), target, atol=1e-5)
