"""The signatures of a .tflite file, without its ops."""

from __future__ import annotations

from collections.abc import Iterator

from tensorferry.ir import TensorType
from tensorferry_importers.tflite.flatbuffer import Flatbuffer, Table, entry
from tensorferry_importers.tflite.tensors import declared_shape, stored_type


def read_signatures(data: memoryview) -> Iterator[tuple[str, dict[str, TensorType], dict[str, TensorType]]]:
    """Each one's key, inputs and outputs."""
    model = Flatbuffer(data).root("Model")
    for signature in model["signature_defs"]:
        user = f"signature {signature['signature_key']!r}"
        tensors = entry(model["subgraphs"], signature["subgraph_index"], "subgraph", user)["tensors"]
        inputs, outputs = (
            {item["name"]: _type(entry(tensors, item["tensor_index"], "tensor", user)) for item in signature[role]}
            for role in ("inputs", "outputs")
        )
        yield signature["signature_key"], inputs, outputs


def _type(tensor: Table) -> TensorType:
    stored = stored_type(tensor)
    return stored.with_shape(declared_shape(tensor, stored.shape or ()))
