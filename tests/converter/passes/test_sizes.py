import tensorflow as tf

from tests.support.cases import assert_same_results, case, each, int32, int64, noise, tf_graph
from tests.support.ir_text import kinds
from tests.support.targets import converted

WEIGHTS = noise(4, 4).array


def test_each_size_is_measured_once():
    def layers(x):
        for _ in range(5):
            x = tf.tanh(tf.tensordot(x, WEIGHTS, 1)) + tf.gather(WEIGHTS, tf.range(tf.shape(x)[1]))
        return x

    model = tf_graph(layers, case(noise(2, 3, 4, open=[0, 1])))
    module = converted(model.data, "onnx", **model.options)
    assert [kinds(module).count(kind) for kind in ("Shape", "Range")] == [2, 1]
    # ONNX Runtime's symbolic shape inference follows a size through a Squeeze, and not through a Reshape.
    assert [op.operands[1].op.kind for op in module.walk("onnx.Range")] == ["Squeeze"]
    assert_same_results(model, "onnx", atol=1e-5)


def test_a_range_of_floats_up_to_a_size_has_that_size():
    model = tf_graph(lambda x: x * tf.range(tf.cast(tf.shape(x)[1], tf.float32)), case(noise(2, 3, open=[1])))
    main = converted(model.data, "core", **model.options).main
    assert main.body.results[0].shape == main.body.arguments[0].shape
    assert_same_results(model, "onnx")


def test_a_tensor_that_is_only_measured_is_not_computed():
    model = tf_graph(lambda x: tf.ones(tf.shape(tf.exp(x @ WEIGHTS))), case(noise(2, 4, open=[0])))
    assert "Exp" not in kinds(converted(model.data, "onnx", **model.options))
    assert_same_results(model, "onnx")


def test_a_size_that_the_data_leaves_to_be_worked_out():
    model = tf_graph(lambda x, sizes: tf.shape(tf.reshape(x, sizes) * 2), case(noise(6, 4, open=[0]), int32([-1, 2])))
    assert_same_results(model, "onnx")


def narrowed_and_widened(x):
    low = tf.cast(x, tf.int32)
    return tf.concat([low, [1]], 0), tf.cast(low, tf.int64)


def high_bits(x):
    joined = tf.concat([x, [1]], 0)
    return joined - tf.cast(tf.cast(joined, tf.int32), tf.int64)


# A few integers that are joined to a constant are followed as if they were a shape.
NOT_SIZES = {
    "a cast drops the high bits": (narrowed_and_widened, case(int64([2**32 + 5, 7]))),
    "it drops those of a constant": (lambda x: narrowed_and_widened(tf.concat([x, [2**32]], 0)), case(int64([7]))),
    "a cast of what is joined drops them too": (high_bits, case(int64([2**32 + 5, 7]))),
    "the data overflows": (lambda x: tf.concat([x, [1]], 0) * 1000003 % 1000003, case(int32([123456, 7]))),
    "the constant overflows": (lambda x: (tf.concat([x, [123456]], 0) * 1000003 % 97)[2], case(int32([5, 7]))),
}


@each(NOT_SIZES)
def test_integers_that_only_look_like_a_shape(row):
    assert_same_results(tf_graph(*row), "onnx")


def test_a_division_by_zero_in_a_branch_that_is_not_taken():
    def divided(x):
        return tf.cond(x[0] > 0, lambda: x, lambda: tf.concat([x[:1], [3]], 0) // [2, 0])

    assert_same_results(tf_graph(divided, case(int32([1, 7]))), "core")
