"""Seeded programs of nested branches and loops, with their nodes in any order, and damaged ones."""

import random
from contextlib import suppress

import pytest
import tensorflow as tf

from tensorferry.errors import TensorferryError
from tests.support.cases import assert_same_results, case, noise
from tests.support.control import flow_graph
from tests.support.targets import converted


def program(seed):
    def block(values, depth):
        """Two values, made from any that can be seen here."""
        for _ in range(rng.randint(1, 2)):
            a, b = rng.choices(values, k=2)
            kind = rng.choice(["plain", "branch", "loop"]) if depth else "plain"
            if kind == "plain":
                made = [rng.choice([tf.tanh(a) + b, a * 0.5 - b, tf.constant([1.0, -1.0])])]
            elif kind == "branch":
                side = lambda seen=values: block(seen, depth - 1)  # noqa: E731
                made = tf.cond(rng.choice([*flags, a[0] > b[1]]), side, side)
            else:
                step = lambda i, *own, seen=values: [i + 1, *block([*seen, *own], depth - 1)]  # noqa: E731
                made = tf.while_loop(lambda i, *own: i < 2, step, [0, a, b])[1:]
            values = [*values, *made]
        return [values[-1], rng.choice(values)]

    def build(x, y, flag):
        flags.extend([flag, tf.constant(bool(seed % 2))])
        return block([x, y], 3)

    rng, flags = random.Random(seed), []
    model = flow_graph(case(noise(2), noise(2), seed % 3 == 0, build=build), 1)
    graph = tf.compat.v1.GraphDef.FromString(model.data)
    nodes = rng.sample(list(graph.node), len(graph.node))
    return model._replace(data=tf.compat.v1.GraphDef(node=nodes, versions=graph.versions))


@pytest.mark.parametrize("seed", [*range(16), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(16, 200))])
def test_programs(seed):
    assert_same_results(program(seed), "core", atol=1e-5)


def test_a_rewired_graph_is_converted_or_refused_with_a_message():
    model, rng, outcomes = program(5), random.Random(0), set()
    for _ in range(150):
        graph = tf.compat.v1.GraphDef.FromString(model.data.SerializeToString())
        victim = rng.choice([each for each in graph.node if each.input])
        other = rng.choice([name for each in graph.node for name in each.input])
        victim.input[rng.randrange(len(victim.input))] = other
        outcome = "refused"
        with suppress(TensorferryError):
            converted(graph, "core", **model.options)
            outcome = "converted"
        outcomes.add(outcome)
    assert outcomes == {"converted", "refused"}
