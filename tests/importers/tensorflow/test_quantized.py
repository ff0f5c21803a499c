"""TensorFlow's own quantized ops. Ranges come from the inputs, so that nothing about them is folded."""

import inspect
from functools import partial

import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import text_format
from tensorflow.python.framework.tensor_util import try_evaluate_constant

from tests.support.cases import Model, assert_same_results, case, const, each, float32, noise, tf_graph, tf_model
from tests.support.draws import Draw, assert_exact, assert_exact_widely
from tests.support.targets import session_on
from tests.support.tflite import lite_model


@pytest.fixture(params=["core", "tosa", "onnx"])
def target(request):
    """A GraphDef keeps these ops as they are."""
    return request.param


def call(op, *operands, **attrs):
    function = getattr(tf.raw_ops, op)
    return function(**dict(zip(inspect.signature(function).parameters, operands)), **attrs)


def quantized(x):
    """As TensorFlow's graph rewriter did it. `narrow_range` only keeps oneDNN's kernel out, which differs."""
    return call("QuantizeV2", x, tf.reduce_min(x), tf.reduce_max(x), T=tf.quint8, mode="MIN_FIRST", narrow_range=True)


def requantized(results):
    return call("Requantize", *results, *call("RequantizationRange", *results), out_type=tf.quint8)


def shrunk(results):
    return call("QuantizeDownAndShrinkRange", *results, out_type=tf.quint8)


def outputs(results):
    return [call("Dequantize", *results, mode="MIN_FIRST"), *results[1:]]


def floats(draw, *shape):
    return draw.floats(*shape, low=-draw.scale(0.1, 9), high=draw.scale(0.1, 9))


def round_trip(mode, T, draw, axis=-1, narrow_range=False, **options):
    def graph(*operands):
        shared = {"mode": mode, "axis": axis, "narrow_range": narrow_range}
        results = call("QuantizeV2", *operands, T=T, **shared, **options)
        return [call("Dequantize", *results, **shared), *results[1:]]

    count = None if axis < 0 else 3
    ends = float32(-draw.scale(0.5, 3, count)), float32(draw.scale(0.3, 0.9, count) * 1.1)
    return tf_graph(graph, case(draw.floats(5, 3, 40), *ends))


def of_two(op, shapes, draw, second=np.asarray, then=requantized, **options):
    def graph(x, y):
        (x, *x_ends), (y, *y_ends) = quantized(x), quantized(y)
        return outputs(then(call(op, x, y, *x_ends, *y_ends, **options)))

    return tf_graph(graph, case(floats(draw, *shapes[0]), second(floats(draw, *shapes[1]))))


def of_one(op, draw, *constants, **options):
    def graph(x):
        x, *ends = quantized(x)
        return outputs(call(op, x, *constants, *ends, **options))

    return tf_graph(graph, case(floats(draw, 2, 7, 6, 3)))


def concat(draw):
    def graph(*parts):
        return outputs(call("QuantizedConcat", 1, *zip(*map(quantized, parts))))

    return tf_graph(graph, case(floats(draw, 3, 50), floats(draw, 3, 70), draw.floats(3, 9, low=-20, high=20)))


def symmetric(array):
    """Zero then lies halfway between two steps."""
    array.flat[:2] = np.abs(array).max() * np.float32([-1, 1])
    return const(array)


def wide_relu(results):
    return requantized(call("QuantizedRelu", *results, out_type=tf.qint32))


def from_a_fed_range(draw):
    """Nothing tells whether such a range is symmetric."""

    def graph(x, low, high):
        sums = tf.bitcast(x, tf.qint32)
        return [*outputs(wide_relu((sums, low, high))), *outputs(requantized((sums, low, high)))]

    high = float32(draw.scale(1, 90))
    return tf_graph(graph, case(draw.integers(300, "int32"), -high * float32(draw.rng.choice([1, 0.7])), high))


IMAGES, POOL = ((2, 7, 6, 3), (3, 2, 3, 4)), {"ksize": [1, 3, 2, 1], "strides": [1, 2, 1, 1], "padding": "SAME"}
ROWS = {
    **{
        f"{mode} {T.name}": partial(round_trip, mode, T, narrow_range=mode == "MIN_FIRST")
        for mode in ("MIN_COMBINED", "MIN_FIRST", "SCALED")
        for T in (tf.quint8, tf.qint8)
    },
    "MIN_COMBINED per channel": partial(round_trip, "MIN_COMBINED", tf.quint16, axis=1),
    "SCALED per channel": partial(round_trip, "SCALED", tf.qint8, axis=1, narrow_range=True, round_mode="HALF_TO_EVEN"),
    "too narrow a range": partial(round_trip, "MIN_FIRST", tf.qint16, ensure_minimum_range=5.0),
    "Conv2D": partial(of_two, "QuantizedConv2D", IMAGES, strides=[1, 2, 2, 1], padding="SAME"),
    "Conv2D with symmetric weights": partial(
        of_two, "QuantizedConv2D", IMAGES, second=symmetric, strides=[1, 1, 1, 1], padding="VALID", then=wide_relu
    ),
    "MatMul": partial(of_two, "QuantizedMatMul", ((9, 30), (30, 20)), second=const, then=shrunk),
    "MatMul transposed": partial(of_two, "QuantizedMatMul", ((30, 9), (20, 30)), transpose_a=True, transpose_b=True),
    "Mul": partial(of_two, "QuantizedMul", ((9, 30), (30,))),
    "Add": partial(of_two, "QuantizedAdd", ((9, 30), (30,))),
    "BiasAdd": partial(of_two, "QuantizedBiasAdd", ((9, 30), (30,)), out_type=tf.qint32),
    **{op: partial(of_one, f"Quantized{op}") for op in ("Relu", "Relu6")},
    "MaxPool": partial(of_one, "QuantizedMaxPool", **POOL),
    "Reshape": lambda draw: of_one("QuantizedReshape", draw, [-1, 9]),
    "Concat": concat,
    "Requantize from a fed range": from_a_fed_range,
}


