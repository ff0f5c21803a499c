"""Recurrent ops on integers and with dynamic range. Each model is called several times, so that its state counts."""

from functools import partial

import numpy as np
import pytest

import tensorferry
from tests.support.cases import assert_same_results, const, each
from tests.support.draws import Draw, assert_exact, assert_exact_widely, one_op
from tests.support.tflite import quantized, typed, variable
from tests.support.vela import compiled

BATCH, INPUTS, CELLS = 3, 5, 12


def lstm_operands(draw, vector, biases, *, coupled=False, peepholes=False, projection=False, norms=False):
    """The weights that come before the state, and those after it."""
    outputs, gates = CELLS, [not coupled, True, True, True]
    before = [draw.weights((CELLS, width)) if has else None for width in (INPUTS, outputs) for has in gates]
    before += [vector() if has and peepholes else None for has in gates[:3]]
    before += [biases() if has else None for has in gates]
    before += [draw.weights((outputs, CELLS)), biases()] if projection else [None, None]
    return before, [vector() if has and norms else None for has in gates]


def lstm(draw, kind="UNIDIRECTIONAL_SEQUENCE_LSTM", cell_scale=2**-11, options=(), batch=BATCH, **parts):
    def vector():
        return const(draw.tensor(CELLS, "int16", 0.002, 0.01))

    def biases():
        return const(quantized(draw.integers(CELLS, "int32", 5000), 1e-4))

    before, after = lstm_operands(draw, vector, biases, **parts)
    x = draw.tensor((batch, INPUTS) if kind == "LSTM" else (batch, BATCH, INPUTS), "int8", 0.005, 0.03)
    result, hidden = (typed("int8", draw.scale(0.005, 0.02), draw.zero_point("int8") // 4) for _ in range(2))
    state = [
        variable(quantized(np.zeros((batch, CELLS), "int8"), result.scale, result.zero_point)),
        variable(quantized(np.zeros((batch, CELLS), "int16"), cell_scale)),
    ]
    inner = [*(draw.result("int16", 0.05, 0.2) for _ in range(4)), hidden if parts.get("projection") else result]
    options = {"fused_activation_function": "TANH", **dict(options)}
    return one_op(kind, x, *before, *state, *after, results=result, intermediates=inner, calls=3, **options)


def svdf(draw, rank=2, has_bias=True, reach=3000):
    times = const(quantized(draw.integers((8, 4), "int16", reach), draw.scale(1e-4, 3e-4)))
    bias = const(quantized(draw.integers(8 // rank, "int32", 1 << 22), 1e-7)) if has_bias else None
    state = variable(quantized(np.zeros((20, 32), "int16"), draw.scale(1e-4, 1e-3)))
    operands = draw.tensor((20, INPUTS), "int8"), draw.weights((8, INPUTS)), times, bias, state
    return one_op("SVDF", *operands, results=draw.result("int8"), rank=rank, fused_activation_function="RELU", calls=6)


ROWS = {
    "LSTM": lstm,
    "LSTM of one step": partial(lstm, kind="LSTM", peepholes=True, projection=True),
    "LSTM with time first": partial(lstm, options={"time_major": True}, cell_scale=2**-15),
    "LSTM with coupled gates": partial(lstm, coupled=True, cell_scale=2**-9),
    "LSTM with clips": partial(lstm, peepholes=True, projection=True, options={"cell_clip": 0.7, "proj_clip": 0.4}),
    "LSTM with layer norms": partial(lstm, norms=True),
    "SVDF": svdf,
    "SVDF whose sums wrap around": partial(svdf, rank=8, reach=32767),
    "SVDF of rank 1 with no bias": partial(svdf, rank=1, has_bias=False),
}


@each(ROWS)
def test_kernel(row, target):
    assert_exact(row, target)


@pytest.mark.slow
@each(ROWS)
def test_kernel_widely(row, target):
    assert_exact_widely(row, target)


@each({name: row for name, row in ROWS.items() if "norms" not in name})
def test_kernel_for_an_npu(row):
    assert_exact(row, "tosa", npu="ethos-u55")


@pytest.mark.parametrize("npu", ["ethos-u55", "ethos-u85"])
def test_an_lstm_and_its_state_run_on_an_npu(npu):
    model = lstm(Draw(1))
    assert_same_results(model, "tosa", npu=npu)
    assert compiled(tensorferry.convert(model.data, to="tosa-binary", npu=npu, verify=False).data, npu).cpu_ops == 0


def test_lstm_multipliers_are_worked_out_in_float32():
    """That shows in about one value of a thousand."""
    assert_same_results(lstm(Draw(21), batch=2000, projection=True), "core")


def float_state(*shape):
    return variable(np.zeros(shape, "float32"))


def hybrid_lstm(draw, asymmetric=False, **parts):
    before, _ = lstm_operands(draw, lambda: draw.weights(CELLS), lambda: const(draw.floats(CELLS)), **parts)
    operands = draw.floats(BATCH, 4, INPUTS), *before, float_state(BATCH, CELLS), float_state(BATCH, CELLS)
    options = {"fused_activation_function": "TANH", "asymmetric_quantize_inputs": asymmetric}
    return one_op("UNIDIRECTIONAL_SEQUENCE_LSTM", *operands, calls=2, **options)


def hybrid_rnn(draw, **options):
    weights = [draw.weights((CELLS, width), low=0.001, high=0.003) for width in (INPUTS, CELLS)]
    operands = draw.floats(BATCH, 4, INPUTS), *weights, const(draw.floats(CELLS)), float_state(BATCH, CELLS)
    return one_op("UNIDIRECTIONAL_SEQUENCE_RNN", *operands, calls=2, fused_activation_function="TANH", **options)


def hybrid_svdf(draw, **options):
    weights = draw.weights((8, INPUTS)), draw.weights((8, 4)), const(draw.floats(4))
    return one_op("SVDF", draw.floats(BATCH, INPUTS), *weights, float_state(BATCH, 32), rank=2, calls=5, **options)


HYBRID = {
    "LSTM": hybrid_lstm,
    "LSTM asymmetric, with all parts": partial(hybrid_lstm, asymmetric=True, peepholes=True, projection=True),
    "RNN": hybrid_rnn,
    "RNN asymmetric": partial(hybrid_rnn, asymmetric_quantize_inputs=True),
    "SVDF": hybrid_svdf,
    "SVDF asymmetric": partial(hybrid_svdf, asymmetric_quantize_inputs=True),
}


@each(HYBRID)
def test_hybrid_op_quantizes_its_input_as_litert_does(row, target):
    assert_same_results(row(Draw(0)), target, atol=1e-5)
