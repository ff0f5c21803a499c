"""Unrolled loops compute what TensorFlow's do."""

import pytest
import tensorflow as tf

from tensorferry import pipeline
from tensorferry.passes.unroll import unroll_loops
from tests.support.cases import assert_close, case, int32, noise
from tests.support.control import flow_graph
from tests.support.targets import run_module


def running_sums(x, rounds=3):
    """It fills only some rows of its array."""

    def step(at, total, rows):
        total = tf.cond(tf.reduce_sum(x[at]) > 0, lambda: total + x[at], lambda: tf.tanh(total))
        return at + 1, total, rows.write(at, total)

    start = 0, x[0], tf.TensorArray(tf.float32, 4, element_shape=[2]).unstack(x)
    _, total, rows = tf.while_loop(lambda at, *_: at < rounds, step, start)
    return total, rows.stack()


@pytest.mark.parametrize(("row", "loops"), [(case(noise(4, 2)), 0), (case(noise(4, 2), int32(2)), 1)])
def test_a_loop_goes_if_its_rounds_are_known(row, loops):
    model = flow_graph(row._replace(attrs={"build": running_sums}), 2)
    module = pipeline.read(model.data, **model.options)
    pipeline.to_core(module, recognise=[unroll_loops])
    assert len(list(module.walk("core.while"))) == len(list(module.walk("core.scatter"))) == loops
    for got, wanted in zip(run_module(module, "core", model.calls)[0], model.expected[0], strict=True):
        assert_close(got, wanted)
