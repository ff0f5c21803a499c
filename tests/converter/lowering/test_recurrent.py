"""Recurrent layers stay loops, but for ONNX, which has them whole."""

from functools import partial

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

from tensorferry import pipeline
from tensorferry.ir import Builder
from tensorferry.passes.recognise_recurrent import recognise_recurrent
from tensorferry_exporters.onnx.nodes import value_of
from tests.support.cases import Model, assert_same_results, case, const, each, int64, noise, operand, tf_graph, tf_model
from tests.support.control import flow_graph, saved_model
from tests.support.targets import converted, run_module
from tests.support.tflite import run_lite

WHOLE = ("onnx.LSTM", "onnx.GRU", "onnx.RNN", "onnx.Loop")
pytestmark = pytest.mark.filterwarnings("ignore:Layer .* was passed an input with a mask")  # it does use the mask
TOLERANCE = {"rtol": 1e-4, "atol": 1e-5}


def onnx_layers(model):
    return [op.kind for op in converted(model.data, "onnx", **model.options).walk(*WHOLE)]


def built(kind, **options):
    seeded = keras.initializers.RandomUniform(-1, 1, seed=len(options))
    return kind(4, kernel_initializer=seeded, recurrent_initializer=seeded, bias_initializer=seeded, **options)


def sequences(kind, **options):
    return built(kind, return_sequences=True, **options)


X = noise(2, 5, 3, open=[0])
MASK = np.array([[1, 1, 1, 0, 0], [0, 0, 1, 1, 1], [1, 0, 0, 1, 0], [0, 0, 0, 0, 0], [1, 1, 1, 1, 1]], bool)
HOLES = operand(noise(5, 5, 3).array * MASK[..., None], open=[0])
KERAS = {
    "stacked": (
        lambda: [sequences(layers.LSTM, dropout=0.5), sequences(layers.GRU), built(layers.SimpleRNN)],
        X,
        ["LSTM", "GRU", "RNN"],
    ),
    "bidirectional, open time": (
        lambda: [layers.Bidirectional(sequences(layers.LSTM))],
        operand(X, open=[0, 1]),
        ["LSTM"],
    ),
    "other options": (
        lambda: [
            sequences(layers.GRU, reset_after=False, go_backwards=True, recurrent_activation="hard_sigmoid"),
            built(layers.LSTM, activation="relu", use_bias=False, implementation=1, return_state=True),
        ],
        X,
        ["GRU", "LSTM"],
    ),
    "masked": (
        lambda: [
            layers.Masking(),
            sequences(layers.GRU, go_backwards=True),
            sequences(layers.SimpleRNN, zero_output_for_mask=True),
            built(layers.LSTM, return_state=True),
        ],
        HOLES,
        ["GRU", "RNN", "LSTM"],
    ),
    "masked, both directions": (
        lambda: [layers.Masking(), layers.Bidirectional(sequences(layers.LSTM, return_state=True))],
        operand(HOLES, open=[0, 1]),
        ["LSTM"],
    ),
    "convolutional": (
        lambda: [
            built(partial(layers.ConvLSTM1D, kernel_size=2), return_sequences=True),
            layers.TimeDistributed(layers.Dense(2)),
        ],
        noise(2, 3, 4, 2, open=[0]),
        ["Loop"],
    ),
    "stateful": (lambda: [built(layers.LSTM, stateful=True)], noise(2, 5, 3), ["LSTM"]),
}


def keras_model(stack, x):
    y = first = keras.Input(batch_shape=x.declared_shape)
    for layer in stack:
        y = layer(y)
    return keras.Model(first, y)


@pytest.fixture(scope="module", params=KERAS)
def exported(request, tmp_path_factory):
    stack, x, kinds = KERAS[request.param]
    model = keras_model(stack(), x)
    owner = tf.Module()
    states = [state for layer in model.layers if getattr(layer, "stateful", False) for state in layer.states]
    owner.weights = [variable.value for variable in (*model.variables, *states)]
    return saved_model(tmp_path_factory.mktemp("keras"), owner, model, [x], calls=2), kinds


def test_keras_layers(exported, target):
    assert_same_results(exported[0], target, **TOLERANCE)


def test_onnx_gets_whole_keras_layers(exported):
    assert onnx_layers(exported[0]) == exported[1]


def test_a_whole_layer_is_its_own_decomposition(exported):
    model, module = exported[0], pipeline.read(exported[0].data, **exported[0].options)
    pipeline.to_core(module)
    recognise_recurrent(module)
    for actual, expected in zip(run_module(module, "core", model.calls), model.expected, strict=True):
        for got, wanted in zip(actual, expected, strict=True):
            np.testing.assert_allclose(got, wanted, **TOLERANCE)


