"""IR of `tf.*` ops to a GraphDef. Weights are streamed, and what the reader set aside is put back."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, BinaryIO

from tensorferry.errors import Blocker, CannotConvert
from tensorferry.interface.records import FedTensors
from tensorferry.ir import Module, Op, ShapeAttr, TensorType, Value
from tensorferry.schemas.tf_protos import message_class, parse
from tensorferry.schemas.tf_records import GraphExtras
from tensorferry.text import byte_size
from tensorferry_exporters.shared.wire import MAX_MESSAGE_BYTES, Part, field, joined, size_of, write_parts
from tensorferry_exporters.tensorflow.graphdef.library import library_parts
from tensorferry_exporters.tensorflow.graphdef.names import graph_names
from tensorferry_exporters.tensorflow.graphdef.nodes import NodeWriter, drop_lost_colocations

_NODE, _LIBRARY = 1, 2
_PRODUCER = 1286  # TensorFlow 2.11, for a graph that does not come from one


def write_graphdef(module: Module, file: BinaryIO, *, as_text: bool = False) -> None:
    parts = graph_parts(module)
    if (size := size_of(parts)) > MAX_MESSAGE_BYTES:
        reason = f"the graph would take {byte_size(size)}, and protobuf reads no more than 2 GB"
        hint = "write it with --to savedmodel, which keeps large weights in a checkpoint"
        raise CannotConvert("the model is too large for a GraphDef", [Blocker("graph", ("main",), reason, hint)])
    if as_text:
        from google.protobuf.text_format import MessageToString

        file.write(MessageToString(parse("GraphDef", joined(*parts))).encode())
    else:
        write_parts(file, parts)


def graph_parts(module: Module) -> list[Part]:
    """The arguments of `@main` come first, as Placeholders."""
    body, names = module.main.body, graph_names(module.main)
    extras = module.attached(GraphExtras)
    writer, ops = NodeWriter(extras.node_fields), body.ops()[:-1]
    drop_lost_colocations(ops, set(names.values()))
    placeholders = [
        [
            *writer.node(names[each], "Placeholder", [], _placeholder(module, each, own)),
            writer.other_fields.get(("main", names[each], "Placeholder"), b""),
        ]
        for each, own in zip(body.arguments, module.main.argument_attrs)
    ]
    nodes = [writer.op(op, "main", names, lambda value: _tensor(value, names).removesuffix(":0")) for op in ops]
    header = extras.header or message_class("GraphDef")(versions={"producer": _PRODUCER})
    library = library_parts(module, writer)
    return [
        *(field(_NODE, *node) for node in (*placeholders, *nodes)),
        *([field(_LIBRARY, *library)] if size_of(library) else []),
        header.SerializeToString(deterministic=True),
    ]


def tensor_names(module: Module) -> tuple[list[str], list[str]]:
    """What the inputs and the outputs are called in the written graph."""
    body, names = module.main.body, graph_names(module.main)
    return [_tensor(value, names) for value in body.arguments], [_tensor(value, names) for value in body.results]


def _tensor(value: Value, names: Mapping[Op | Value, str]) -> str:
    return f"{names[value]}:0" if value.op is None else f"{names[value.op]}:{value.op.results.index(value)}"


def shape_attribute(type: TensorType) -> ShapeAttr:
    sizes = type.known_sizes
    return ShapeAttr(None if sizes is None else tuple(-1 if size is None else size for size in sizes))


def _placeholder(module: Module, argument: Value, own: Mapping[str, Any]) -> dict[str, Any]:
    """The attributes that it had, if it was one, with the shape that it has now."""
    attrs = dict(module.attached(FedTensors).placeholders.get(argument.source.name, {}) if argument.source else {})
    shape = shape_attribute(argument.type)
    if not attrs or shape != attrs.get("shape", ShapeAttr(None)):
        attrs.pop("_output_shapes", None)
        attrs["shape"] = shape
    device = {"device": own["device"]} if "device" in own else {}
    return device | attrs | {"dtype": argument.element}
