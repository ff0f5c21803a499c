"""The builtin ops that a TensorFlow model becomes. Each model is also run, and compared with TensorFlow."""

import numpy as np
import pytest
import tensorflow as tf

import tensorferry
from tensorferry.errors import CannotConvert
from tests.support.cases import assert_same_results, case, const, float32, int32, int64, noise, tf_graph, tf_model
from tests.support.ir_text import kinds
from tests.support.targets import converted
from tests.support.tflite import run_lite

W, BIAS = noise(3, 3, 4, 4).array, noise(4).array
IMAGE, OPEN_IMAGE = noise(2, 4, 4, 4), noise(2, 4, 4, 4, open=[0])


def heads(x):
    return tf.einsum("abc,cde->abde", x, W[0].transpose(1, 0, 2)) + W[1, 0, :3]


def by_its_shape(x):
    batch, height, width, _ = tf.unstack(tf.shape(x))
    return tf.reshape(x, [batch, height * width, 2, 2])


# What is built, on which input, and its ops.
FORMS = {
    "a bias and an activation": (lambda x: tf.nn.relu6(tf.nn.conv2d(x, W, 1, "SAME") + BIAS), IMAGE, ["CONV_2D"]),
    "padding that is SAME": (
        lambda x: tf.nn.conv2d(tf.pad(x, [[0, 0], [0, 1], [0, 1], [0, 0]]), W, 2, "VALID"),
        IMAGE,
        ["CONV_2D"],
    ),
    "one dimension": (
        lambda x: tf.nn.relu(tf.nn.conv1d(x, W[0], 1, "SAME") + BIAS),
        noise(1, 5, 4),
        ["RESHAPE", "CONV_2D", "RESHAPE"],
    ),
    "a dense layer": (lambda x: tf.nn.relu(x @ W[0, 0] + BIAS), noise(2, 3, 4, open=[0]), ["FULLY_CONNECTED"]),
    "an einsum into heads": (heads, noise(2, 5, 4), ["FULLY_CONNECTED", "RESHAPE"]),
    "attention scores": (lambda x: tf.matmul(x, x, transpose_b=True), noise(2, 3, 4), ["BATCH_MATMUL"]),
    "hard swish": (lambda x: x * tf.nn.relu6(x + 3) / 6, IMAGE, ["HARD_SWISH"]),
    "a hard sigmoid": (lambda x: tf.nn.relu6(tf.nn.conv2d(x, W, 1, "SAME") + 3) / 6, IMAGE, ["CONV_2D", "MUL"]),
    "a pool of one pixel": (
        lambda x: tf.nn.conv2d(tf.nn.avg_pool2d(x, 1, 2, "VALID"), W[:1, :1], 1, "SAME"),
        noise(1, 5, 4, 4),
        ["CONV_2D"],
    ),
    "a tensordot": (lambda x: tf.tensordot(x, W[0, 0], 1) + BIAS, noise(2, 3, 4, open=[0, 1]), ["FULLY_CONNECTED"]),
    "one branch after the other": (
        lambda x: (lambda a, b: tf.exp(a) * tf.tanh(b))(tf.sin(x), tf.cos(x)),
        IMAGE,
        ["SIN", "EXP", "COS", "TANH", "MUL"],
    ),
    "GELU": (tf.nn.gelu, IMAGE, ["GELU"]),
    "Keras's PReLU": (lambda x: tf.nn.relu(x) + -BIAS * tf.nn.relu(-x), IMAGE, ["PRELU"]),
    "PReLU by an absolute value": (lambda x: tf.nn.relu(x) + BIAS * (x - abs(x)) * 0.5, IMAGE, ["PRELU"]),
    "the row of the greatest entry": (
        lambda x: tf.argmax(x, 1) // 3,
        noise(2, 9),
        ["ARG_MAX", "CAST", "FLOOR_DIV", "CAST"],
    ),
    "a squared difference": (lambda x: tf.math.squared_difference(x, BIAS), IMAGE, ["SQUARED_DIFFERENCE"]),
    "the shape of a fixed input": (by_its_shape, IMAGE, ["RESHAPE"]),
    "one open size": (by_its_shape, OPEN_IMAGE, ["RESHAPE"]),
    "a transform": (lambda x: tf.math.real(tf.signal.rfft(x)), noise(2, 8), ["RESHAPE", "RFFT2D", "REAL", "RESHAPE"]),
}
ROWS = {name: case(operand) for name, (_, operand, _) in FORMS.items()}