def test_a_mask_holds_on_a_runtime_that_ignores_the_lengths(exported):
    """OpenVINO does, where a size is open."""
    model, module = exported[0], converted(exported[0].data, "onnx", **exported[0].options)
    for layer in module.walk(*WHOLE[:3]):
        if len(layer.operands) > 4:
            with Builder(layer.block, layer):
                layer.set_operand(4, value_of(None))
    for actual, expected in zip(run_module(module, "onnx", model.calls), model.expected, strict=True):
        for got, wanted in zip(actual, expected, strict=True):
            np.testing.assert_allclose(got, wanted, **TOLERANCE)


class JoinedCell:
    """All that TensorFlow 1's own loops ask of a cell."""

    output_size, state_size = 4, (4, 4)

    def zero_state(self, batch, dtype):
        return (tf.zeros([batch, 4], dtype),) * 2

    def __call__(self, row, state):
        h, c = joined_lstm(row, *state)
        return h, (h, c)


def dynamic_rnn(x, lengths=None):
    return tf.compat.v1.nn.dynamic_rnn(JoinedCell(), x, lengths, dtype=x.dtype)


def both_directions(x, lengths):
    return tf.compat.v1.nn.bidirectional_dynamic_rnn(JoinedCell(), JoinedCell(), x, lengths, dtype=x.dtype)


DYNAMIC = {
    "open time": (case(operand(X, open=[0, 1]), build=dynamic_rnn), ["LSTM"]),
    "lengths": (case(X, operand([2, 4], open=[0]), build=both_directions), ["Loop", "Loop"]),
}


@each(DYNAMIC)
def test_dynamic_rnn(row, generation, target):
    model = flow_graph(row[0], generation)
    assert_same_results(model, target, **TOLERANCE)
    assert onnx_layers(model) == row[1]


def test_one_row_is_broadcast_over_the_batch_of_the_state():
    model = flow_graph(case(noise(5, 1, 3, open=[1]), build=scanned(separate_rnn)), 1)
    assert onnx_layers(model) == ["RNN"]
    assert_same_results(model, "onnx", **TOLERANCE)


def test_a_decoder_starts_from_its_encoder(tmp_path):
    """Nothing says that the two batches are of one size."""
    inputs = [keras.Input((None, 3)), keras.Input((None, 3))]
    _, *state = built(layers.LSTM, return_state=True)(inputs[0])
    model = keras.Model(inputs, sequences(layers.LSTM)(inputs[1], initial_state=state))
    operands = [noise(2, length, 3, open=[0, 1]) for length in (4, 5)]
    exported = saved_model(tmp_path, model, lambda *xs: model(list(xs)), operands)
    assert_same_results(exported, "onnx", **TOLERANCE)


@pytest.mark.parametrize("options", [{}, {"go_backwards": True}, {"zero_output_for_mask": True}], ids=str)
def test_a_mask_and_a_first_state_that_are_inputs(options, tmp_path):
    """A sequence that is masked all through keeps its first state."""
    inputs = [keras.Input((None, 3)), keras.Input((None,), dtype="bool"), keras.Input((4,))]
    whole, last = (built(layers.GRU, return_sequences=each, return_state=True, **options) for each in (True, False))
    results = [each for layer in (whole, last) for each in layer(inputs[0], mask=inputs[1], initial_state=inputs[2])]
    model = keras.Model(inputs, results)
    operands = [noise(5, 5, 3, open=[1]), operand(MASK, open=[1]), noise(5, 4)]
    exported = saved_model(tmp_path, model, lambda *xs: model(list(xs)), operands)
    assert onnx_layers(exported) == ["GRU"]  # the two have the same weights
    assert_same_results(exported, "onnx", **TOLERANCE)


@pytest.fixture(scope="module")
def lite_lstm():
    x = noise(2, 5, 3)
    data = tf.lite.TFLiteConverter.from_keras_model(keras_model([sequences(layers.LSTM)], x)).convert()
    return Model(data, [[x.array]], run_lite(data, [[x.array]]))


def test_a_keras_layer_in_a_lite_model(lite_lstm, target):
    assert_same_results(lite_lstm, target, **TOLERANCE)


def weights(*shape, seed=0):
    return noise(*shape, low=-1, high=1, seed=seed).array


def scanned(step, states=1):
    """A loop as TensorFlow 1's dynamic_rnn builds it, over [time, batch, 3]."""
    return lambda x: tf.scan(lambda state, row: step(row, *state), x, (tf.ones([2, 4]),) * states)[0]


def joined_lstm(row, h, c, peephole=None, order=(0, 1, 2, 3)):
    sums = tf.split(tf.concat([row, h], 1) @ weights(7, 16) + weights(16), 4, axis=1)
    taken, news, kept, shown = (sums[at] for at in order)
    gate = lambda x: tf.clip_by_value(x * 0.2 + 0.5, 0, 1)  # noqa: E731
    c = c * gate(kept + 1) + gate(taken) * tf.tanh(news)
    return tf.tanh(c) * gate(shown if peephole is None else shown + c * peephole), c


