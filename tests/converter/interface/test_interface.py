import numpy as np
import pytest
import tensorflow as tf

from tensorferry.errors import BadInput
from tensorferry.interface.records import FedTensors
from tensorferry.ir.verifier import verify_module
from tensorferry.pipeline import read
from tests.support.cases import Model, assert_same_results
from tests.support.reading import building, frozen, graph_def, interface, node, nodes_of, placeholder, v1

GRAPH = graph_def(
    placeholder("x", [None, 2]),
    placeholder("unused"),
    placeholder("bias"),
    node("hidden", "Tanh", "x"),
    node("logits", "AddV2", "hidden", "bias"),
    node("other", "Neg", "x"),
    node("done", "NoOp"),
)


@pytest.mark.parametrize(
    ("flags", "inputs", "outputs"),
    [
        ({}, ["x", "bias"], ["logits", "other"]),
        ({"outputs": ["other:0", "hidden"]}, ["x"], ["other", "hidden"]),
        ({"inputs": {"bias:0": None, "unused": None}}, ["bias", "unused", "x"], ["logits", "other"]),
        ({"inputs": {"hidden": [3, 2]}, "outputs": ["logits"]}, ["hidden", "bias"], ["logits"]),
        ({"fix": {"bias": 1}}, ["x"], ["logits", "other"]),
        ({"outputs": ["x"]}, ["x"], ["x"]),
    ],
)
def test_flags(flags, inputs, outputs):
    verify_module(module := read(GRAPH, **flags))
    assert interface(module) == (inputs, outputs)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ({"outputs": ["logist"]}, "did you mean 'logits'"),
        ({"outputs": ["logits:1"]}, "no output or tensor named"),
        ({"outputs": ["done"]}, "NoOp 'done' gives no tensor"),
        ({"inputs": {"x": None, "x:0": None}}, "the same tensor"),
        ({"inputs": {"x": [-2]}}, "out of range"),
        ({"fix": {"x": 1}}, r"shape \[\?,2\] is open"),
        ({"fix": {"bias": [1, 2, 3]}}, r"the shape \[3\], but it has \[2\]"),
        ({"fix": {"bias": "one"}}, "not float32"),
        ({"fix": {"bias": [[1], []]}}, "not float32"),
    ],
)
def test_mistakes(flags, words):
    with pytest.raises(BadInput, match=words):
        read(GRAPH, **flags)


def test_a_scalar_fills_the_shape():
    module = read(GRAPH, inputs={"x": [3, 2]}, fix={"x": 1.5})
    np.testing.assert_array_equal(module.attached(FedTensors).fixed["x"], np.full((3, 2), 1.5, "float32"), strict=True)
    assert interface(module)[0] == ["bias"]


@pytest.mark.parametrize(("dtype", "literal"), [("int32", 1.5), ("uint8", 256), ("bool", 2), ("string", 1)])
def test_a_fixed_value_is_never_rounded(dtype, literal):
    with building() as graph:
        tf.identity(v1.placeholder(dtype, [], "x"))
    with pytest.raises(BadInput, match=f"not {dtype}"):
        read(graph.as_graph_def(), fix={"x": literal})


def test_another_shape_makes_the_recorded_ones_void():
    with building() as graph:
        tf.function(lambda x: tf.cond(x[0] > 0, lambda: x, lambda: -x), autograph=False)(
            v1.placeholder("float32", [2], "x")
        )
    definition, x = graph.as_graph_def(add_shapes=True), np.float32([-1, 2, 3])
    module = read(definition, inputs={"x": [3]})
    assert all(result.type.shape != (2,) for op in module.walk() for result in op.results)
    assert module.notes == ["input 'x' is taken as [3], not as the [2] that the model declares"]
    assert_same_results(Model(definition, [[x]], [[-x]]), "core", inputs={"x": [3]})


def test_an_input_pipeline_ends_where_the_model_begins():
    with building() as graph:
        handle = v1.placeholder("string", [], "handle")
        image, extra = v1.data.Iterator.from_string_handle(handle, ("float32",) * 2, ([None, 3], [3])).get_next("next")
        scale = v1.placeholder_with_default(2.0, [], "scale")
        tf.add(v1.placeholder_with_default(image, [None, 3], "image") * scale, extra, "y")
    module = frozen(graph.as_graph_def(), outputs=["y"])
    assert interface(module)[0] == ["next:1", "image"]
    assert nodes_of(module)["scale"].name == "tf.PlaceholderWithDefault"


def test_what_tensorflow_leaves_unread_is_no_output():
    with building(old_control_flow=True) as graph:
        x = v1.placeholder("float32", [None], "x")
        chosen = tf.cond(x[0] > 0, lambda: x * v1.get_variable("w", [], use_resource=True), lambda: x)
        tf.identity(tf.while_loop(lambda i, y: i < 3, lambda i, y: [i + 1, y + x], [0, chosen])[1], "y")
        v1.summary.scalar("mean", tf.reduce_mean(x))
        tf.debugging.assert_positive(x)
        tf.constant(7, name="version")
        v1.train.Saver()
        v1.global_variables_initializer()
    assert interface(read(graph.as_graph_def())) == (["x"], ["y"])


def test_a_training_graph_lists_its_candidates():
    with building() as graph:
        logits = tf.add(v1.placeholder("float32", [1, 2], "x"), v1.get_variable("b", [2]), "logits")
        tf.argmax(logits, 1, name="best")
        loss = tf.nn.sparse_softmax_cross_entropy_with_logits(v1.placeholder("int32", [1]), logits)
        v1.train.AdamOptimizer().minimize(loss)
    with pytest.raises(BadInput, match=r"(?s)training graph.*--output; candidates are .*'best'.*'logits'"):
        read(graph.as_graph_def())


@pytest.fixture(scope="module")
def lite():
    module = tf.Module()
    serve = tf.function(lambda a, b: {"sum": tf.tanh(a, "inner") + b}, [tf.TensorSpec([2])] * 2, autograph=False)
    return tf.lite.TFLiteConverter.from_concrete_functions([serve.get_concrete_function()], module).convert()


def test_the_names_of_a_tflite_file(lite):
    inputs, outputs = interface(read(lite))
    a, b = sorted(inputs)
    assert a.endswith(":0")
    assert interface(read(lite, inputs={"b": None, a.removesuffix(":0"): None}, outputs=["sum"])) == ([b, a], outputs)
    inner = next(read(lite).walk("tfl.TANH")).result.source.name
    assert interface(read(lite, outputs=[inner])) == (inputs, [inner])
    verify_module(cut := read(lite, inputs={inner: None}))
    assert interface(cut) == ([inner, b], outputs)
    x = np.float32([1, 2])
    assert_same_results(Model(lite, [[x]], [[np.tanh(x) + 3]]), "core", fix={"b": 3})
