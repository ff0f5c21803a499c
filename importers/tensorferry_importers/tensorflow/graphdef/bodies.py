"""Nodes to a block of ops: typed from the op table, connected by name, and sorted."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tensorferry.errors import BadInput, Invalid
from tensorferry.ir import Block, Element, FunctionRef, Op, Origin, ShapeAttr, SourceTensor, Symbol, TensorType, Value
from tensorferry.ir.ordering import place_in_order
from tensorferry.ir.types import unknown
from tensorferry.limits import MAX_RANK
from tensorferry.schemas.tf_ops import RESULT_NAMES, OpSchema
from tensorferry.schemas.tf_values import function_name
from tensorferry_importers.tensorflow.graphdef.nodes import Node

_SHAPED_BY_ATTRIBUTE = ("Placeholder", "PlaceholderV2", "PlaceholderWithDefault", "Variable", "VariableV2")
_MOST_UNKNOWN_RESULTS = 1024
_LAST_WITHOUT_SCALAR_PLACEHOLDERS = 21  # up to this producer, `shape {}` on a Placeholder is an unknown rank


def tensor_type(element: Element, shape: Any) -> TensorType:
    """The type of a tensor, given what stands in the file where its shape should."""
    if type(shape) is not ShapeAttr or shape.sizes is None or len(shape.sizes) > MAX_RANK:
        return TensorType(element, None)
    return TensorType(element, tuple([Symbol() if size < 0 else size for size in shape.sizes]))


class Declaration(NamedTuple):
    """What is known of a node's op. It may be a function of the library, or an op that only the file declares."""

    schema: OpSchema | None
    is_function: bool = False
    is_custom: bool = False


class Body:
    """The nodes of a graph."""

    def __init__(self, nodes: list[Node], declaration: Callable[[str], Declaration], producer: int) -> None:
        self.nodes = nodes
        self.declaration = declaration
        self.producer = producer
        self.ops: dict[str, Op] = {}
        self.tensors: dict[str, Value] = {}
        for node in nodes:
            if node.name in self.ops:
                raise BadInput(f"the node name {node.name!r} is used twice", "names in a graph must be unique")
            try:
                self.ops[node.name] = self._op(node)
            except Invalid as error:
                raise BadInput(f"{node.kind} {node.name!r} is damaged: {error.reason}") from None

    def fill(self, block: Block) -> None:
        """Connect the ops and put them in the block."""
        for node, op in zip(self.nodes, self.ops.values()):
            operands, awaits = [], []
            for name in node.inputs:
                if (value := self.tensors.get(name)) is not None:
                    operands.append(value)
                elif name.startswith("^"):
                    awaits += self.awaited(name[1:], node.name)
                else:
                    operands += self.values(name, node.name)
            op.set_operands(operands)
            if awaits:
                op.set_awaits(awaits)
        place_in_order(block, self.ops.values())

    def awaited(self, name: str, reader: str) -> list[Op]:
        return [self.producer_of(name, reader)]

    def values(self, name: str, reader: str) -> list[Value]:
        """The tensor "node" or "node:1"."""
        node, colon, index = name.rpartition(":")
        if not (colon and _is_index(index)):
            node, index = name, "0"
        return [self.result(self.producer_of(node, reader), int(index), name, reader)]

    def producer_of(self, name: str, reader: str) -> Op:
        if name not in self.ops:
            raise BadInput(
                f"node {reader!r} has the input {name!r}, which is not in the graph",
                "the file is incomplete, or a tool has removed a node that is still needed",
            )
        return self.ops[name]

    def result(self, op: Op, index: int, name: str, reader: str) -> Value:
        """An op that nobody has declared has as many results as are read."""
        assert op.origin
        if self.declaration(op.origin.op).schema is None and index < _MOST_UNKNOWN_RESULTS:
            for added in range(len(op.results), index + 1):
                op.results.append(Value(TensorType(unknown, None), op, SourceTensor(f"{op.origin.name}:{added}")))
        if index >= len(op.results):
            raise BadInput(f"node {reader!r} has the input {name!r}, but that {op.origin.op} has no such output")
        return op.results[index]

    def _op(self, node: Node) -> Op:
        name, kind, _, attrs, _ = node
        schema, is_function, is_custom = self.declaration(kind)
        if schema and is_custom:  # no later step could look its defaults up
            attrs = schema.defaults | attrs
        op = Op(f"tf.{kind}", (), self._types(node, schema), attrs, (), Origin(kind, name))
        if is_function:
            op.name, attrs["f"] = "tf.LegacyCall", FunctionRef(function_name(kind))
        for index, result in enumerate(op.results):
            result.source = SourceTensor(f"{name}:{index}" if index else name)
        self.name_results(op, name)
        return op

    def name_results(self, op: Op, name: str) -> None:
        if op.results:
            self.tensors[name] = op.result

    def _types(self, node: Node, schema: OpSchema | None) -> list[TensorType]:
        kind, attrs = node.kind, node.attrs
        shapes = attrs.get("_output_shapes")
        shapes = shapes if type(shapes) is tuple else ()
        if schema is None:
            return [tensor_type(unknown, shape) for shape in shapes or [None]]
        given = {**schema.defaults, **attrs}
        elements = [element for arg in schema.outputs for element in arg.elements(given)]
        if kind == "Const":
            return [_constant_type(elements[0], attrs.get("value"))]
        if kind in _SHAPED_BY_ATTRIBUTE and type(declared := attrs.get("shape")) is ShapeAttr:
            is_old = kind == "Variable" or (
                kind == "Placeholder" and self.producer <= _LAST_WITHOUT_SCALAR_PLACEHOLDERS
            )
            if declared.sizes or (declared.sizes == () and not is_old):
                shapes = (declared,)
        if len(shapes) != len(elements):
            return [TensorType(element, None) for element in elements]
        return list(map(tensor_type, elements, shapes))


