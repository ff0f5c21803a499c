"""A GraphDef, a SavedModel or a TF1 checkpoint as TensorFlow reads it: a graph, and how a loader sets that up."""

from __future__ import annotations

import os
from collections.abc import Collection
from typing import Any, NamedTuple

from tensorferry.interface.records import Signature
from tensorferry.opening import opened
from tensorferry.runtimes.tensorflow.graphs import Graph, spelled
from tensorferry_importers.tensorflow.format import GRAPHDEF, SAVEDMODEL
from tensorferry_importers.tensorflow.savedmodel import checkpoint_prefix
from tensorferry_importers.tensorflow.savedmodel.metagraphs import meta_graphs, with_tags


class Stored(NamedTuple):
    graph: Graph
    paths: dict[str, str] = {}  # what the loader feeds: the checkpoint's prefix and the assets
    restore: str | None = None
    init: str | None = None
    save: str | None = None
    signature: Signature | None = None
    tags: tuple[str, ...] = ()
    folder: str | None = None  # of a SavedModel


def _holding(graph: Graph, paths: Collection[str]) -> dict[str, str]:
    """The constants that hold one of these paths."""
    texts = {name: node.attr["value"].tensor.string_val for name, node in graph.nodes.items() if node.op == "Const"}
    held = {spelled(name): os.fsdecode(text[0]) for name, text in texts.items() if len(text) == 1}
    return {name: path for name, path in held.items() if path in paths}


def read_stored(
    model: Any, graph_class: Any, signature: str | None, tags: Collection[str] | None, assets: Collection[str]
) -> Stored:
    with opened(model) as file:
        if file.source is GRAPHDEF:
            graph = Graph(graph_class.FromString(file.data))
            return Stored(graph, _holding(graph, assets) if assets else {})
        meta = with_tags(meta_graphs(file), tags)
        graph = Graph(graph_class.FromString(meta.graph))
    folder, prefix, saver = os.path.dirname(file.path or ""), checkpoint_prefix(file), meta.header.saver_def
    paths = {
        spelled(node): os.path.abspath(os.path.join(folder, "assets", name))
        for node, name in meta.assets.items()
        if file.path
    }
    has_checkpoint = prefix and saver.restore_op_name and (os.path.exists(f"{prefix}.index") or os.path.exists(prefix))
    if prefix and has_checkpoint:
        paths[spelled(saver.filename_tensor_name)] = prefix
    chosen = meta.choose(signature if signature in meta.signatures else None).chosen
    return Stored(
        graph,
        paths,
        saver.restore_op_name if has_checkpoint else None,
        meta.init_op,
        saver.save_tensor_name or None,
        chosen,
        meta.tags,
        folder if file.path and file.source is SAVEDMODEL else None,
    )
