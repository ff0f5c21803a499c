"""A GraphDef, a SavedModel or a TF1 checkpoint as TensorFlow reads it: a graph, and how a loader sets that up."""

from __future__ import annotations

import os
from collections.abc import Collection
from typing import NamedTuple

from tensorferry.interface.records import Signature
from tensorferry.ir import Array
from tensorferry.opening import opened
from tensorferry.runtimes.program import Opening
from tensorferry.runtimes.tensorflow.graphs import Graph, spelled
from tensorferry.schemas.tf_protos import parse
from tensorferry.schemas.tf_values import read_serialized_attribute
from tensorferry.schemas.wire import Bytes, first, split
from tensorferry_importers.tensorflow.format import GRAPHDEF, SAVEDMODEL
from tensorferry_importers.tensorflow.savedmodel import checkpoint_prefix
from tensorferry_importers.tensorflow.savedmodel.metagraphs import meta_graphs, with_tags

_NODES, _ATTRIBUTES = 1, 5  # field numbers, of GraphDef and of NodeDef
_LARGE = 1 << 16
_WHOLE_SOURCE, _WHOLE_CONVERTED = 1 << 20, 32 << 20  # bytes up to which a graph keeps all its constants


class Stored(NamedTuple):
    graph: Graph
    weights: dict[str, Array]  # of large constants, whose nodes are left without a value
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


def _read_graph(data: Bytes, is_plain: bool) -> tuple[Graph, dict[str, Array]]:
    """Parse a graph, and take the large constants out of a large one, to be fed instead.

    A session holds half a dozen copies of a constant, but only one of a fed tensor. TensorFlow cannot fold what is fed,
    so the limit is higher for a graph that should run as a user would run it.
    """
    if len(data) < (_WHOLE_SOURCE if is_plain else _WHOLE_CONVERTED):
        return Graph(parse("GraphDef", data)), {}
    (nodes, rest), weights = split(data, _NODES), {}
    proto = parse("GraphDef", rest)
    for each in nodes:
        entries, header = split(each, _ATTRIBUTES) if len(each) >= _LARGE else ([], each)
        proto.node.append(parse("NodeDef", header))
        node = proto.node[-1]
        for key, value in ((str(first(entry, 1), "utf-8"), first(entry, 2)) for entry in entries):
            if node.op == "Const" and key == "value" and not node.input:
                weights[node.name] = read_serialized_attribute(value)
            else:
                node.attr[key].CopyFrom(parse("AttrValue", value))
    return Graph(proto), weights


def read_stored(opening: Opening) -> Stored:
    with opened(opening.model) as file:
        if file.source is GRAPHDEF:
            graph, weights = _read_graph(file.data, opening.is_plain)
            return Stored(graph, weights, _holding(graph, opening.assets) if opening.assets else {})
        meta = with_tags(meta_graphs(file), opening.tags)
        graph, weights = _read_graph(meta.graph, opening.is_plain)
    folder, prefix, saver = os.path.dirname(file.path or ""), checkpoint_prefix(file), meta.header.saver_def
    paths = {
        spelled(node): os.path.abspath(os.path.join(folder, "assets", name))
        for node, name in meta.assets.items()
        if file.path
    }
    has_checkpoint = prefix and saver.restore_op_name and (os.path.exists(f"{prefix}.index") or os.path.exists(prefix))
    if prefix and has_checkpoint:
        paths[spelled(saver.filename_tensor_name)] = prefix
    chosen = meta.choose(opening.signature if opening.signature in meta.signatures else None).chosen
    return Stored(
        graph,
        weights,
        paths,
        saver.restore_op_name if has_checkpoint else None,
        meta.init_op,
        saver.save_tensor_name or None,
        chosen,
        meta.tags,
        folder if file.path and file.source is SAVEDMODEL else None,
    )
