"""Functions as FunctionDefs."""

from __future__ import annotations

from typing import Any

from tensorferry.ir import NAME, Function, Module, Value
from tensorferry.ir.types import unknown
from tensorferry.schemas.tf_ops import RESULT_NAMES, is_stateful, op_schema, read_schema
from tensorferry.schemas.tf_protos import message_class
from tensorferry.schemas.tf_records import GraphExtras
from tensorferry.schemas.tf_values import data_type_of
from tensorferry_exporters.shared.wire import Part, field
from tensorferry_exporters.tensorflow.graphdef.names import node_names
from tensorferry_exporters.tensorflow.graphdef.nodes import NodeWriter, drop_lost_colocations
from tensorferry_exporters.tensorflow.graphdef.values import attribute_proto, stored_name

_FUNCTION = 1  # of FunctionDefLibrary
_NODE = 3  # of FunctionDef


def library_parts(module: Module, writer: NodeWriter) -> list[Part]:
    functions = [function for function in module.functions.values() if function is not module.main]
    headers = {function.name: _header(module, function) for function in functions}
    extras = module.attached(GraphExtras)
    return [
        *(field(_FUNCTION, *_function(function, headers, writer)) for function in functions),
        *(field(_FUNCTION, bytes(data)) for data in extras.unread_functions.values()),
        extras.gradients,
    ]


def _header(module: Module, function: Function) -> Any:
    """The FunctionDef without its nodes: the source's own, as far as that still holds."""
    header, body = message_class("FunctionDef")(), function.body
    signature = header.signature
    if original := module.attached(GraphExtras).function_headers.get(function.name):
        header.CopyFrom(original)
    else:
        signature.name = stored_name(function.name)
        signature.is_stateful = any(is_stateful(op.kind) for op in body.ops()[:-1])
        for side, values in ("input", body.arguments), ("output", body.results):
            for position in range(len(values)):
                getattr(signature, f"{side}_arg").add(name=f"{side}_{position}")
    for declared, value in zip((*signature.input_arg, *signature.output_arg), (*body.arguments, *body.results)):
        if value.element is not unknown and not declared.type_attr and declared.type != data_type_of(value.element):
            declared.type = data_type_of(value.element)
            declared.ClearField("handle_data")
            declared.ClearField("experimental_full_type")
    for name in "attr", "arg_attr":
        header.ClearField(name)
    for position, attrs in enumerate([function.attrs, *function.argument_attrs], -1):
        for name, value in attrs.items():
            if name not in (NAME, "sym_visibility"):
                (header if position < 0 else header.arg_attr[position]).attr[name].CopyFrom(attribute_proto(value))
    for position in list(header.resource_arg_unique_id):
        if body.arguments[position].element.kind != "opaque":  # it was a variable, and is frozen
            del header.resource_arg_unique_id[position]
    return header


def _function(function: Function, headers: dict[str, Any], writer: NodeWriter) -> list[Part]:
    header, (*ops, end) = headers[function.name], function.body.ops()
    names = node_names(function, [argument.name for argument in header.signature.input_arg])
    drop_lost_colocations(ops, set(names.values()))

    def tensor(value: Value) -> str:
        """In a function, a result is named by the op's output that it belongs to: "node:output:1"."""
        op = value.op
        if op is None:
            return names[value]
        position = op.results.index(value)
        schema = read_schema(headers[op.attrs["f"].name].signature) if op.kind == "LegacyCall" else op_schema(op.kind)
        if schema is None:
            return f"{names[op]}:{op.attrs[RESULT_NAMES][position]}"
        for output in schema.outputs:
            width = output.width(schema.defaults | op.attrs)
            if position < width:
                break
            position -= width
        return f"{names[op]}:{output.name}:{position}"

    for declared, value in zip(header.signature.output_arg, end.operands):
        header.ret[declared.name] = tensor(value)
    awaited = {names[op] for op in end.awaits}
    if awaited != set(header.control_ret.values()):
        header.control_ret.clear()
        header.control_ret.update({name: name for name in awaited})
        header.signature.control_output[:] = sorted(awaited)
    nodes = (field(_NODE, *writer.op(op, function.name, names, tensor)) for op in ops)
    return [header.SerializeToString(deterministic=True), *nodes]
