"""Small models that each need one of the quantizer's methods. The error is taken on samples that it has not seen."""

import numpy as np
import pytest
import tensorflow as tf

import tensorferry
from tests.support.cases import case, noise, tf_graph
from tests.support.control import saved_model
from tests.support.tflite import run_lite


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype("f")


def quantized(model, samples, **options):
    """The result, and its error over the spread of the float outputs."""
    calls = [list(each) for each in zip(*samples)]
    floats = tensorferry.convert(model.data, to="tflite", verify=False, **model.options).data
    data = [dict(zip(model.shapes, each)) for each in calls[:-20]]
    result = tensorferry.quantize(model.data, data=data, to="tflite", verify=False, **model.options, **options)
    if options.get("integer_io"):
        return result, None
    wanted, got = (np.array(run_lite(each, calls[-20:])) for each in (floats, result.conversion.data))
    return result, np.sqrt(np.mean((got - wanted) ** 2)) / wanted.std()


def one_input(build, *shape, **options):
    return quantized(tf_graph(build, case(noise(*shape))), [normal(120, *shape)], **options)


def widths(result):
    return {each.width for each in result.layers}


def test_int8_stays_where_it_is_enough():
    result, error = one_input(lambda x: tf.nn.relu(x @ normal(8, 64)) @ np.abs(normal(64, 64)), 1, 8)
    assert (widths(result), error < 0.03) == ({"int8"}, True)


def hard_swish(x):
    return x * tf.nn.relu6(x + 3) * (1 / 6)


@pytest.mark.parametrize(
    ("activation", "width"), [(tf.nn.relu, "int8"), (tf.nn.silu, "int8"), (tf.nn.silu, None), (hard_swish, None)]
)
def test_channels_of_unlike_ranges_all_keep_their_precision(activation, width):
    gains = np.float32([100, 1, 1, 30, 1, 1, 1, 1])

    def build(x):
        x = activation(tf.nn.conv2d(x, normal(1, 1, 4, 8) * gains, 1, "SAME"))
        x = tf.nn.depthwise_conv2d(x, normal(3, 3, 8, 1) / gains[:, None], [1] * 4, "SAME")
        return x + tf.reduce_mean(x, [1, 2], keepdims=True)

    assert one_input(build, 1, 6, 6, 4, activations=width)[1] < 0.06  # one set of steps for all gives 0.5


def test_only_the_sensitive_part_gets_int16():
    def build(x):
        offsets = np.float32([200] + [0] * 7)
        return tf.nn.relu((tf.abs(x + offsets) - offsets) @ normal(8, 64)) @ np.abs(normal(64, 256))

    result, error = one_input(build, 16, 8)
    assert (result.layers[0].width, result.layers[-1].width, error < 0.04) == ("int16", "int8", True)


SLOPES = np.linspace(-0.5, 0.5, 16, dtype="f")
FUNCTIONS = {
    "elu": tf.nn.elu,
    "prelu": lambda x: tf.nn.relu(x) - SLOPES * tf.nn.relu(-x),
    "hard swish": hard_swish,
    "clamp": lambda x: tf.clip_by_value(x, -1, 1),
    "squared difference": lambda x: tf.math.squared_difference(x, tf.reverse(x, [1])),
    "cube": lambda x: -(x**3) / 7,
    "shares": lambda x: tf.abs(x) / (tf.reduce_sum(tf.abs(x), 1, keepdims=True) + 1),
    "layer norm": lambda x: x / tf.sqrt(tf.reduce_mean(x * x, 1, keepdims=True) + 1e-5),
}


@pytest.mark.parametrize("function", FUNCTIONS.values(), ids=FUNCTIONS)
def test_ops_that_lack_a_kernel_are_written_with_others(function):
    result, error = one_input(function, 2, 16, activations="int16")
    assert (widths(result), error < 0.01) == ({"int16"}, True)


MASKS = {
    "added": lambda scores, kept: scores + (1 - tf.cast(kept, tf.float32)) * -1e9,
    "selected": lambda scores, kept: tf.where(kept, scores, -np.inf),
    "scaled afterwards": lambda scores, kept: tf.where(kept, scores, -1e9) / 32,
}


@pytest.mark.parametrize("masked", MASKS.values(), ids=MASKS)
def test_an_attention_mask_leaves_the_scores_their_precision(masked):
    def build(tokens):
        x = tf.gather(normal(20, 8), tokens)
        return tf.nn.softmax(masked(tf.matmul(x, x @ normal(8, 8) / 8, transpose_b=True), tokens[:, None] > 0)) @ x

    tokens = np.random.default_rng(0).integers(1, 20, (80, 1, 6), "i")
    tokens[::2, :, 4:] = 0
    assert quantized(tf_graph(build, case(tokens[0])), [tokens])[1] < 0.03


def test_an_lstm_is_unrolled(tmp_path):
    import keras

    keras.utils.set_random_seed(0)
    network = keras.Sequential([keras.Input((6, 4)), keras.layers.LSTM(8, return_sequences=True)])
    model = saved_model(tmp_path, network, network, [noise(1, 6, 4, open=[0])])
    result, error = quantized(model, [normal(120, 1, 6, 4)])
    assert ("WHILE" in result.conversion.target_ops, error < 0.04) == (False, True)


def test_state_is_kept_in_integers(tmp_path):
    owner = tf.Module()
    owner.frames, owner.level = tf.Variable(np.ones((3, 4), "f")), tf.Variable(np.zeros((1, 4), "f"))

    def step(x):
        frames = tf.concat([owner.frames, x], 0)
        owner.frames.assign(frames[1:])
        return owner.level.assign(0.9 * owner.level + tf.reshape(frames, [1, 16]) @ normal(16, 4))

    result, error = quantized(saved_model(tmp_path, owner, step, [noise(1, 4)]), [normal(300, 1, 4)])
    assert (result.conversion.target_ops["READ_VARIABLE"], error < 0.03) == (2, True)


def test_a_constant_that_is_joined_in_is_not_cut_off():
    assert (
        one_input(lambda x: tf.pad(x, [[0, 0], [1, 1]], constant_values=9.0) * 2, 2, 16, activations="int8")[1] < 0.02
    )


def test_an_op_stays_int8_if_the_npu_lacks_it_for_int16():
    result, _ = one_input(
        lambda x: tf.nn.gelu(x @ normal(8, 8)), 2, 8, activations="int16", npu="ethos-u85", integer_io=True, floor=0
    )
    assert [(each.op, each.width) for each in result.layers] == [("FULLY_CONNECTED", "int16"), ("GELU", "int8")]


def above_a_half(x):
    return tf.gather(x, tf.where(x > 0.5)[:, 0])


def test_an_output_whose_size_changes_with_rounding_is_refused():
    with pytest.raises(tensorferry.CannotConvert, match="its size depends on the values"):
        one_input(above_a_half, 200)


def test_the_report_leaves_out_a_tensor_whose_size_changes_with_rounding(tmp_path):
    assert one_input(lambda x: tf.reduce_sum(above_a_half(x)), 2000, report=tmp_path / "r.html", floor=0)[1] < 0.5
