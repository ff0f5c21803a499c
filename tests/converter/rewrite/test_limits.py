"""A small file that asks for much is converted cheaply, or refused."""

import tracemalloc

import pytest
import tensorflow as tf

import tensorferry
from tensorferry.limits import MAX_FOLDED_BYTES
from tests.support.graphs import graph_of, v1
from tests.support.ir_text import kinds
from tests.support.targets import converted


def after_repeating(step, count, start):
    def build():
        value = start()
        for _ in range(count):
            value = step(value)
        return v1.placeholder(tf.float32, [], "x") + value

    return graph_of(build)


GRAPHS = {
    "many folds": (tf.negative, 200, lambda: tf.range(3e6), "neg"),
    "doubling": (lambda c: tf.concat([c, c], 0), 36, lambda: tf.constant([1.0, 2.0]), "concat"),
    "products": (lambda c: c @ c, 50, lambda: tf.fill([2000, 2000], 0.5), "matmul"),
    "a vast window": (
        lambda c: tf.nn.avg_pool2d(c, 1000, 1, "SAME"),
        1,
        lambda: tf.fill([1, 2000, 2000, 1], 0.5),
        "average_pool",
    ),
}


@pytest.mark.parametrize(("step", "count", "start", "left"), GRAPHS.values(), ids=GRAPHS)
def test_what_is_dear_to_fold_is_left_to_the_target(step, count, start, left):
    graph = after_repeating(step, count, start)
    tracemalloc.start()
    try:
        assert {left, "dense"} & set(kinds(converted(graph, "core")))
        assert tracemalloc.get_traced_memory()[1] < 1.5 * MAX_FOLDED_BYTES
    finally:
        tracemalloc.stop()


def test_one_op_may_not_become_very_many():
    graph = graph_of(
        lambda: tf.nn.conv2d(
            v1.placeholder(tf.float32, [1, 1, 1, 200_000]), tf.fill([1, 1, 2, 100_000], 0.5), 1, "SAME"
        )
    )
    with pytest.raises(tensorferry.CannotConvert, match="more ops than the limit"):
        converted(graph, "tosa")


@pytest.mark.parametrize("target", ["tosa", "graphdef"])
def test_calls_that_multiply_are_refused(target):
    graph = graph_of(lambda: v1.placeholder(tf.float32, [], "x"))
    graph.node.add(name="y", op="f40", input=["x"])
    for level in range(41):
        ends = {"input_arg": [{"name": "a", "type": 1}], "output_arg": [{"name": "b", "type": 1}]}
        function = graph.library.function.add(
            signature={"name": f"f{level}", **ends}, ret={"b": "n:b:0" if level else "a"}
        )
        for name, operand in [("m", "a"), ("n", "m:b:0")] if level else []:
            function.node_def.add(name=name, op=f"f{level - 1}", input=[operand])
    with pytest.raises(tensorferry.BadInput, match="past the limit"):
        converted(graph, target)
