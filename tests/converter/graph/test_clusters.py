import random
import re

import numpy as np
import pytest
import tensorflow as tf

import tensorferry
from tensorferry.ir.parser import parse_module
from tests.support.graphs import assert_same_outputs, graph_of, op_counts, rewritten, run, v1, values

W, X = values(4, 4), values(2, 4)


def in_jit_scope(function, inputs):
    with tf.xla.experimental.jit_scope():
        return [function(*inputs)]


def marked(how):
    def build():
        weights = tf.constant(W)
        outputs = how(lambda x: tf.tanh(x @ weights + 2.0) @ weights, [v1.placeholder(tf.float32, X.shape, "x")])
        tf.identity(outputs[0], "y")

    return graph_of(build)


@pytest.mark.parametrize("how", [v1.tpu.rewrite, tf.xla.experimental.compile, in_jit_scope])
def test_a_marked_graph_comes_back_as_one_call_that_runs_on_a_cpu(how):
    graph = rewritten(marked(how), outputs=["y"])
    assert op_counts(graph) == {"Placeholder": 1, "PartitionedCall": 1, "Identity": 1}
    assert not re.search("(?<!ou)tpu|xla", str(graph), re.IGNORECASE)
    np.testing.assert_allclose(run(graph, "y:0", {"x:0": X}), np.tanh(X @ W + 2) @ W, rtol=1e-5, atol=1e-5)


def test_a_graph_for_a_tpu_is_checked_on_the_cpu():
    assert tensorferry.convert(marked(v1.tpu.rewrite), to="graphdef").check.status == "passed"


def test_without_outlining_there_is_no_function():
    assert not rewritten(marked(in_jit_scope), disable=["tf-device-cluster-outlining"]).library.function


def test_text_without_type_attributes_becomes_a_graph_and_stays_readable():
    text = """func.func private @main(%x: tensor<2xf32>) -> tensor<4xf32> {
      %axis = "tf.Const"() {value = dense<0> : tensor<i32>} : () -> tensor<i32>
      %y = "tf_device.cluster"() ({
        %both = "tf.ConcatV2"(%x, %x, %axis) : (tensor<2xf32>, tensor<2xf32>, tensor<i32>) -> tensor<4xf32>
        tf_device.return %both : tensor<4xf32>
      }) : () -> tensor<4xf32>
      func.return %y : tensor<4xf32>
    }"""
    assert "func.func private @main" in tensorferry.opt(text).text
    graph = rewritten(text.encode())
    assert list(run(graph, f"{graph.node[-1].name}:0", {f"{graph.node[0].name}:0": [1, 2]})) == [1, 2, 1, 2]


def test_sinking_leaves_the_function_fewer_arguments():
    graphs = (rewritten(marked(in_jit_scope), disable=each) for each in (["tf-device-constant-sinking"], []))
    assert [len(graph.library.function[0].signature.input_arg) for graph in graphs] == [2, 1]


@pytest.mark.parametrize("seed", range(12))
def test_formation_never_makes_a_cycle(seed, tmp_path):
    rng = random.Random(seed)

    def build():
        tensors = [v1.placeholder(tf.float32, X.shape, "x")]
        for _ in range(25):
            device = rng.choice(["", "/device:CPU:0", "/job:localhost/device:CPU:0"])
            with tf.device(device), tf.control_dependencies(rng.sample(tensors, rng.random() < 0.2)):
                tensors.append(tf.sin(rng.choice(tensors) + rng.choice([*tensors, rng.random()])))
        tf.add_n(tensors, "y")

    graph, passes = (
        graph_of(build),
        "tf-device-cluster-formation,tf-device-constant-sinking,tf-device-cluster-outlining",
    )
    tensorferry.opt(graph, passes, tmp_path / "out.pb")
    outlined = v1.GraphDef.FromString((tmp_path / "out.pb").read_bytes())
    assert op_counts(outlined)["PartitionedCall"] >= 2
    assert not any(node.device for node in outlined.node if node.op != "PartitionedCall")
    assert_same_outputs(graph, outlined, ["y:0"], {"x:0": X})


SINKING = """
func.func @main(%x: tensor<f32>) -> (tensor<f32>, tensor<f32>, tensor<f32>) {
  %inner = "tf.Const"() {value = dense<2.0> : tensor<f32>} : () -> tensor<f32>
  %both = "tf.Const"() {value = dense<3.0> : tensor<f32>} : () -> tensor<f32>
  %shared = "tf.Const"() {value = dense<4.0> : tensor<f32>} : () -> tensor<f32>
  %first = "tf_device.cluster"() ({
    %a = "tf.Mul"(%x, %inner) : (tensor<f32>, tensor<f32>) -> tensor<f32>
    %b = "tf.Sub"(%inner, %a) : (tensor<f32>, tensor<f32>) -> tensor<f32>
    %c = "tf.Pow"(%b, %both) : (tensor<f32>, tensor<f32>) -> tensor<f32>
    %d = "tf.Mul"(%c, %shared) : (tensor<f32>, tensor<f32>) -> tensor<f32>
    tf_device.return %d : tensor<f32>
  }) : () -> tensor<f32>
  %second = "tf_device.cluster"() ({
    tf_device.return %shared : tensor<f32>
  }) : () -> tensor<f32>
  func.return %first, %second, %both : tensor<f32>, tensor<f32>, tensor<f32>
}
"""


def structure(block):
    """Each op with the constants that it reads and whether they are its block's own; then the block's constants."""

    def operand(value):
        return None if value.constant is None else (float(value.constant), value.op.block is block)

    ops = [(op.name, *map(operand, op.operands), *map(structure, op.regions)) for op in block if op.name != "tf.Const"]
    return ops, sorted(float(op.result.constant) for op in block if op.name == "tf.Const")


def test_sinking_does_what_tensorflows_own_pass_does():
    theirs = tf.mlir.experimental.run_pass_pipeline(SINKING, "func.func(tf-device-constant-sinking)")
    ours = tensorferry.opt(SINKING.encode(), "tf-device-constant-sinking").text
    assert structure(parse_module(ours).main.body) == structure(parse_module(theirs).main.body)
    assert structure(parse_module(ours).main.body)[1] == [3.0]
