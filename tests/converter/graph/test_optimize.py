from functools import partial

import numpy as np
import pytest
import tensorflow as tf

import tensorferry
from tests.support.graphs import assert_same_outputs, graph_of, nodes, op_counts, rewritten, run, v1, values
from tests.support.reading import building

W, IMAGE = values(3, 3, 2, 4), values(1, 5, 5, 2)
STATISTICS = [values(4, seed=seed) ** 2 for seed in range(4)]


def image():
    return v1.placeholder(tf.float32, IMAGE.shape, "x")


@pytest.mark.parametrize(
    "after",
    [
        lambda y: v1.nn.fused_batch_norm(tf.nn.bias_add(y, STATISTICS[0]), *STATISTICS, is_training=False)[0],
        lambda y: tf.nn.batch_normalization(y + STATISTICS[1].reshape(1, 1, 1, 4), *STATISTICS, 1e-3),
    ],
)
@pytest.mark.parametrize("depthwise", [False, True])
def test_a_batch_norm_becomes_weights_and_a_bias(after, depthwise):
    def build():
        convolve, weights = (tf.nn.depthwise_conv2d, W[..., :2]) if depthwise else (tf.nn.conv2d, W)
        tf.nn.relu(after(convolve(image(), weights, [1] * 4, "SAME", name="conv")), name="y")

    graph = graph_of(build)
    small = rewritten(graph)
    assert op_counts(small) == {"Placeholder": 1, "Const": 2, nodes(graph)["conv"].op: 1, "BiasAdd": 1, "Relu": 1}
    assert {name.removesuffix("/folded") for name in nodes(small)} <= nodes(graph).keys() and "conv" not in nodes(small)
    assert_same_outputs(graph, small, ["y:0"], {"x:0": IMAGE})


def test_outputs_keep_their_names_when_their_nodes_go():
    def build():
        x = v1.placeholder(tf.float32, [4], "x")
        tf.identity(x, "same"), tf.identity_n([x, -x], "pair"), tf.split(tf.constant([1.0, 2.0]), 2, name="halves")

    graph, outputs = graph_of(build), ["pair:1", "same:0", "halves:1", "x:0"]
    assert_same_outputs(graph, rewritten(graph, outputs=outputs), outputs, {"x:0": values(4)})


def test_folding_does_not_make_the_file_larger():
    def build():
        weights = tf.cast(tf.constant(np.arange(4000).astype(np.int8)), tf.float32)
        tf.add(v1.placeholder(tf.float32, [], "x") * weights, tf.fill([4000], tf.sqrt(4.0)), "y")

    graph = graph_of(build)
    small = rewritten(graph)
    assert (op_counts(small)["Cast"], op_counts(small)["Fill"], op_counts(small)["Sqrt"]) == (1, 0, 0)
    assert small.ByteSize() < graph.ByteSize()
    assert_same_outputs(graph, small, ["y:0"], {"x:0": 3})


@pytest.mark.parametrize("flag", [False, True])
def test_calls_and_constants_stay_inside_their_tf1_branch_or_loop(flag):
    def build():
        scaled = tf.function(lambda x: (x * 3.0, tf.constant(5.0)))
        x, chosen = v1.placeholder(tf.float32, [], "x"), v1.placeholder(tf.bool, [], "flag")
        tf.identity(v1.cond(chosen, lambda: scaled(x)[1], lambda: tf.exp(tf.constant(0.0)) * 1.0), "branch")
        tf.identity(v1.while_loop(lambda y: y < 100, lambda y: tf.add(*scaled(y)), [x]), "loop")

    v1.disable_control_flow_v2()
    try:
        graph = graph_of(build)
    finally:
        v1.enable_control_flow_v2()
    small = rewritten(graph, outputs=["branch", "loop"])
    assert op_counts(graph)["Switch"] and not small.library.function
    assert_same_outputs(graph, small, ["branch:0", "loop:0"], {"x:0": 2, "flag:0": flag})


def saved(module, function, folder):
    tf.saved_model.save(module, folder, tf.function(function, [tf.TensorSpec([3], name="x")]))
    return folder


def test_variables_are_frozen_inside_loops_branches_and_compiled_calls(tmp_path):
    module = tf.Module()
    module.table, module.bias = tf.Variable(values(4, 3)), tf.Variable(values(3))
    compiled = tf.function(lambda x: x * module.bias, jit_compile=True)

    def serve(x):
        for row in tf.range(4):
            x = x + tf.gather(module.table, row) if x[0] > 0 else x - module.bias
        return {"y": compiled(x) + module.bias}

    graph = rewritten(saved(module, serve, tmp_path))
    assert (graph.node[0].name, graph.node[-1].name) == ("x", "y")
    assert "DT_RESOURCE" not in str(graph)
    np.testing.assert_allclose(run(graph, "y:0", {"x:0": values(3)}), tf.function(serve)(values(3))["y"], rtol=1e-5)


