"""A legalized module to an ONNX file."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any, BinaryIO

from tensorferry import __version__
from tensorferry.ir import Array, Function, Module
from tensorferry.schemas.onnx import IR_VERSIONS, OPSET, SIGNATURE_KEYS, SOURCES, message_classes
from tensorferry.schemas.tflite import ALIAS
from tensorferry_exporters.onnx.graphs import GraphWriter
from tensorferry_exporters.shared.wire import MAX_MESSAGE_BYTES, Field, Part, field, size_of, write_parts

_GRAPH, _INITIALIZER, _RAW_DATA = 7, 5, 9  # field numbers in ModelProto, GraphProto and TensorProto
_ALIGNMENT = 4096  # of external weights, so that a runtime can map them
_ML_OPSET = 2


def write_onnx(
    module: Module, file: BinaryIO, data_file: Callable[[], tuple[str, BinaryIO]], *, limit: int = MAX_MESSAGE_BYTES
) -> None:
    """Past `limit` bytes, the weights go to `data_file()`, which gives a name beside the file and opens it."""
    opset = module.attrs[OPSET]
    model = message_classes()["ModelProto"](
        ir_version=IR_VERSIONS[opset], producer_name="tensorferry", producer_version=__version__
    )
    graph = message_classes()["GraphProto"]()
    writer = GraphWriter()
    writer.write_main(module.main, graph)
    model.opset_import.add(domain="", version=opset)
    for domain in writer.domains:
        model.opset_import.add(domain=domain, version=_ML_OPSET)
    model.metadata_props.add(key=SOURCES, value=json.dumps(writer.sources, separators=(",", ":")))
    if any((keys := _signature_keys(module.main, graph)).values()):
        model.metadata_props.add(key=SIGNATURE_KEYS, value=json.dumps(keys))
    head, nodes = model.SerializeToString(), graph.SerializeToString()
    parts: list[Part] = [head, field(_GRAPH, nodes, *(_inside(*weight) for weight in writer.weights))]
    if size_of(parts) > limit:
        name, data = data_file()
        parts = [head, field(_GRAPH, nodes, *(_outside(*weight, name, data) for weight in writer.weights))]
    write_parts(file, parts)


def _signature_keys(main: Function, graph: Any) -> dict[str, dict[str, str]]:
    sides = {"inputs": zip(main.argument_attrs, graph.input), "outputs": zip(main.result_attrs, graph.output)}
    return {side: {own[ALIAS]: info.name for own, info in pairs if ALIAS in own} for side, pairs in sides.items()}


def _inside(tensor: Any, array: Array) -> Field:
    return field(_INITIALIZER, tensor.SerializeToString(), field(_RAW_DATA, array))


def _outside(tensor: Any, array: Array, name: str, data: BinaryIO) -> Field:
    data.write(bytes(-data.tell() % _ALIGNMENT))
    tensor.data_location = tensor.EXTERNAL
    for key, value in (("location", name), ("offset", data.tell()), ("length", array.nbytes)):
        tensor.external_data.add(key=key, value=str(value))
    write_parts(data, [array])
    return field(_INITIALIZER, tensor.SerializeToString())
