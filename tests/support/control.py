"""Models with control flow or state: graphs in either generation of control flow, and SavedModels."""

import numpy as np
import tensorflow as tf

from tests.support.cases import Model, tf_graph
from tests.support.reading import building


def flow_graph(row, generation):
    """The graph that the row's `build` attribute makes from its operands. Generation 1 is Switch and Merge."""
    build = row.attrs["build"]
    if generation not in row.models:
        with building(old_control_flow=generation == 1):
            row.models[generation] = tf_graph(build, row._replace(attrs={}, models={}))
    return row.models[generation]


def saved_model(folder, owner, function, operands, calls=1):
    """Save `function` as the signature of `owner`, which holds its variables, and then call it on shuffled operands."""
    specs = [tf.TensorSpec(each.declared_shape, each.array.dtype, f"x{at}") for at, each in enumerate(operands)]

    @tf.function(input_signature=specs, autograph=False)
    def serve(*tensors):
        return {f"y{at}": result for at, result in enumerate(tf.nest.flatten(function(*tensors)))}

    tf.saved_model.save(owner, str(folder), signatures=serve)
    rng = np.random.default_rng(0)
    feeds = [[rng.permutation(x.array.reshape(-1)).reshape(x.array.shape) for x in operands] for _ in range(calls)]
    expected = [[result.numpy() for result in serve(*arrays).values()] for arrays in feeds]
    shapes = {spec.name: each.array.shape for spec, each in zip(specs, operands)}
    options = {"inputs": dict.fromkeys(shapes), "outputs": [f"y{at}" for at in range(len(expected[0]))]}
    return Model(folder, feeds, expected, shapes, options=options)