def test_state_sets_itself_up_and_lasts(tmp_path):
    module = tf.Module()
    module.total = tf.Variable([10.0, 20.0, 30.0])
    graph = rewritten(saved(module, lambda x: {"y": module.total.assign_add(x)}, tmp_path))
    np.testing.assert_array_equal(run(graph, "y:0", {"x:0": [1, 2, 3]}, calls=2), [[11, 22, 33], [12, 24, 36]])


def test_a_layer_is_fused_with_its_bias_and_activation():
    def build():
        y = tf.nn.relu6(tf.nn.bias_add(tf.nn.conv2d(image(), W, 2, "SAME"), STATISTICS[0]))
        tf.nn.elu(tf.nn.bias_add(tf.reshape(y, [9, 4]) @ values(4, 4), STATISTICS[1]), name="y")

    graph = graph_of(build)
    fused = rewritten(graph, enable=["fuse-bias-activation"], device="CPU:0")
    assert {op for op in op_counts(fused) if op != "Const"} == {
        "Placeholder",
        "_FusedConv2D",
        "Reshape",
        "_FusedMatMul",
    }
    assert_same_outputs(graph, fused, ["y:0"], {"x:0": IMAGE})


def test_float32_statistics_are_not_folded_into_float16_weights():
    def build():
        y = tf.nn.conv2d(tf.cast(image(), tf.float16), W.astype(np.float16), 1, "SAME")
        tf.identity(v1.nn.fused_batch_norm(y, *STATISTICS, is_training=False)[0], "y")

    graph = graph_of(build)
    assert_same_outputs(graph, rewritten(graph, outputs=["y"]), ["y:0"], {"x:0": IMAGE})


def test_an_inlined_read_still_follows_the_call_that_writes():
    def build():
        total = v1.get_variable("total", initializer=np.float32(1), use_resource=True)
        add, read = tf.function(lambda x: total.assign_add(x) * 0), tf.function(lambda ignored: total * 2)
        tf.identity(read(add(v1.placeholder(tf.float32, (), "x"))), "y")

    graph = rewritten(graph_of(build), outputs=["y"])
    assert run(graph, "y:0", {"x:0": 3}, calls=2) == [8, 14]


@pytest.mark.parametrize("old_control_flow", [False, True])
def test_a_fixed_flag_leaves_only_its_branch(old_control_flow):
    def build():
        x, flag = v1.placeholder(tf.float32, (2, 4), "x"), v1.placeholder(tf.bool, (), "flag")
        inner = partial(tf.cond, flag, lambda: x + 5, lambda: x * tf.constant(3.0))
        tf.identity(tf.cond(flag, lambda: tf.nn.dropout(x, 0.5), inner), "y")

    with building(old_control_flow=old_control_flow) as source:
        build()
    graph = rewritten(source.as_graph_def(), outputs=["y"], fix={"flag": False})
    assert op_counts(graph) == {"Placeholder": 1, "Const": 1, "Mul": 1, "Identity": 1}
    np.testing.assert_array_equal(run(graph, "y:0", {"x:0": values(2, 4)}), values(2, 4) * 3)


def test_a_default_that_means_training_is_pointed_out():
    def build():
        x, training = v1.placeholder(tf.float32, (2, 4), "x"), v1.placeholder_with_default(True, (), "training")
        tf.identity(tf.cond(training, lambda: tf.nn.dropout(x, 0.5), lambda: x), "y")

    (note,) = tensorferry.convert(graph_of(build), to="graphdef", verify=False).notes
    assert "--fix training=false" in note


def test_opt_writes_state_with_its_first_value(tmp_path):
    def build():
        total = v1.get_variable("total", initializer=np.float32(1), use_resource=True)
        tf.identity(total.assign_add(v1.placeholder(tf.float32, (), "x")), "y")

    tensorferry.opt(graph_of(build), "tf-prune,tf-freeze-variables", tmp_path / "out.pb", outputs=["y"])
    assert run(v1.GraphDef.FromString((tmp_path / "out.pb").read_bytes()), "y:0", {"x:0": 3}, calls=2) == [4, 7]


def test_casts_that_differ_only_in_their_result_type_are_not_merged(tmp_path):
    (tmp_path / "casts.mlir").write_text("""
        func.func @main(%x: tensor<2xf32>) -> (tensor<2xi32>, tensor<2xf16>) {
          %a = "tf.Cast"(%x) {Truncate = false} : (tensor<2xf32>) -> tensor<2xi32>
          %b = "tf.Cast"(%x) {Truncate = false} : (tensor<2xf32>) -> tensor<2xf16>
          return %a, %b : tensor<2xi32>, tensor<2xf16>
        }""")
    results = run(rewritten(tmp_path / "casts.mlir"), ["output_0:0", "output_1:0"], {"input_0:0": [1.5, -2.5]})
    assert [result.tolist() for result in results] == [[1, -2], [1.5, -2.5]]