def _constant_type(element: Element, value: Any) -> TensorType:
    if not isinstance(value, np.ndarray):
        raise Invalid("it has no value")
    if element is unknown or value.dtype != element.dtype:
        raise Invalid(f"its dtype is {element}, but its value is of another type")
    return TensorType(element, value.shape)


def _is_index(text: str) -> bool:
    return text.isascii() and text.isdigit() and len(text) < 10


class FunctionBody(Body):
    """The nodes of a function. They name an argument as "x", and a result as "node:output" or "node:output:1"."""

    def name_results(self, op: Op, name: str) -> None:
        assert op.origin
        schema, _, is_custom = self.declaration(op.origin.op)
        op.attrs.pop(RESULT_NAMES, None)  # tensorferry reserves this attribute, so the file may not set it
        if schema and op.results:
            self.tensors[f"{name}:{schema.outputs[0].name}:0"] = op.result
        if schema and is_custom:
            op.attrs[RESULT_NAMES] = tuple(
                f"{arg.name}:{at}" for arg in schema.outputs for at in range(arg.width(op.attrs))
            )

    def awaited(self, name: str, reader: str) -> list[Op]:
        return [] if name in self.tensors else super().awaited(name, reader)  # an argument is always ready

    def values(self, name: str, reader: str) -> list[Value]:
        if name in self.tensors:
            return [self.tensors[name]]
        node, _, output = name.partition(":")
        op = self.producer_of(node, reader)
        assert op.origin
        schema = self.declaration(op.origin.op).schema
        output, _, index = output.partition(":")
        if schema is None:
            # Nothing says in which order its outputs are, so they are taken as they are first read.
            if not _is_index(index) or int(index) >= _MOST_UNKNOWN_RESULTS:
                raise BadInput(f"node {reader!r} has the input {name!r}, which is not one tensor")
            wanted = [f"{output}:{at}" for at in range(int(index) + 1)]
            names = op.attrs[RESULT_NAMES] = tuple(dict.fromkeys((*op.attrs.get(RESULT_NAMES, ()), *wanted)))
            return [self.result(op, names.index(wanted[-1]), name, reader)]
        start, given = 0, {**schema.defaults, **op.attrs}
        for arg in schema.outputs:
            count = arg.width(given)
            if arg.name == output and not index:
                return op.results[start : start + count]
            if arg.name == output and _is_index(index) and int(index) < count:
                return [op.results[start + int(index)]]
            start += count
        return [self.result(op, len(op.results), name, reader)]
