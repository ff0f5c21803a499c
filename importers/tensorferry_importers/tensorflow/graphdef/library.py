"""A graph's function library. Only what is called is decoded: Keras saves hundreds of functions that are not."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from tensorferry.errors import BadInput
from tensorferry.ir import NAME, Block, Function, Op, SourceTensor
from tensorferry.ir.calls import functions_in
from tensorferry.limits import MAX_OPS
from tensorferry.schemas.tf_ops import op_schema, read_schema
from tensorferry.schemas.tf_protos import parse
from tensorferry.schemas.tf_values import function_name, read_attribute
from tensorferry.schemas.wire import Bytes, first, split
from tensorferry_importers.tensorflow.graphdef.bodies import Body, Declaration, FunctionBody, tensor_type
from tensorferry_importers.tensorflow.graphdef.nodes import NodeReader

_FUNCTION = 1  # of FunctionDefLibrary
_SIGNATURE, _NODE = 1, 3  # of FunctionDef
_NAME = 1  # of OpDef


class Library:
    """`headers` has each decoded FunctionDef without its nodes, and `node_fields` what `Node.rest` holds."""

    def __init__(self, data: Bytes, producer: int, op_defs: Iterable[Any]) -> None:
        definitions, self.gradients = split(data, _FUNCTION)
        self.definitions: dict[str, Bytes] = {
            function_name(str(first(first(definition, _SIGNATURE), _NAME), "utf-8")): definition
            for definition in definitions
        }
        self.producer = producer
        self.reader = NodeReader()
        self.headers: dict[str, Any] = {}
        self.node_fields: dict[tuple[str, str, str], bytes] = {}
        self._functions: dict[str, Function] = {}
        self._op_defs = {op_def.name: op_def for op_def in op_defs}
        self._declarations: dict[str, Declaration] = {}
        self._node_count = 0

    def declaration(self, kind: str) -> Declaration:
        if kind not in self._declarations:
            if definition := self.definitions.get(function_name(kind)):
                found = Declaration(read_schema(parse("OpDef", first(definition, _SIGNATURE))), is_function=True)
            elif op_schema(kind) is None and kind in self._op_defs:
                found = Declaration(read_schema(self._op_defs[kind]), is_custom=True)
            else:
                found = Declaration(op_schema(kind))
            self._declarations[kind] = found
        return self._declarations[kind]

    def body(self, name: str, definitions: list[Bytes], body_class: type[Body]) -> Any:
        self._node_count += len(definitions)
        if self._node_count > MAX_OPS:
            raise BadInput(f"the model is past the limit of {MAX_OPS:,} ops")
        nodes = list(map(self.reader.node, definitions))
        self.node_fields.update({(name, node.name, node.kind): node.rest for node in nodes if node.rest})
        return body_class(nodes, self.declaration, self.producer)

    def function(self, name: str) -> Function:
        if name not in self._functions:
            try:
                self._functions[name] = self._read(name)
            except BadInput as error:
                raise BadInput(f"in function {name!r}, {error.reason}", error.hint) from None
        return self._functions[name]

    def called_from(self, block: Block) -> list[Function]:
        """Every function that the block can reach."""
        names = _callees(block)
        for name in (found := list(names)):
            if name in self.definitions:
                found += [callee for callee in _callees(self.function(name).body) if callee not in names]
                names.update(dict.fromkeys(found[len(names) :]))
        return [self.function(name) for name in found if name in self.definitions]

    def _read(self, name: str) -> Function:
        nodes, rest = split(self.definitions[name], _NODE)
        header = self.headers[name] = parse("FunctionDef", rest)
        signature = read_schema(header.signature)
        argument_attrs = [
            {NAME: arg.name, **(_attributes(header.arg_attr[at].attr) if at in header.arg_attr else {})}
            for at, arg in enumerate(signature.inputs)
        ]
        block = Block(
            tensor_type(
                arg.element, shapes[0] if type(shapes := own.get("_output_shapes")) is tuple and shapes else None
            )
            for arg, own in zip(signature.inputs, argument_attrs)
        )
        body: FunctionBody = self.body(name, nodes, FunctionBody)
        for arg, argument in zip(signature.inputs, block.arguments):
            argument.source = SourceTensor(arg.name)
            body.tensors[arg.name] = argument
        body.fill(block)
        results = [body.values(header.ret.get(arg.name, ""), arg.name) for arg in signature.outputs]
        if any(len(values) != 1 for values in results):
            raise BadInput("a result is a list of tensors, which only TensorFlow's own gradient functions have")
        end = block.insert(Op("func.return", [value for (value,) in results]))
        end.set_awaits(op for _, node in sorted(header.control_ret.items()) for op in body.awaited(node, name))
        return Function(
            name, block, _attributes(header.attr), argument_attrs, [{NAME: arg.name} for arg in signature.outputs]
        )


def _attributes(attrs: Any) -> dict[str, Any]:
    return {name: read_attribute(attrs[name]) for name in sorted(attrs)}


def _callees(block: Block) -> dict[str, None]:
    return dict.fromkeys(name for op in block.ops() for name in functions_in(op.attrs.values()))
