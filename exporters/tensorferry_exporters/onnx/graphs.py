"""Blocks to GraphProtos. Every name is used once in the whole file."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from tensorferry.ir import Array, Block, Element, Function, Op, SourceTensor, Symbol, TensorType, Value
from tensorferry.ir.attributes import attribute_key
from tensorferry.ir.types import element_of, none
from tensorferry.schemas.onnx import DEFAULT, data_type, message_classes

_MOST_INLINE_BYTES = 1024  # Shape inference reads small constants, so each graph that uses one has its own copy.
_REGIONS = {"If": ("then_branch", "else_branch"), "Loop": ("body",)}
_DOMAINS = {"LabelEncoder": "ai.onnx.ml"}


class GraphWriter:
    """Fills a GraphProto. Large initializers are only collected in `weights`, for the caller to stream out."""

    def __init__(self) -> None:
        self.weights: list[tuple[Any, Array]] = []
        self.sources: dict[str, SourceTensor] = {}
        self.domains: set[str] = set()
        self._names: dict[Value, str] = {}
        self._taken: dict[str, int] = {"": 0}
        self._constants: dict[Hashable, str] = {}
        self._sizes: dict[Symbol, str] = {}

    def write_main(self, function: Function, graph: Any) -> None:
        for (name, value), attrs in zip(function.inputs, function.argument_attrs):
            self._names[value] = self._unique(name)
            if DEFAULT in attrs:
                self._initializer(self._names[value], attrs[DEFAULT], graph)
        outputs = [name if self._names.get(value) == name else self._unique(name) for name, value in function.outputs]
        self._graph(function.body, graph, "main", outputs)

    def _unique(self, wanted: str) -> str:
        name = wanted = wanted.encode(errors="replace").decode()  # protobuf takes only UTF-8
        while name in self._taken:
            self._taken[wanted] += 1
            name = f"{wanted}_{self._taken[wanted]}"
        self._taken[name] = 0
        return name

    def _graph(self, block: Block, graph: Any, title: str, outputs: Sequence[str]) -> None:
        graph.name = title
        for value in block.arguments:
            if value not in self._names:
                self._names[value] = self._unique(f"{title}/input")
            self._declare(graph.input.add(name=self._names[value]), value.type, block)
        for name, value in zip(outputs, block.results):
            if value.op is not None and value.op.block is block and value.constant is None:
                self._names.setdefault(value, name)
        for op in block.ops()[:-1]:
            if op.name not in ("onnx.Constant", "onnx.NoValue"):
                self._node(op, graph)
        for name, value in zip(outputs, block.results):
            if (given := self._read(value, graph)) != name:  # an input, a constant, an outer value or a repeat
                graph.node.add(op_type="Identity", name=name, input=[given], output=[name])
            self._declare(graph.output.add(name=name), value.type, block)

    def _declare(self, info: Any, type: TensorType, block: Block) -> None:
        tensor = info.type.tensor_type
        tensor.elem_type = data_type(type.element)
        if type.shape is not None:
            tensor.shape.SetInParent()
        for axis, size in enumerate(type.shape or ()):
            if not isinstance(size, Symbol):
                tensor.shape.dim.add(dim_value=size)
            elif block.parent is None:
                tensor.shape.dim.add(dim_param=self._sizes.setdefault(size, f"{info.name}_size{axis}"))
            else:
                tensor.shape.dim.add()  # a name would promise that it is the same in every round of a loop

    def _node(self, op: Op, graph: Any) -> None:
        kind = op.kind
        inputs = [self._read(operand, graph) for operand in op.operands]
        outputs = [self._define(result, f"{op.origin.name}/{kind}" if op.origin else kind) for result in op.results]
        node = graph.node.add(op_type=kind, name=outputs[0], input=inputs, output=outputs)
        if kind in _DOMAINS:
            node.domain = _DOMAINS[kind]
            self.domains.add(node.domain)
        for name, value in op.attrs.items():
            _add_attribute(node, name, value)
        for name, region in zip(_REGIONS.get(kind, ()), op.regions):
            title = f"{node.name}/{name}"
            results = [self._unique(f"{title}/output") for _ in region.results]
            self._graph(region, node.attribute.add(name=name, type="GRAPH").g, title, results)

    def _define(self, value: Value, fallback: str) -> str:
        name = self._names.get(value)
        if name is None:
            name = self._names[value] = self._unique(value.source.name if value.source else fallback)
        if value.source:
            self.sources[name] = value.source
        return name

    def _read(self, value: Value, graph: Any) -> str:
        array = value.constant
        if array is None:
            return "" if value.element is none else self._names[value]
        key = attribute_key(array), graph.name if _is_inline(array) else None
        name = self._constants.get(key)
        if name is None:
            name = self._constants[key] = self._unique("constant")
            self._initializer(name, array, graph)
        return name

    def _initializer(self, name: str, array: Array, graph: Any) -> None:
        if _is_inline(array):
            graph.initializer.add(name=name, **_described(array), **_entries(array))
        else:
            self.weights.append((message_classes()["TensorProto"](name=name, **_described(array)), array))


def _is_inline(array: Array) -> bool:
    return array.nbytes <= _MOST_INLINE_BYTES or array.dtype.hasobject


def _described(array: Array) -> dict[str, Any]:
    return {"dims": array.shape, "data_type": data_type(element_of(array.dtype))}


def _entries(array: Array) -> dict[str, Any]:
    return {"string_data": array.flat} if array.dtype.hasobject else {"raw_data": array.tobytes()}


def _add_attribute(node: Any, name: str, value: Any) -> None:
    if isinstance(value, np.ndarray):
        node.attribute.add(name=name, type="TENSOR", t=_described(value) | _entries(value))
        return
    many = isinstance(value, tuple)
    entries = [_encoded(entry) for entry in (value if many else [value])]
    kind = "STRING" if isinstance(entries[0], bytes) else "FLOAT" if isinstance(entries[0], float) else "INT"
    if many:
        node.attribute.add(name=name, type=f"{kind}S", **{f"{kind.lower()}s": entries})
    else:
        node.attribute.add(name=name, type=kind, **{kind[0].lower(): entries[0]})


def _encoded(entry: Any) -> bytes | float | int:
    if isinstance(entry, Element):
        return data_type(entry)
    if isinstance(entry, str):
        return entry.encode(errors="surrogateescape")
    return entry if isinstance(entry, bytes | float) else int(entry)
