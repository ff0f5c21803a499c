"""The records of TensorFlow's formats as sources, and of its ops."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

from tensorferry.formats import Dialect, Offered, Opened, Source
from tensorferry_importers.tensorflow import locating
from tensorferry_importers.tensorflow.recognising import GRAPH_DEF, META_GRAPH, SAVED_MODEL, holds, is_text

if TYPE_CHECKING:
    from tensorferry.ir import Module, Op, TensorType


def _decode(message: str, data: memoryview) -> memoryview:
    if not is_text(message, data):
        return data
    from tensorferry_importers.tensorflow.text import binary_of

    return binary_of(message, data)


def _read_graph(file: Opened, signature: str | None, tags: Sequence[str]) -> Module:
    from tensorferry_importers.tensorflow.graphdef import read_graphdef

    return read_graphdef(file.data)


def _read_saved_model(file: Opened, signature: str | None, tags: Sequence[str]) -> Module:
    from tensorferry_importers.tensorflow.savedmodel import read_saved_model

    return read_saved_model(file, signature, tags)


def _signatures(file: Opened) -> list[Offered]:
    from tensorferry_importers.tensorflow.savedmodel.metagraphs import meta_graphs

    return [
        Offered(name, graph.tags, each.typed(each.inputs), each.typed(each.outputs))
        for graph in meta_graphs(file)
        for name, each in graph.signatures.items()
    ]


def _load() -> None:
    from tensorferry.rewrite.passes import import_all

    import_all("tensorferry_importers.shared")
    import_all("tensorferry_importers.tensorflow.lowerings")


def _flaw(op: Op, operands: Sequence[TensorType]) -> str | None:
    from tensorferry_importers.tensorflow.contracts import flaw

    return flaw(op, operands)


def _defaults(kind: str) -> Mapping[str, object]:
    from tensorferry.schemas.tf_ops import attribute_defaults

    return attribute_defaults(kind)


GRAPHDEF = Source(
    "graphdef",
    "a GraphDef",
    partial(holds, GRAPH_DEF),
    _read_graph,
    "tf",
    runtime="tensorflow",
    decode=partial(_decode, GRAPH_DEF),
    files=locating.graph_files,
)
SAVEDMODEL = Source(
    "savedmodel",
    "a SavedModel",
    partial(holds, SAVED_MODEL),
    _read_saved_model,
    "tf",
    runtime="tensorflow",
    decode=partial(_decode, SAVED_MODEL),
    signatures=_signatures,
    has_tags=True,
    locate=locating.saved_model_file,
    files=locating.saved_model_files,
)
# A .meta file holds one graph of the kind that a SavedModel has several of, so all else treats it as a SavedModel.
CHECKPOINT = SAVEDMODEL._replace(
    title="a TF1 checkpoint",
    recognises=partial(holds, META_GRAPH),
    decode=partial(_decode, META_GRAPH),
    locate=locating.meta_file,
    files=locating.checkpoint_files,
)
FORMATS = (SAVEDMODEL, GRAPHDEF, CHECKPOINT, Dialect("tf", _load, _defaults, _flaw))