@each(ROWS)
def test_quantized_op(row, target):
    """The end of a range that is next to zero has the errors of float64 in its last bits."""
    assert_exact(row, target, seeds=2, atol=1e-9)


@pytest.mark.slow
@each(ROWS)
def test_quantized_op_widely(row):
    assert_exact_widely(row, "core", atol=1e-9)


def test_quantized_average_rounds_down(target):
    """A session would take oneDNN's kernel, which rounds otherwise. Evaluating a constant takes the op's own."""

    def graph(x):
        return outputs(call("QuantizedAvgPool", *quantized(x), **POOL))

    x = floats(Draw(0), 2, 7, 6, 3)
    with tf.Graph().as_default():
        expected = [try_evaluate_constant(each) for each in graph(tf.constant(x))]
    assert_same_results(tf_graph(graph, case(x))._replace(expected=[expected]), target)


def test_the_zero_of_a_wide_range_follows_float64(target):
    """It is a tie, which falls one way or the other with the last digits of the range."""

    def graph(x, y, *reaches):
        zeros = [call("QuantizedAdd", quantized(x)[0], quantized(y)[0], 0.0, r, 0.0, r)[0] for r in reaches]
        return [tf.bitcast(zero, tf.int32) for zero in zeros]

    model = tf_graph(graph, case(float32([0, 1]), float32([0, 2]), *Draw(0).floats(12, low=0.1, high=30)))
    assert len({int(sums[0]) for sums in model.expected[0]}) == 2
    assert_same_results(model, target)


X, ENDS = noise(40, 3, low=-7, high=7), (const(float32([-1, 0, 0.5])), const(float32([3, 0, 4])))
FAKE = {
    "FakeQuantWithMinMaxArgs": case(X),
    "FakeQuantWithMinMaxArgs narrow": case(X, min=-0.3, max=5.1, num_bits=4, narrow_range=True),
    "FakeQuantWithMinMaxArgs at ties": case(np.arange(-9, 70, 0.125, "float32"), min=0.0, max=63.75),
    "FakeQuantWithMinMaxVars": case(X, float32(-2.2), float32(3.3), num_bits=12),
    "FakeQuantWithMinMaxVarsPerChannel": case(X, *ENDS),
    "QuantizeAndDequantizeV2 from its own range": case(X, const(0.0), const(0.0), num_bits=5),
    "QuantizeAndDequantizeV2": case(X, float32(-3), float32(1), range_given=True, round_mode="HALF_UP"),
    "QuantizeAndDequantizeV2 unsigned": case(X, const(0.0), const(4.0), range_given=True, signed_input=False),
    "QuantizeAndDequantizeV3": case(X, const(-1.0), const(5.0), const(6), narrow_range=True),
    "QuantizeAndDequantizeV4 per channel": case(X, *ENDS, axis=1),
}


@pytest.mark.parametrize("name", FAKE)
def test_fake_quantization(name, target):
    assert_same_results(tf_model(name.split()[0], FAKE[name]), target)


@pytest.mark.parametrize("range_given", [False, True])
def test_the_first_quantize_and_dequantize(range_given, target):
    """TensorFlow runs it only in a graph of a version before 22."""
    text = f"""
        node {{ name: "x" op: "Placeholder" attr {{ key: "dtype" value {{ type: DT_FLOAT }} }} }}
        node {{
          name: "y" op: "QuantizeAndDequantize" input: "x" attr {{ key: "T" value {{ type: DT_FLOAT }} }}
          attr {{ key: "range_given" value {{ b: {range_given} }} }}
          attr {{ key: "input_min" value {{ f: -3 }} }} attr {{ key: "input_max" value {{ f: 1 }} }}
        }}
        versions {{ producer: 21 }}"""
    definition, x = text_format.Parse(text, tf.compat.v1.GraphDef()), np.arange(-5, 5, 0.25, "float32") * 3 / 128
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(definition, name="")
    with session_on(graph) as session:
        expected = session.run(["y:0"], {"x:0": x})
    model = Model(definition.SerializeToString(), [[x]], [expected], options={"inputs": {"x": x.shape}})
    assert_same_results(model, target)


@pytest.mark.parametrize("target", ["core", "tosa", "onnx", "graphdef"])
def test_lite_fake_quantization(target):
    assert_same_results(lite_model("FAKE_QUANT", case(X, min=-0.3, max=5.1, num_bits=6)), target)