@pytest.mark.parametrize("name", FORMS)
def test_forms(name):
    model = tf_graph(FORMS[name][0], ROWS[name])
    assert kinds(converted(model.data, "tflite", **model.options)) == FORMS[name][2]
    assert_same_results(model, "tflite", atol=1e-5)


def test_open_sizes_are_measured_once_on_the_input_in_32_bits():
    model = tf_graph(lambda x: by_its_shape(tf.exp(x)), case(noise(2, 3, 5, 4, open=[0, 1, 2])))
    module = converted(model.data, "tflite", **model.options)
    assert "CAST" not in kinds(module)
    assert [op.operands[0] for op in module.walk("tfl.SHAPE")] == module.main.body.arguments
    assert_same_results(model, "tflite")


def test_mixed_precision_is_fused_in_float32():
    def function(x):
        y = tf.cast(tf.nn.conv2d(tf.cast(x, tf.float16), W.astype(np.float16), 1, "SAME"), tf.float32)
        return tf.nn.relu(tf.cast(y * BIAS + 1, tf.float16))

    model = tf_graph(function, case(IMAGE))
    assert kinds(converted(model.data, "tflite", **model.options)) == ["CONV_2D", "CAST"]
    assert_same_results(model, "tflite", rtol=2e-3, atol=2e-2)


def test_a_half_is_rounded_where_that_shows():
    def function(x):
        half = tf.reshape(tf.cast(x, tf.float16), [2, 1])
        return tf.equal(half, 0.1), tf.floor(half), tf.cast(tf.cast(x, tf.float16), tf.float32)

    assert_same_results(tf_graph(function, case(float32([0.1, 0.99999]))), "tflite", rtol=0, atol=0)


def test_bfloat16_ends_are_float32():
    model = tf_graph(lambda x: x * x, case(float32([1.5, -3]).astype(tf.bfloat16.as_numpy_dtype)))
    result = tensorferry.convert(model.data, to="tflite", verify=False, **model.options)
    np.testing.assert_equal(run_lite(result.data, [[float32([1.5, -3])]]), [[[2.25, 9]]])
    assert "float32 in the file" in result.notes[0]


def test_a_large_constant_that_repeats_itself_is_not_stored():
    model = tf_graph(lambda x: tf.concat([x, tf.ones([1000, 400])], 0), case(noise(1, 400)))
    module = converted(model.data, "tflite", **model.options)
    assert max(op.result.constant.size for op in module.walk("tfl.const")) < 10
    assert_same_results(model, "tflite")


SEVEN = noise(2, 3, 2, 3, 2, 3, 2)
MANY_AXES = {
    "broadcast": (
        lambda x: x * tf.constant(noise(3, 1, 1, 1).array) + tf.constant(noise(2, 1, 1, 1, 1, 1, 1).array),
        SEVEN,
    ),
    "transpose": (lambda x: [tf.transpose(x), tf.transpose(x, [0, 1, 4, 5, 2, 3, 6])], SEVEN),
    "slice and join": (lambda x: tf.concat([x[:, 1:, ..., ::2, :], x[:, :2, ..., :2, ::-1]], 2), SEVEN),
    "pad": (lambda x: tf.pad(x, [[0, 1], [0, 0], [1, 0], [0, 0], [0, 0], [2, 1]]), noise(2, 3, 2, 3, 2, 3, open=[0])),
    "reduce": (lambda x: [tf.reduce_sum(x, [1, 4]), tf.reduce_max(x, 0, keepdims=True)], SEVEN),
    "product": (lambda x: tf.matmul(x, x[:1, :, :1], transpose_b=True), noise(2, 3, 2, 2, 3, 4)),
    "dense layer": (lambda x: x @ noise(2, 3).array, SEVEN),
}


@pytest.mark.parametrize(("function", "x"), MANY_AXES.values(), ids=MANY_AXES)
def test_no_kernel_gets_more_than_five_axes(function, x):
    model = tf_graph(function, case(x))
    for op in converted(model.data, "tflite", **model.options).walk():
        assert op.kind in ("RESHAPE", "BROADCAST_TO", "return") or all(each.rank <= 5 for each in op.operands)
    assert_same_results(model, "tflite", atol=1e-5)


WIDE = int64([-(2**63), -(2**62) - 5, -7, 0, 2**40 + 3, 2**63 - 1])


