import numpy as np
import pytest
import tensorflow as tf

from tensorferry.errors import CannotConvert
from tests.support.cases import Model, assert_same_results, each, noise
from tests.support.reading import building, v1
from tests.support.targets import converted, session_on

X = noise(4, 2, 2, 3).array


def floored(x, keep):
    return x / keep * tf.floor(keep + tf.random.uniform(tf.shape(x)))


def multiplied(x, keep):
    return x * (1 / keep) * tf.cast(tf.random.uniform(tf.shape(x)) >= 1 - keep, x.dtype)


DROPOUTS = {
    "floored": floored,
    "multiplied": multiplied,
    "selected": lambda x, keep: tf.nn.dropout(x, 1 - keep),
    "noise shape": lambda x, keep: tf.nn.dropout(x, 1 - keep, noise_shape=[1, 1, 1, 3]),
    "stateless": lambda x, keep: tf.nn.experimental.stateless_dropout(x, 1 - keep, seed=[1, 2]),
}


def graph_of(build, generation=1):
    with building(old_control_flow=generation == 1) as graph:
        tf.tanh(build(v1.placeholder(np.float32, [None, *X.shape[1:]], "x")), name="y")
    return graph


@each(DROPOUTS)
def test_dropout_that_keeps_everything_vanishes(row):
    graph = graph_of(lambda x: row(x, v1.placeholder(np.float32, [], "keep"))).as_graph_def()
    module = converted(graph, "core", outputs=["y"], fix={"keep": 1.0})
    assert [op.name for op in module.walk()] == ["core.tanh", "func.return"]


@each(DROPOUTS)
def test_dropout_that_drops_is_refused(row):
    graph = graph_of(lambda x: row(x, v1.placeholder(np.float32, [], "keep"))).as_graph_def()
    with pytest.raises(CannotConvert, match="random numbers"):
        converted(graph, "core", outputs=["y"], fix={"keep": 0.999})


def test_dropout_that_is_off_is_not_blamed_for_an_unknown_rank():
    with building() as graph:
        tf.tanh(floored(v1.placeholder(np.float32, None, "x"), tf.constant(1.0)), name="y")
    with pytest.raises(CannotConvert, match="rank") as refusal:
        converted(graph.as_graph_def(), "core", outputs=["y"])
    assert "random" not in " ".join(blocker.reason for blocker in refusal.value.blockers)


def flag(default, name):
    return v1.placeholder_with_default(default, [], name)


def fused_norm(x, training):
    ones = np.ones(3, np.float32)
    statistics = {} if training else {"mean": ones, "variance": ones}
    return v1.nn.fused_batch_norm(x, ones, ones, **statistics, is_training=training)[0]


def spelled_norm(x):
    mean, variance = tf.nn.moments(x, [0, 1, 2])
    mean, variance = tf.cond(flag(True, "phase"), lambda: (mean, variance), lambda: (tf.zeros(3), tf.ones(3)))
    return (x - mean) * tf.math.rsqrt(variance + 0.1)


def two_flags(x):
    x = tf.nn.dropout(x * flag(2.0, "gain"), flag(0.5, "rate"))
    return tf.cond(flag(False, "is_test"), lambda: x, lambda: floored(x, 0.5))


TRAINING = {
    "keep_prob is an input": (lambda x: floored(x, v1.placeholder(np.float32, None, "keep")), {"keep": 1.0}),
    "rate has a default": (lambda x: tf.nn.dropout(x, flag(0.5, "rate")), {"rate": 0.0}),
    "fused norm": (
        lambda x: tf.cond(flag(True, "training"), lambda: fused_norm(x, True), lambda: fused_norm(x, False)),
        {"training": False},
    ),
    "spelled-out norm": (spelled_norm, {"phase": False}),
    "two flags": (two_flags, {"is_test": True, "rate": 0.0}),
}


def assert_runs_as_with(graph, fix):
    with session_on(graph) as session:
        expected = session.run(["y:0"], {"x:0": X} | {f"{name}:0": value for name, value in fix.items()})
    assert_same_results(Model(graph.as_graph_def(), [[X]], [expected]), "core", outputs=["y"], fix=fix, atol=1e-5)


@each(TRAINING)
def test_training_mode_is_refused_with_the_flags_that_end_it(row, generation):
    build, fix = row
    graph = graph_of(build, generation)
    with pytest.raises(CannotConvert, match="training mode") as refusal:
        converted(graph.as_graph_def(), "core", outputs=["y"])
    flags = " ".join(f"--fix {name}={value}".lower() for name, value in fix.items())
    assert {blocker.hint for blocker in refusal.value.blockers} == {f"add {flags}"}
    assert_runs_as_with(graph, fix)


def test_a_default_that_means_inference_is_taken(generation):
    def build(x):
        x = fused_norm(x, True)  # no flag turns this one off
        return tf.cond(flag(False, "training"), lambda: floored(x, 0.5), lambda: x * flag(2.0, "gain"))

    assert_runs_as_with(graph_of(build, generation), {})
