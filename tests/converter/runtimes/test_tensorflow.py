"""Running TensorFlow models: what is allowed, and the ways in which they are loaded."""

import shutil

import numpy as np
import pytest
import tensorflow as tf
from flatbuffers import flexbuffers
from tensorflow.core.protobuf import saved_model_pb2

import tensorferry
from tensorferry import BadInput, CannotRun
from tensorferry.runtimes.tensorflow.harmless import is_harmless
from tensorferry.schemas.tf_ops import op_defs
from tests.support.cases import case, noise
from tests.support.command import command
from tests.support.graphs import graph_of, nodes, v1, values
from tests.support.tflite import LiteGraph

SPEC = tf.TensorSpec([2], name="x")


def test_no_op_with_outside_effects_is_called_harmless():
    words = "File", "Save", "Restore", "PyFunc", "Rpc", "Remote", "Dataset", "Reader", "Writer", "Debug", "Collective"
    words += "Send", "Recv", "Abort", "ImmutableConst", "Remap", "Proto", "XlaCallModule", "Symbolic", "Dump", "Sleep"
    assert [op for op in op_defs() if is_harmless(op) and any(word in op for word in words)] == []


def writes(path, x):
    with tf.control_dependencies([tf.io.write_file(str(path), "ran")]):
        return tf.identity(x)


def saved(folder, function, **attributes):
    module = tf.Module()
    for name, value in attributes.items():
        setattr(module, name, value)
    tf.saved_model.save(module, folder, tf.function(function, [SPEC]))
    return folder


WRITERS = {
    "at the top": writes,
    "in a call": lambda path, x: tf.function(lambda x: writes(path, x))(x),
    "in a branch of a call": lambda path, x: tf.function(
        lambda x: tf.cond(x[0] < 9, lambda: writes(path, x), lambda: x)
    )(x),
}


@pytest.mark.parametrize("writer", WRITERS.values(), ids=WRITERS)
def test_a_graph_writes_a_file_only_with_trust(writer, tmp_path):
    mark, path, out = tmp_path / "mark", tmp_path / "model.pb", tmp_path / "out.pb"
    path.write_bytes(
        graph_of(lambda: tf.abs(writer(mark, v1.placeholder(tf.float32, [2], "x")), "y")).SerializeToString()
    )
    said = command("convert", path, "-o", out, "--output", "y", code=4).stdout
    assert "WriteFile" in said and "--trust" in said
    assert "WriteFile" in command("run", path, "--output", "y", code=4).stderr
    assert out.exists() and not mark.exists()
    command("convert", path, "-o", out, "--output", "y", "--trust")
    assert mark.exists()


def test_the_converted_model_is_not_trusted_either(tmp_path):
    source, converted = (
        graph_of(lambda f=f: tf.abs(f(v1.placeholder(tf.float32, [2], "x")), "y"))
        for f in (tf.identity, lambda x: writes(tmp_path / "mark", x))
    )
    assert "WriteFile" in tensorferry.verify(source, converted).check.reason
    assert not (tmp_path / "mark").exists()


def test_an_op_that_the_outputs_do_not_need_is_no_obstacle(tmp_path):
    def build():
        tf.abs(tf.identity(writes(tmp_path / "mark", v1.placeholder(tf.float32, [2])), "cut"), "y")

    assert tensorferry.convert(graph_of(build), to="tosa", inputs={"cut": [2]}, outputs=["y"]).check.status == "passed"
    assert not (tmp_path / "mark").exists()


def test_what_loading_runs_is_checked_too(tmp_path):
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.float32, [2])
        init = tf.io.write_file(str(tmp_path / "mark"), "ran")
        v1.saved_model.simple_save(session, str(tmp_path / "model"), {"x": x}, {"y": tf.abs(x)}, init)
    with pytest.raises(CannotRun, match="WriteFile"):
        tensorferry.run(tmp_path / "model")
    assert not (tmp_path / "mark").exists()


def test_print_may_not_go_to_a_file(tmp_path):
    def build(stream):
        x = v1.placeholder(tf.float32, [2])
        with tf.control_dependencies([tf.raw_ops.PrintV2(input="ran", output_stream=stream)]):
            tf.abs(x, "y")

    assert tensorferry.run(graph_of(lambda: build("stderr")), outputs=["y"]).samples == 1
    with pytest.raises(CannotRun, match="PrintV2"):
        tensorferry.run(graph_of(lambda: build(f"file://{tmp_path}/mark")), outputs=["y"])


def test_only_the_models_own_checkpoint_is_restored(tmp_path):
    def serve(x):
        return (
            x
            + tf.raw_ops.RestoreV2(
                prefix=str(tmp_path / "other"), tensor_names=["a"], shape_and_slices=[""], dtypes=[tf.float32]
            )[0]
        )

    with pytest.raises(CannotRun, match=r"RestoreV2 .* not known to be harmless"):
        tensorferry.run(saved(tmp_path / "model", serve, weights=tf.Variable(1.0)))


