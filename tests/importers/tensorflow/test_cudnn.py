"""No CPU can run cuDNN's layers, so they are held against the Keras layers that have the same weights."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import tensorferry
from tests.support.cases import Model, assert_same_results
from tests.support.graphs import graph_of, v1, values

X, UNITS = values(3, 5, 2), 4
LAYERS = {
    "lstm": (keras.layers.LSTM, [0, 1, 2, 3]),
    "gru": (keras.layers.GRU, [1, 0, 2]),
    "rnn_tanh": (keras.layers.SimpleRNN, [0]),
    "rnn_relu": (lambda *units, **options: keras.layers.SimpleRNN(*units, "relu", **options), [0]),
}


def in_keras(mode, depth, ways, lengths, firsts):
    """The outputs and the last states, with the weights packed as cuDNN has them. Each row is run alone."""
    make, gates = LAYERS[mode]
    rows, lasts, matrices, biases = [x[:length] for x, length in zip(X, lengths)], [], [], []
    for level in range(depth):
        outputs = []
        for way, step in enumerate((1, -1)[:ways]):
            layer, at = make(UNITS, return_sequences=True, return_state=True, unroll=True), level * ways + way
            layer.build((1, 5, rows[0].shape[1]))
            layer.set_weights([values(*each.shape, seed=at) / 2 for each in layer.weights])
            *kernels, bias = layer.get_weights()
            matrices += [np.split(kernel.T, len(gates))[gate] for kernel in kernels for gate in gates]
            halves = bias if mode == "gru" else [bias / 4, bias * 0.75]
            biases += [np.split(half, len(gates))[gate] for half in halves for gate in gates]
            states = [[tf.constant(first[at, row : row + 1]) for first in firsts] for row in range(len(X))]
            results = [layer(x[None, ::step], initial_state=state) for x, state in zip(rows, states)]
            outputs.append([each[0].numpy()[0, ::step] for each in results])
            lasts.append(np.concatenate([each[1:] for each in results], 1))
        rows = [np.concatenate(each, 1) for each in zip(*outputs)]
    padded = np.stack([np.pad(row, ((0, 5 - len(row)), (0, 0))) for row in rows])
    return [padded, *np.stack(lasts, 1)], np.concatenate([each.ravel() for each in matrices + biases])


CASES = {
    "lstm": ("CudnnRNN", "lstm", 1, 1, None),
    "two layers both ways": ("CudnnRNNV2", "gru", 2, 2, None),
    "plain": ("CudnnRNN", "rnn_tanh", 2, 1, None),
    "padded lstm": ("CudnnRNNV3", "lstm", 2, 2, [5, 2, 3]),
    "padded gru": ("CudnnRNNV3", "gru", 1, 1, [1, 5, 3]),
    "padded and plain": ("CudnnRNNV3", "rnn_relu", 1, 2, [4, 5, 3]),
}


@pytest.fixture(scope="module", params=CASES.values(), ids=CASES)
def model(request):
    op, mode, depth, ways, lengths = request.param
    firsts = [values(depth * ways, len(X), UNITS, seed=seed) for seed in range(1 + (mode == "lstm"))]
    expected, parameters = in_keras(mode, depth, ways, lengths or [5] * len(X), firsts)

    def build():
        x = tf.transpose(v1.placeholder("float32", X.shape, "x"), [1, 0, 2])
        extra = {"sequence_lengths": v1.placeholder("int32", [len(X)], "lengths")} if lengths else {}
        direction = "bidirectional" if ways == 2 else "unidirectional"
        y, *states = getattr(tf.raw_ops, op)(
            input=x,
            input_h=firsts[0],
            input_c=firsts[-1],
            params=parameters,
            rnn_mode=mode,
            direction=direction,
            **extra,
        )
        for at, result in enumerate([tf.transpose(y, [1, 0, 2]), *states[: len(firsts)]]):
            tf.identity(result, f"y{at}")

    return Model(graph_of(build).SerializeToString(), [[X, np.int32(lengths)] if lengths else [X]], [expected])


@pytest.mark.parametrize("target", ["core", "tosa", "onnx"])
def test_it_gives_what_keras_does(model, target):
    assert_same_results(model, target, atol=1e-5)


def test_rows_of_full_length_are_one_plain_layer():
    def build():
        x = v1.placeholder("float32", [None, None, 2], "x")
        zeros, lengths = tf.zeros([tf.shape(x)[0], 1, UNITS]), tf.fill(tf.shape(x)[:1], tf.shape(x)[1])
        operands = {"input_h": zeros, "input_c": zeros, "params": values(128), "sequence_lengths": lengths}
        tf.identity(tf.raw_ops.CudnnRNNV3(input=x, time_major=False, **operands)[0], "y")

    result = tensorferry.convert(graph_of(build), to="onnx")
    assert result.target_ops["LSTM"] == 1 and "Where" not in result.target_ops
    assert result.check.status == "not run" and "no CPU kernel" in result.check.reason
