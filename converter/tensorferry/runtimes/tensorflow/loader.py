"""TF2's own loader, for a SavedModel that no session can set up. Only this imports TensorFlow."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from tensorferry.errors import CannotRun
from tensorferry.runtimes.program import Answer, Call
from tensorferry.runtimes.tensorflow.graphs import spelled
from tensorferry.runtimes.tensorflow.safety import check_functions
from tensorferry.runtimes.tensorflow.stored import Stored


def run_loaded(
    stored: Stored, fed: Sequence[str], fetched: Sequence[str], calls: Sequence[Call], trust: bool
) -> list[Answer]:
    signature = stored.signature
    assert signature is not None
    inputs, outputs = ({spelled(x): key for key, x in side.items()} for side in (signature.inputs, signature.outputs))
    if inputs.keys() != set(fed) or not outputs.keys() >= set(fetched):
        raise CannotRun("TensorFlow can run this model only through its signature, not from or to inner tensors")
    if not trust:
        check_functions(stored.graph, _loadable_functions(stored))
    model, answers = tf.saved_model.load(stored.folder, tags=stored.tags), []
    for call in calls:
        results = model.signatures[signature.name](
            **{inputs[name]: tf.constant(x) for name, x in zip(fed, call.inputs)}
        )
        values = [results[outputs[name]].numpy() for name in fetched]
        answers.append(Answer([np.asarray(x, object if isinstance(x, bytes) else None) for x in values], {}))
    return answers


def _loadable_functions(stored: Stored) -> list[str]:
    """The loader may call any function, except the graph's own saver if the saved objects do not name that."""
    graph, metas = stored.graph, tf.__internal__.saved_model.parse_saved_model(stored.folder).meta_graphs
    objects = b"".join(meta.object_graph_def.SerializeToString() for meta in metas)
    saver = graph.called(graph.needed(filter(None, (stored.save, stored.restore)), stored.paths).values())
    return [name for name in graph.functions if name not in saver or name.encode() in objects or not objects]