def separate_rnn(row, h):
    return (tf.tanh(row @ weights(3, 4) + h @ weights(4, 4)),)


def joined_gru(row, h, flipped=False):
    reset, update = tf.split(tf.sigmoid(tf.concat([row, h], 1) @ weights(7, 8) + weights(8)), 2, axis=1)
    candidate = tf.tanh(tf.concat([row, reset * h], 1) @ weights(7, 4))
    return (update * candidate + (1 - update) * h if flipped else update * h + (1 - update) * candidate,)


def counted(x, start=0, stop=5, stride=1):
    step = lambda i, h: (i + stride, joined_gru(tf.gather(x, i), h)[0])  # noqa: E731
    return tf.while_loop(lambda i, h: i < stop, step, [start, tf.ones([2, 4])])[1]


def masked(x, states=2):
    """As Keras 2 writes it. Only so many of the states heed the mask."""

    def step(state, inputs):
        counts = tf.tile(inputs[1], [1, 4])
        new = joined_lstm(inputs[0], *state)
        return tuple(tf.where(counts, new[at], state[at]) if at < states else new[at] for at in (0, 1))

    return tf.scan(step, (x, x[..., :1] > 0), (tf.ones([2, 4]),) * 2)[0]


def loop(build, *kinds):
    return case(noise(5, 2, 3), build=build), list(kinds)


LOOPS = {
    "lstm": loop(scanned(joined_lstm, 2), "LSTM"),
    "gates in another order": loop(scanned(lambda *xs: joined_lstm(*xs, order=(3, 0, 1, 2)), 2), "LSTM"),
    "gru": loop(scanned(joined_gru), "GRU"),
    "counted": loop(counted, "GRU"),
    "masked": loop(masked, "LSTM"),
    "only the output is masked": loop(partial(masked, states=1), "Loop"),
    "peephole": loop(scanned(lambda *xs: joined_lstm(*xs, peephole=weights(4)), 2), "Loop"),
    "states swapped": loop(scanned(lambda *xs: joined_lstm(*xs)[::-1], 2), "Loop"),
    "update gate flipped": loop(scanned(lambda *xs: joined_gru(*xs, flipped=True)), "Loop"),
    "starts late": loop(lambda x: counted(x, start=1), "Loop"),
    "stops early": loop(lambda x: counted(x, stop=4), "Loop"),
    "skips": loop(lambda x: counted(x, stride=2), "Loop"),
}


@each(LOOPS)
def test_only_a_true_layer_is_recognised(row):
    model = flow_graph(row[0], 1)
    assert onnx_layers(model) == row[1]
    assert_same_results(model, "onnx", **TOLERANCE)


PARAMETERS = [const(weights(7, 16)), *(const(weights(4, seed=seed)) for seed in range(3)), const(weights(16))]
OPTIONS = {
    "plain": {"cell_clip": -1},
    "peepholes and clipping": {"cell_clip": 0.5, "use_peephole": True},
}


@each({name: case(noise(2, 3), noise(2, 4), noise(2, 4), *PARAMETERS, **attrs) for name, attrs in OPTIONS.items()})
def test_lstm_block_cell(row, target):
    assert_same_results(tf_model("LSTMBlockCell", row), target, **TOLERANCE)


@pytest.mark.parametrize("kind", ["BlockLSTM", "BlockLSTMV2"])
@each(
    {
        name: case(const(int64(5)), noise(5, 2, 3), noise(2, 4), noise(2, 4), *PARAMETERS, **attrs)
        for name, attrs in OPTIONS.items()
    }
)
def test_block_lstm(kind, row, target):
    assert_same_results(tf_model(kind, row), target, **TOLERANCE)


def short_block(count, x, c, h, w, wci, wcf, wco, b):
    """TensorFlow leaves its other results unset after the last step."""
    results = tf.raw_ops.BlockLSTM(seq_len_max=count, x=x, cs_prev=c, h_prev=h, w=w, wci=wci, wcf=wcf, wco=wco, b=b)
    return results.cs, results.h


@each({"short": case(int64(3), noise(5, 2, 3), noise(2, 4), noise(2, 4), *PARAMETERS)})
def test_block_lstm_gives_zeros_after_its_last_step(row, target):
    assert_same_results(tf_graph(short_block, row), target, **TOLERANCE)


@each({"cell": case(noise(2, 3), noise(2, 4), *(const(weights(*shape)) for shape in ([7, 8], [7, 4], [8], [4])))})
def test_gru_block_cell(row, target):
    assert_same_results(tf_model("GRUBlockCell", row), target, **TOLERANCE)
