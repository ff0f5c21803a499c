"""A SavedModel's tag sets and signatures. Reading them reads neither a graph nor a weight."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import Any

from tensorferry.errors import BadInput, CutShort
from tensorferry.formats import Opened
from tensorferry.interface.records import Signature, Signatures, choose_signature
from tensorferry.schemas.tf_protos import parse
from tensorferry.schemas.tf_values import element_of_data_type, read_shape
from tensorferry.schemas.wire import merged, split
from tensorferry_importers.tensorflow.graphdef.bodies import tensor_type
from tensorferry_importers.tensorflow.recognising import is_saved_model

_META_GRAPHS = 2  # of SavedModel
_GRAPH, _OBJECT_GRAPH = 2, 7  # of MetaGraphDef
INIT_SIGNATURE = "__saved_model_init_op"


class MetaGraph:
    """`header` is the MetaGraphDef without its graph and its object graph."""

    def __init__(self, data: memoryview) -> None:
        graphs, objects, rest = split(data, _GRAPH, _OBJECT_GRAPH)
        self._objects = objects
        self.graph = merged(graphs)
        self.header = parse("MetaGraphDef", rest)
        self.tags: tuple[str, ...] = tuple(self.header.meta_info_def.tags)
        self.signatures = {
            name: _signature(name, self.header.signature_def[name])
            for name in sorted(self.header.signature_def)
            if not name.startswith("__saved_model_")
        }

    def choose(self, name: str | None) -> Signatures:
        offered = self.signatures
        name, undecided = choose_signature(name, offered)
        if self._objects and not offered:  # its functions are there, but no node of the graph calls them
            hint = "load it, and save it again with tf.saved_model.save(model, FOLDER, signatures=FUNCTION)"
            return Signatures(undecided=BadInput("the model was saved without a signature", hint))
        return Signatures(offered, None if name is None else offered[name], undecided)

    @property
    def objects(self) -> Any:
        """TF2's tree of saved objects. It is empty in a model from TF1."""
        return parse("SavedObjectGraph", merged(self._objects))

    def collection(self, name: str) -> Any:
        collections = self.header.collection_def
        return collections[name] if name in collections else parse("CollectionDef", b"")

    @property
    def init_op(self) -> str | None:
        """The node that a loader runs once the variables are restored."""
        if INIT_SIGNATURE in self.header.signature_def:
            names = [tensor.name for tensor in self.header.signature_def[INIT_SIGNATURE].outputs.values()]
        else:
            names = [
                *self.collection("saved_model_main_op").node_list.value,
                *self.collection("legacy_init_op").node_list.value,
            ]
        return names[0].removesuffix(":0") if names else None

    @property
    def local_variables(self) -> set[str]:
        definitions = self.collection("local_variables").bytes_list.value
        return {parse("VariableDef", data).variable_name.removesuffix(":0") for data in definitions}

    @property
    def assets(self) -> dict[str, str]:
        """Each node that a loader feeds with a path, and the file's name within the folder `assets`."""
        packed = self.collection("saved_model_assets").any_list.value
        assets = self.header.asset_file_def or [parse("AssetFileDef", entry.value) for entry in packed]
        for name in (asset.filename.replace("\\", "/") for asset in assets):
            if name.startswith("/") or name[1:2] == ":" or ".." in name.split("/"):
                raise BadInput(f"the path of the asset {name!r} leads out of the model's folder")
        return {asset.tensor_info.name.removesuffix(":0"): asset.filename for asset in assets}


def meta_graphs(file: Opened) -> list[MetaGraph]:
    found = split(file.data, _META_GRAPHS)[0] if is_saved_model(file.data, file.path) else [file.data]
    if not found:
        raise CutShort
    return list(map(MetaGraph, found))


def with_tags(found: list[MetaGraph], tags: Collection[str] | None) -> MetaGraph:
    if not tags and len(found) == 1:
        return found[0]
    for graph in found:
        if set(graph.tags) == set(tags or ["serve"]):
            return graph
    choices = " or ".join(repr(",".join(graph.tags)) for graph in found)
    reason = f"the model has no graph with the tags {','.join(tags)!r}" if tags else "the model has several tag sets"
    raise BadInput(reason, f"choose one with --tags: {choices}")


def _signature(name: str, definition: Any) -> Signature:
    inputs, outputs = (
        dict(pair for key in sorted(side) for pair in _dense_tensors(key, side[key]))
        for side in (definition.inputs, definition.outputs)
    )
    types = {
        info.name: tensor_type(
            element_of_data_type(info.dtype), read_shape(info.tensor_shape) if info.HasField("tensor_shape") else None
        )
        for info in (*inputs.values(), *outputs.values())
    }
    input_names, output_names = ({key: info.name for key, info in side.items()} for side in (inputs, outputs))
    return Signature(name, input_names, output_names, types)


def _dense_tensors(key: str, info: Any) -> Iterator[tuple[str, Any]]:
    """A sparse or a ragged tensor is its parts."""
    if info.HasField("coo_sparse"):
        for part in ("indices", "values", "dense_shape"):
            yield f"{key}/{part}", type(info)(name=getattr(info.coo_sparse, f"{part}_tensor_name"))
    elif info.HasField("composite_tensor"):
        for at, component in enumerate(info.composite_tensor.components):
            yield from _dense_tensors(f"{key}/{at}", component)
    else:
        yield key, info
