"""File to IR, and nothing else. A format's reader is imported only when a file needs it."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any, NamedTuple

from tensorferry.errors import BadInput
from tensorferry.flags import listed, names
from tensorferry.ir import Module, TensorType
from tensorferry_importers.formats import text_of
from tensorferry_importers.opening import opened


def load(model: Any, *, signature: str | None = None, tags: Collection[str] | None = None) -> Module:
    """Read a model of any source format, or IR text. Its content says which.

    `model` is a path, bytes or a GraphDef message.
    """
    with opened(model) as file:
        kind = "savedmodel" if file.format == "metagraph" else file.format
        if tags and kind != "savedmodel":
            raise BadInput("only a SavedModel has tags", "leave out --tags")
        if signature is not None and kind not in ("savedmodel", "tflite"):
            raise BadInput("only a SavedModel or a .tflite file has signatures", "leave out --signature")
        if kind == "tflite":
            from tensorferry_importers.tflite import read_tflite

            module = read_tflite(file.data, signature=signature)
        elif kind == "graphdef":
            from tensorferry_importers.tensorflow.graphdef import read_graphdef

            module = read_graphdef(file.data)
        elif kind == "savedmodel":
            from tensorferry_importers.tensorflow.savedmodel import read_saved_model

            module = read_saved_model(file, signature, names(listed(tags or ())) or None)
        else:
            from tensorferry.ir.parser import parse_module

            module = parse_module(text_of(file.data))
    module.format = kind
    return module


class Offered(NamedTuple):
    """A signature that a file offers."""

    name: str
    tags: tuple[str, ...]
    inputs: dict[str, TensorType]
    outputs: dict[str, TensorType]


def signatures(model: Any) -> list[Offered]:
    """Every signature of every tag set. No graph is read."""
    with opened(model) as file:
        if file.format == "tflite":
            from tensorferry_importers.tflite.signatures import read_signatures

            return [Offered(name, (), inputs, outputs) for name, inputs, outputs in read_signatures(file.data)]
        if file.format not in ("savedmodel", "metagraph"):
            return []
        from tensorferry_importers.tensorflow.savedmodel.metagraphs import meta_graphs

        return [
            Offered(name, graph.tags, each.typed(each.inputs), each.typed(each.outputs))
            for graph in meta_graphs(file)
            for name, each in graph.signatures.items()
        ]
