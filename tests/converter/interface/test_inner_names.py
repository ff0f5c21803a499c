"""Tensors inside functions, the hints that name them, and inputs that declare no shape."""

import shlex

import numpy as np
import pytest
import tensorflow as tf

import tensorferry
from tensorferry.errors import BadInput, CannotConvert
from tensorferry.pipeline import read
from tests.support.cases import Model, assert_same_results
from tests.support.command import MODELS, command
from tests.support.graphs import graph_of, values
from tests.support.reading import building, interface, v1

ROWS, KERNEL = values(8, 4), values(3, 3, 3, 2)


def traced(function, *specs):
    return tf.function(function, specs or None, autograph=False)


def saved(folder, function, *specs, **tracked):
    module = tf.Module()
    module.tracked = tracked
    tf.saved_model.save(module, folder, traced(function, *specs))
    return folder


@pytest.fixture(scope="module")
def nested(tmp_path_factory):
    """Words are looked up in one function, and the layers are calls of another."""
    rows, calls = tf.Variable(ROWS), tf.Variable(0)
    table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["a", "b"], np.int64([1, 2])), 0)
    look_up = traced(lambda words: (tf.identity(table.lookup(words), "ids"), tf.strings.length(words)))
    layer = traced(lambda x: tf.tanh(x, "activation"))

    def serve(words):
        with tf.name_scope("embedding"):
            x = tf.gather(rows, look_up(words)[0], name="row")
        looped = tf.while_loop(
            lambda i, y: i < 2, lambda i, y: (i + 1, tf.negative(y, "flipped")), (0, layer(layer(x)))
        )
        return {"y": looped[1] * tf.cast(calls.assign_add(1), tf.float32)}

    spec = tf.TensorSpec([None], tf.string, "words")
    return saved(tmp_path_factory.mktemp("nested"), serve, spec, rows=rows, calls=calls, table=table)


def test_a_cut_leaves_out_the_lookup_and_keeps_the_state(nested, target):
    ids = np.int64([3, 5])
    y = np.tanh(np.tanh(ROWS[ids]))
    assert interface(read(nested, inputs=["ids"])) == (["ids"], ["y"])
    assert_same_results(Model(nested, [[ids], [ids]], [[y], [2 * y]]), target, inputs={"ids": [2]})


@pytest.mark.parametrize("name", ["row", "row:0", "embedding/row"])
def test_an_ending_names_a_tensor(nested, name):
    ids = np.int64([3, 5])
    assert_same_results(Model(nested, [[ids]], [[ROWS[ids]]]), "core", inputs={"ids": [2]}, outputs=[name])


def test_an_ending_that_is_not_unique_lists_names_that_are(nested):
    with pytest.raises(BadInput, match="2 tensors end in 'activation'") as caught:
        read(nested, outputs=["activation"])
    names = [name.strip("'") for name in caught.value.hint.partition(": ")[2].split(", ")]
    assert interface(read(nested, outputs=names))[1] == names


@pytest.mark.parametrize(("name", "words"), [("flipped", "inside a branch, a loop"), ("idz", "did you mean 'ids'")])
def test_mistakes(nested, name, words):
    with pytest.raises(BadInput, match=words):
        read(nested, outputs=[name])


def test_a_cut_model_is_checked():
    ends = [op.result.source.name for op in read(MODELS / "digits").walk("tf.Conv2D")]
    result = tensorferry.convert(MODELS / "digits", to="onnx", inputs=ends[:1], outputs=ends[1:])
    assert ([each.name for each in (*result.inputs, *result.outputs)], result.check.status) == (ends, "passed")


def from_examples(examples):
    features = {"x": tf.io.FixedLenFeature([8], tf.float32), "city": tf.io.FixedLenFeature([], tf.string)}
    parsed = tf.io.parse_example(examples, features)
    return parsed["x"] @ ROWS + tf.gather(ROWS, tf.strings.to_hash_bucket_strong(parsed["city"], 8, [1, 2]))


def picture(data):
    return tf.image.resize(tf.io.decode_jpeg(data, channels=3), (6, 6)) / 255


def from_one_picture(data):
    return tf.nn.conv2d(picture(data)[None], KERNEL, 1, "SAME")


def from_pictures(data):
    return tf.nn.conv2d(tf.map_fn(picture, data, fn_output_signature=tf.float32), KERNEL, 1, "SAME")


def from_sound(data):
    audio, rate = tf.audio.decode_wav(data, 1, 800)
    energy = tf.raw_ops.AudioSpectrogram(input=audio, window_size=400, stride=200, magnitude_squared=True)
    return tf.raw_ops.Mfcc(spectrogram=energy, sample_rate=rate)


SERVED = {from_sound: [], from_examples: [None], from_one_picture: [], from_pictures: [None]}


@pytest.mark.parametrize("form", ["savedmodel", "graphdef"])
@pytest.mark.parametrize("serve", SERVED)
def test_the_refusal_gives_a_command_that_works(serve, form, tmp_path):
    model = tmp_path / "a model"
    if form == "savedmodel":
        saved(model, serve, tf.TensorSpec(SERVED[serve], tf.string, "data"))
    else:
        model.write_bytes(graph_of(lambda: serve(v1.placeholder(tf.string, SERVED[serve], "data"))).SerializeToString())
    for output, *flags in [tmp_path / "m.onnx", "--opset", "20"], [tmp_path / "m.mlir"]:
        *_, words = command("convert", model, "-o", output, *flags, code=3).stderr.splitlines()
        program, *arguments = shlex.split(words)
        assert program == "tensorferry" and set(flags) <= set(arguments)
        printed = command(*arguments).stdout
        assert "passed" in printed and "string" not in printed


def test_the_name_in_a_refusal_is_accepted(tmp_path):
    model = saved(tmp_path, lambda x: tf.tanh(tf.random.shuffle(tf.exp(x))), tf.TensorSpec([4], name="x"))
    with pytest.raises(CannotConvert) as caught:
        tensorferry.convert(model, to="tosa")
    assert tensorferry.convert(model, to="tosa", inputs=caught.value.blockers[0].nodes).check.status == "passed"


READERS = {
    (None, None, None, 3): lambda x: tf.nn.conv2d(
        tf.nn.max_pool2d(x / 255 - np.ones((1, 1, 1, 3)), 2, 2, "SAME"), KERNEL, 1, "SAME"
    ),
    (None, None, 3): lambda x: traced(lambda x: tf.nn.conv2d(tf.expand_dims(x, 0), KERNEL, 1, "SAME"))(x),
    (None, 8): lambda x: tf.raw_ops.MatMul(a=tf.nn.relu(x), b=ROWS),
    (None, None): lambda x: tf.transpose(x, [1, 0]),
    None: lambda x: tf.raw_ops.MatMul(a=x * ROWS.T, b=ROWS),
}


@pytest.mark.parametrize("shape", READERS, ids=str)
def test_a_shape_follows_from_the_readers(shape):
    module = read(graph_of(lambda: READERS[shape](v1.placeholder(tf.float32, name="x"))))
    assert module.main.body.arguments[0].type.known_sizes == shape


def test_a_condition_is_a_scalar():
    with building(old_control_flow=True) as graph:
        x = v1.placeholder(tf.float32, [2], "x")
        tf.identity(tf.cond(v1.placeholder(tf.bool, name="negates"), lambda: -x, lambda: x), "y")
    result = tensorferry.convert(graph.as_graph_def(), to="onnx")
    assert (result.inputs[1].shape, result.check.status) == ((), "passed")
