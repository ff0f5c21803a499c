import numpy as np
import pytest
import tensorflow as tf

from tensorferry.errors import BadInput
from tensorferry.graph.prune import tf_prune
from tensorferry.ir.verifier import verify_module
from tensorferry.pipeline import read
from tests.support.cases import Model, assert_same_results
from tests.support.reading import building, frozen, graph_def, node, nodes_of, placeholder, v1


def kinds(graph, **options):
    tf_prune(module := read(graph.as_graph_def(), outputs=["y"]), **options)
    verify_module(module)
    return [op.kind for op in module.walk() if op.dialect == "tf"]


@pytest.mark.parametrize("old_control_flow", [False, True])
def test_checks_and_prints_go(old_control_flow):
    with building(old_control_flow=old_control_flow) as graph:
        x = v1.placeholder("float32", [2], "x")
        checks = [tf.debugging.assert_positive(x), tf.group(tf.debugging.Assert(x[0] > 0, [x])), tf.print(x)]
        with tf.control_dependencies(checks):
            tf.negative(v1.Print(tf.debugging.check_numerics(x, "x"), [x * 2]), "y")
    assert kinds(graph) == ["Identity", "Identity", "Neg"]


def test_control_edges_can_be_kept():
    with building() as graph:
        x = v1.placeholder("float32", [2], "x")
        with tf.control_dependencies([tf.exp(x), tf.debugging.assert_positive(x)]):
            tf.negative(x, "y")
    assert kinds(graph) == ["Neg"]
    assert kinds(graph, keep_control_edges=True) == ["Exp", "Neg"]


def test_an_assert_may_be_what_holds_a_constant_in_its_branch():
    def checked():
        with tf.control_dependencies([tf.debugging.Assert(True, [1])]):
            return tf.constant(1.0)

    with building(old_control_flow=True) as graph:
        tf.identity(tf.cond(v1.placeholder("bool", [], "p"), checked, lambda: tf.constant(2.0)), "y")
    calls = [[np.array(False)], [np.array(True)]]
    assert_same_results(Model(graph.as_graph_def(), calls, [[np.float32(2)], [np.float32(1)]]), "core", outputs=["y"])


@pytest.mark.parametrize("use_resource", [False, True])
def test_only_a_variable_that_the_outputs_write_is_state(use_resource):
    with building() as graph:
        count, scale = (v1.Variable(3.0, name=name, use_resource=use_resource) for name in ("count", "scale"))
        scale.assign(0.0)
        with tf.control_dependencies([tf.group(count.assign_add(1.0))]):
            tf.multiply(count.read_value(), scale, "y")
    module = frozen(graph.as_graph_def(), outputs=["y"])
    assert {name: variable.initial for name, variable in module.variables.items()} == {"count": 3}
    assert nodes_of(module)["scale"].result.constant == 3
    assert "initializers" in module.notes[0]


def test_a_write_through_another_handle_counts():
    with building() as graph:
        count = v1.Variable(3.0, name="count", use_resource=True)
        twin = tf.raw_ops.VarHandleOp(dtype="float32", shape=[], shared_name="count")
        with tf.control_dependencies([tf.raw_ops.AssignAddVariableOp(resource=twin, value=1.0)]):
            tf.identity(count.read_value(), "y")
    verify_module(module := frozen(graph.as_graph_def(), outputs=["y"]))
    assert list(module.variables) == ["count"]


def test_a_graph_that_was_never_frozen():
    with building() as graph:
        tf.multiply(v1.placeholder("float32", [2]), v1.get_variable("kernel", [2]), "y")
    with pytest.raises(BadInput, match="'kernel' has no value"):
        frozen(graph.as_graph_def())


@pytest.mark.parametrize(("callees", "words"), [([1, 0], "calls itself"), ([*range(1, 2000), 1999], "nested past")])
def test_endless_calls(callees, words):
    ends = {"input_arg": [{"name": "a", "type": "DT_FLOAT"}], "output_arg": [{"name": "b", "type": "DT_FLOAT"}]}
    functions = [
        {"signature": {"name": f"f{at}", **ends}, "node_def": [node("n", f"f{callee}", "a")], "ret": {"b": "n:b:0"}}
        for at, callee in enumerate(callees)
    ]
    with pytest.raises(BadInput, match=words):
        frozen(graph_def(placeholder("x"), node("y", "f0", "x"), library={"function": functions}))