def test_only_the_models_own_assets_are_read(tmp_path):
    (words := tmp_path / "words.txt").write_text("a\nb\n")

    def from_file(path):
        return tf.lookup.TextFileInitializer(
            path, tf.string, tf.lookup.TextFileIndex.WHOLE_LINE, tf.int64, tf.lookup.TextFileIndex.LINE_NUMBER
        )

    table = tf.lookup.StaticHashTable(from_file(str(words)), -1)
    model = saved(tmp_path / "model", lambda x: {"y": table.lookup(tf.where(x > 0, "b", "c"))}, table=table)
    words.unlink()
    assert tensorferry.run(model, np.float32([1, -1])).outputs["y"].tolist() == [1, -1]

    proto = (shutil.copytree(model, tmp_path / "stray") / "saved_model.pb").read_bytes()
    (tmp_path / "stray/saved_model.pb").write_bytes(proto.replace(b"words.txt", b"../../a.b"))
    with pytest.raises(BadInput, match="leads out of the model's folder"):
        tensorferry.verify(model, tmp_path / "stray")

    def build():
        table = v1.lookup.StaticHashTable(from_file(str(words)), -1)
        tf.identity(table.lookup(v1.placeholder(tf.string, [2])), "y")

    with pytest.raises(CannotRun, match="InitializeTableFromTextFile"):
        tensorferry.run(graph_of(build), outputs=["y"])


def test_a_flex_op_that_can_touch_files_is_never_run():
    options = {"custom_options": bytes(flexbuffers.Dumps(["ReadFile", "\x12\x08ReadFile"]))}
    model = LiteGraph().build(lambda graph, x: graph.op("FlexReadFile", x, **options), *case(noise(2)).operands).data()
    with pytest.raises(CannotRun, match="Flex op ReadFile is not known to be harmless"):
        tensorferry.run(model, trust=True)


def test_a_checkpoint_with_its_meta_file_runs(tmp_path):
    with tf.Graph().as_default(), v1.Session() as session:
        weights = v1.Variable([0.0, 0.0], use_resource=False)
        tf.multiply(v1.placeholder(tf.float32, [2], "x"), weights, "y")
        session.run(weights.assign([3.0, 4.0]))
        v1.train.Saver().save(session, str(tmp_path / "model.ckpt"))
    assert tensorferry.run(tmp_path / "model.ckpt.meta", np.ones(2), outputs=["y"]).outputs["y"].tolist() == [3, 4]


@pytest.mark.parametrize("with_writer", [False, True])
def test_a_model_that_no_session_can_set_up_runs_on_the_other_loader(with_writer, tmp_path):
    weights = tf.Variable([3.0, 4.0])
    extra = {"other": tf.function(lambda x: writes(tmp_path / "mark", x), [SPEC])} if with_writer else {}
    folder = saved(tmp_path / "model", lambda x: {"y": x * weights}, weights=weights, **extra)
    proto = saved_model_pb2.SavedModel.FromString((folder / "saved_model.pb").read_bytes())
    # As in some Keras exports, the signature reads a variable of which the graph restores only a copy.
    graph = proto.meta_graphs[0].graph_def
    graph.node.append(nodes(graph)["Variable"])
    graph.node[-1].name, graph.node[-1].attr["shared_name"].s = "original", b"original"
    nodes(graph)["StatefulPartitionedCall"].input[1] = "original"
    (folder / "saved_model.pb").write_bytes(proto.SerializeToString())
    if with_writer:
        with pytest.raises(CannotRun, match="WriteFile"):
            tensorferry.run(folder)
    else:
        assert tensorferry.run(folder, np.ones(2)).outputs["y"].tolist() == [3, 4]


def test_a_channels_first_graph_for_a_gpu_runs():
    def build():
        with tf.device("/device:GPU:0"):
            x = tf.nn.conv2d(v1.placeholder(tf.float32, [1, 3, 8, 8]), values(3, 3, 3, 4), 1, "SAME", "NCHW")
            x = tf.nn.bias_add(x, values(4), "NCHW")
            x = tf.nn.depthwise_conv2d(x, values(3, 3, 4, 2), [1, 1, 1, 1], "SAME", "NCHW")
            x = tf.nn.avg_pool2d(x, 2, 1, "SAME", "NCHW")
            x = tf.nn.conv2d_transpose(x, values(2, 2, 3, 8), [1, 3, 16, 16], 2, "SAME", "NCHW")
            tf.nn.max_pool2d(x, 2, 2, "VALID", "NCHW")

    check = tensorferry.convert(graph_of(build), to="onnx").check
    assert check.status == "passed", check.reason


def test_a_huge_result_does_not_exhaust_memory():
    model = graph_of(lambda: tf.fill([1 << 20, 1 << 20], v1.placeholder(tf.float32, [])))
    with pytest.raises(CannotRun, match="more memory"):
        tensorferry.run(model)


def test_the_serialized_settings_mean_what_their_names_say():
    from tensorferry.runtimes.tensorflow.programs import DEFAULT, PLAIN, TURNING

    default, plain, turning = (v1.ConfigProto(device_count={"GPU": 0}) for _ in range(3))
    plain.graph_options.optimizer_options.opt_level = v1.OptimizerOptions.L0
    plain.graph_options.rewrite_options.disable_meta_optimizer = True
    turning.graph_options.rewrite_options.cpu_layout_conversion = "NCHW_TO_NHWC"
    assert [*map(v1.ConfigProto.FromString, (DEFAULT, PLAIN, TURNING))] == [default, plain, turning]


def test_large_constants_and_strings_pass_through_the_c_library():
    weights = values(600, 600)

    def build():
        tf.matmul(v1.placeholder(tf.float32, [1, 600], "x"), weights, name="y")
        tf.strings.join([v1.placeholder(tf.string, [2], "words"), "!"], name="loud")

    data = {"x": np.eye(1, 600), "words": np.array([b"", b"a\0b" * 30], object)}
    outputs = tensorferry.run(graph_of(build), data).outputs
    np.testing.assert_array_equal(outputs["y"], weights[:1])
    assert outputs["loud"].tolist() == [b"!", b"a\0b" * 30 + b"!"]
