import tensorflow as tf

from tests.support.cases import assert_same_results, case, const, each, noise, tf_graph
from tests.support.tables import called
from tests.support.targets import converted
from tests.support.tflite import lite_graph, quantized, typed


def dilated(x, weights, *, rates, padding="SAME", op=tf.nn.convolution):
    def convolve(batches, _, padding):
        return op(batches, weights, strides=[1] * x.shape.rank, padding=padding)

    return tf.nn.with_space_to_batch(x, rates, padding, convolve, filter_shape=weights.shape) + 1


def by_hand(x, weights, *, crops, stride=1):
    batches = tf.space_to_batch(x, [2, 2], [[1, 1], [0, 2]])
    return tf.batch_to_space(tf.nn.relu(tf.nn.conv2d(batches, weights, stride, "SAME")), [2, 2], crops)


WEIGHTS = const(noise(3, 2, 2, 3))
FUSED = {
    "same": case(noise(2, 7, 8, 2), WEIGHTS, function=dilated, rates=[2, 3]),
    "valid": case(noise(1, 9, 8, 2), WEIGHTS, function=dilated, rates=[3, 2], padding="VALID"),
    "open sizes": case(noise(2, 7, 8, 2, open=[0, 1, 2]), WEIGHTS, function=dilated, rates=[2, 3]),
    "depthwise": case(noise(1, 7, 8, 2), WEIGHTS, function=dilated, rates=[2, 2], op=tf.nn.depthwise_conv2d),
    "one axis": case(noise(2, 11, 2), const(noise(3, 2, 4)), function=dilated, rates=[4]),
    "one open axis": case(noise(2, 11, 2, open=[0, 1]), const(noise(3, 2, 4)), function=dilated, rates=[4]),
    "padding and activation inside": case(noise(1, 4, 4, 2), WEIGHTS, function=by_hand, crops=[[0, 1], [0, 2]]),
}
KEPT = {
    "strided": case(noise(1, 4, 4, 2), WEIGHTS, function=by_hand, crops=[[0, 0], [0, 0]], stride=2),
    "more is cropped than padded": case(noise(1, 4, 4, 2), WEIGHTS, function=by_hand, crops=[[0, 0], [3, 0]]),
}


def is_fused(model):
    return not list(converted(model.data, "core", **model.options or {}).walk("core.space_to_batch"))


@each(FUSED | KEPT)
def test_results(row, target):
    assert_same_results(tf_graph(called, row), target, atol=1e-5)


@each(FUSED)
def test_is_one_convolution(row):
    assert is_fused(tf_graph(called, row))


def lite_dilated(graph, x, weights, bias):
    batches = graph.op("SPACE_TO_BATCH_ND", x, [2, 2], [[2, 3], [2, 2]])
    options = {"padding": "VALID", "stride_w": 1, "stride_h": 1, "fused_activation_function": "RELU"}
    result = graph.op("CONV_2D", batches, weights, bias, results=typed("int8", 9.0, -20), **options)
    return graph.op("BATCH_TO_SPACE_ND", result, [2, 2], [[0, 1], [0, 0]])


def test_quantized(target):
    x, weights = noise(1, 5, 4, 2, dtype="int8"), noise(3, 3, 3, 2, dtype="int8", low=-127)
    row = case(quantized(x, 0.5, 7), const(quantized(weights, 0.03)), const(quantized(noise(3, dtype="int32"), 0.015)))
    model = lite_graph(lite_dilated, row)
    assert is_fused(model)
    assert_same_results(model, target)
