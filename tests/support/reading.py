"""Small TensorFlow graphs and saved models for the tests of reading."""

from contextlib import contextmanager

import numpy as np
import tensorflow as tf

from tensorferry import pipeline
from tensorferry.graph.freeze import tf_freeze_variables
from tensorferry.graph.prune import tf_prune
from tests.support.targets import session_on

v1 = tf.compat.v1
WEIGHTS = np.random.default_rng(0).normal(size=(10, 4)).astype("float32")


def node(name, op, *inputs, **attrs):
    return {"name": name, "op": op, "input": inputs, "attr": attrs or {"T": {"type": "DT_FLOAT"}}}


def placeholder(name, shape=(2,)):
    return node(name, "Placeholder", dtype={"type": "DT_FLOAT"}, shape={"shape": tf.TensorShape(shape).as_proto()})


def constant(name, dtype, shape, **values):
    tensor = {"dtype": dtype, "tensor_shape": {"dim": [{"size": size} for size in shape]}, **values}
    return node(name, "Const", dtype={"type": dtype}, value={"tensor": tensor})


def graph_def(*nodes, producer=1000, **fields):
    return v1.GraphDef(node=nodes, versions={"producer": producer}, **fields)


@contextmanager
def building(*, old_control_flow=False):
    """A graph to build in. Old control flow is Switch and Merge."""
    if old_control_flow:
        v1.disable_control_flow_v2()
    try:
        with tf.Graph().as_default() as graph:
            yield graph
    finally:
        v1.enable_control_flow_v2()


def save_v1(graph, folder, signatures, *, tags=("serve",), prepare=(), **options):
    """`signatures` maps a name to its inputs and outputs. `prepare` is run once the variables are initialized."""
    with graph.as_default(), session_on(graph) as session:
        session.run(v1.global_variables_initializer())
        session.run(prepare)
        builder = v1.saved_model.Builder(str(folder))
        definitions = {name: v1.saved_model.predict_signature_def(*sides) for name, sides in signatures.items()}
        builder.add_meta_graph_and_variables(session, list(tags), definitions, **options)
        builder.save()
    return folder


def frozen(model, **flags):
    module = pipeline.read(model, **flags)
    tf_prune(module)
    tf_freeze_variables(module)
    return module


def nodes_of(module):
    return {op.origin.name: op for op in module.main.body if op.origin}


def interface(module):
    return [name for name, _ in module.main.inputs], [name for name, _ in module.main.outputs]
