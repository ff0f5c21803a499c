import pytest
import tensorflow as tf

import tensorferry
from tests.support.command import MODELS
from tests.support.graphs import assert_same_outputs, graph_of, nodes, op_counts, rewritten, v1, values

FUSE = {"enable": ["fuse-swish"]}


def graph_with(function, dtype=tf.float32, device="/device:CPU:0"):
    def build():
        with tf.device(device):
            function(v1.placeholder(dtype, [2, 8], "x"))

    return graph_of(build)


def swish(x):
    return tf.multiply(tf.sigmoid(x), x, "y")


def across_a_split(x):
    first, second = tf.split(x, 2)
    return tf.multiply(tf.sigmoid(first), second, "y")


@pytest.mark.parametrize("function", [swish, lambda x: tf.multiply(x, tf.sigmoid(x), "y")])
def test_either_order_is_fused_under_the_name_of_the_mul(function):
    graph = graph_with(function)
    fused = rewritten(graph, **FUSE)
    assert [(node.name, node.op) for node in fused.node] == [("x", "Placeholder"), ("y", "_MklSwish")]
    assert (fused.node[1].device, fused.node[1].attr) == ("/device:CPU:0", nodes(graph)["y"].attr)
    assert_same_outputs(graph, fused, ["y:0"], {"x:0": values(2, 8)})


@pytest.mark.parametrize(
    ("graph", "options", "count"),
    [
        (lambda: graph_with(swish, tf.bfloat16), FUSE, 1),
        (lambda: graph_with(swish, device=""), FUSE | {"device": "CPU:0"}, 1),
        (lambda: graph_with(swish), {}, 0),
        (lambda: graph_with(swish, tf.float16), FUSE, 0),
        (lambda: graph_with(swish, tf.float64), FUSE, 0),
        (lambda: graph_with(swish, device=""), FUSE, 0),
        (lambda: graph_with(swish, device="/device:GPU:0"), FUSE | {"device": "CPU:0"}, 0),
        (lambda: graph_with(across_a_split), FUSE, 0),
    ],
)
def test_when_it_is_fused(graph, options, count):
    assert op_counts(rewritten(graph(), **options))["_MklSwish"] == count


def test_only_nodes_without_a_device_are_placed():
    graph = graph_with(swish, device="")
    graph.node[1].device = "/device:GPU:0"
    devices = [node.device for node in rewritten(graph, device="cpu:0").node]
    assert devices == ["/device:CPU:0", "/device:GPU:0", "/device:CPU:0"]


def test_control_inputs_and_other_readers_are_kept():
    def build(x):
        with tf.control_dependencies([tf.no_op("first")]):
            gate = tf.sigmoid(x, "gate")
        with tf.control_dependencies([tf.no_op("second")]):
            tf.multiply(gate, x, "y")
        tf.negative(gate, "other")

    alone, shared = (nodes(rewritten(graph_with(build), outputs=each, **FUSE)) for each in (["y"], ["y", "other"]))
    assert set(alone["y"].input) == set(shared["y"].input) == {"x", "^first", "^second"}
    assert "gate" not in alone and shared["gate"].input == ["x", "^first"]


def test_every_swish_of_a_keras_export_is_fused_and_read_back(tmp_path):
    unplaced = tensorferry.convert(MODELS / "digits", to="graphdef", verify=False, **FUSE)
    assert unplaced.notes == ["fused 0 Swish activations; 3 more would be with --device CPU:0"]
    result = tensorferry.convert(MODELS / "digits", tmp_path / "fused.pb", device="CPU:0", **FUSE)
    assert (result.notes, result.check.status) == (["fused 3 Swish activations"], "passed")
    assert "Sigmoid" not in result.target_ops
    assert tensorferry.convert(tmp_path / "fused.pb", to="tosa").check.status == "passed"