@pytest.mark.parametrize("op", ["FloorDiv", "TruncateDiv", "FloorMod", "BitwiseAnd", "BitwiseOr", "BitwiseXor"])
def test_64_bits(op):
    divisors = int64([-(2**63), -(2**35), -3, 1, 2, 10, 2**62 + 1, 2**63 - 1])
    assert_same_results(tf_model(op, case(WIDE[:, None], divisors)), "tflite")


@pytest.mark.parametrize("amount", [int64([0, 1, 32, 62, 63]), const(int64(63)), const(int64(62))])
def test_64_bits_are_shifted_by_any_amount(amount):
    assert_same_results(tf_model("RightShift", case(WIDE[:, None], amount)), "tflite")


PAST_32_BITS = {
    "a large factor": lambda n: n * 1_000_000 // 7,
    "a large offset": lambda n: (n + 2**40) // 3,
    "a power": lambda n: n * n * n // 7,
    "a large dividend": lambda n: 2**40 // n,
    "a large divisor": lambda n: n // (2**32 + 1),
    "a sum past 53 bits": lambda n: tf.reduce_sum(tf.stack([n * 2**45 + 1, n])),
}


@pytest.mark.parametrize("target", ["tflite", "onnx"])
@pytest.mark.parametrize("function", PAST_32_BITS.values(), ids=PAST_32_BITS)
def test_arithmetic_on_a_size_may_pass_32_bits(function, target):
    assert_same_results(tf_graph(lambda x: function(tf.shape(x, tf.int64)[0]), case(noise(5000, open=[0]))), target)


def test_the_milliseconds_of_a_long_recording():
    model = tf_graph(lambda x: tf.shape(x, tf.int64)[0] * 1000 // 44100, case(noise(2_200_000, open=[0])))
    assert_same_results(model, "tflite")


def test_data_that_is_joined_to_a_constant_is_no_size():
    assert_same_results(tf_graph(lambda x: tf.concat([x, [1]], 0) // 7, case(int64([2**40 + 5, 7]))), "tflite")


def test_ordinary_sizes_are_divided_without_a_loop():
    def function(x, y):
        batch, height, width, _ = tf.unstack(tf.shape(x, tf.int64))
        return (height * width * 3 + 1) // batch, tf.reshape(x, [tf.shape(y)[0], -1])

    model = tf_graph(function, case(noise(2, 3, 1, 70000, open=[0, 1, 2]), noise(3, open=[0])))
    assert "WHILE" not in kinds(converted(model.data, "tflite", **model.options))
    assert_same_results(model, "tflite")


def test_a_product_of_no_terms_is_zero():
    assert_same_results(tf_model("MatMul", case(noise(3, 0), noise(0, 2))), "tflite")


def test_a_branch_may_return_what_litert_works_out_early():
    def function(x, flag):
        return tf.cond(flag, lambda: [tf.shape(x), tf.constant(2.0)], lambda: [tf.shape(x) * 2, x[0, 0]])

    for flag in True, False:
        assert_same_results(tf_graph(function, case(noise(2, 3, open=[0]), np.bool_(flag))), "tflite")


def test_a_loop_may_swap_its_values_and_set_them_to_constants():
    def function(x, count):
        def step(i, a, b, c, d):
            return i + 1, b, a, tf.ones(3), b

        return tf.while_loop(lambda i, *_: i < count, step, [0, x, -x, x * 2, x * 3])

    assert_same_results(tf_graph(function, case(noise(3), int32(3))), "tflite")


def test_outputs_that_are_inputs_constants_or_each_other_have_their_own_names():
    model = tf_graph(lambda x: [x, x, tf.constant([1.0, 2.0]), -x, -x], case(noise(2)))
    assert len(set(converted(model.data, "tflite", **model.options).main.body.results)) == 5
    assert_same_results(model, "tflite")


def test_every_blocker_is_listed_also_those_in_a_loop():
    def function(x):
        wide = tf.cast(x, tf.float64)
        return tf.exp(wide), tf.while_loop(lambda y: y[0] < 9, lambda y: [tf.cast(tf.sin(wide), y.dtype) + y + 2], [x])

    model = tf_graph(function, case(float32([0.5])))
    with pytest.raises(CannotConvert) as refusal:
        converted(model.data, "tflite", **model.options)
    assert {blocker.op for blocker in refusal.value.blockers} == {"Exp", "Sin"}


def test_an_integer_convolution_is_exact():
    row = case(noise(1, 4, 4, 40, dtype="int32", low=-30000, high=30000), const(noise(3, 3, 40, 2, dtype="int32")))
    assert_same_results(tf_graph(lambda x, w: tf.nn.conv2d(x, w, 1, "SAME"), row), "tflite")
