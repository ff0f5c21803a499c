"""Rewriting TensorFlow graphs, and running them before and after."""

from collections import Counter

import numpy as np
import tensorflow as tf

import tensorferry
from tests.support.targets import session_on

v1 = tf.compat.v1


def graph_of(build):
    with tf.Graph().as_default() as graph:
        build()
    return graph.as_graph_def()


def rewritten(graph, **options):
    return v1.GraphDef.FromString(tensorferry.convert(graph, to="graphdef", verify=False, **options).data)


def run(graph, outputs, feeds, calls=1):
    with tf.Graph().as_default() as imported:
        tf.import_graph_def(graph, name="")
    with session_on(imported) as session:
        results = [session.run(outputs, feeds) for _ in range(calls)]
    return results[0] if calls == 1 else results


def assert_same_outputs(before, after, outputs, feeds):
    for got, wanted in zip(run(after, outputs, feeds), run(before, outputs, feeds), strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-5, atol=1e-5)


def op_counts(graph):
    return Counter(node.op for node in graph.node)


def nodes(graph):
    return {node.name: node for node in graph.node}


def values(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype(np.float32)
