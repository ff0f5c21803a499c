"""A module of `tfl.*` ops to a .tflite file. It takes the IR that the reader makes, and undoes what that does."""

from __future__ import annotations

from collections.abc import Hashable
from typing import BinaryIO

from tensorferry import __version__
from tensorferry.ir import Array, Element, Function, Module, Op, TensorType, Value
from tensorferry.ir.attributes import attribute_key
from tensorferry.ir.types import none
from tensorferry.schemas.tflite import ALIAS, STORED_SHAPE, UPDATE_IN_PLACE
from tensorferry_exporters.shared.flatbuffer import (
    MAX_FLATBUFFER_BYTES,
    Blob,
    Field,
    PositionOf,
    Table,
    TooLarge,
    write_flatbuffer,
)  # fmt: skip
from tensorferry_exporters.tflite.tables import (
    builtin_options,
    enum_number,
    stored_entries,
    table,
    tensor_table,
)  # fmt: skip
from tensorferry_exporters.tflite.versions import op_version

_IDENTIFIER, _SCHEMA_VERSION = b"TFL3", 3
_LEFT_OUT = -1
_LAST_SHORT_CODE = 127  # the first releases kept an op's code in one byte
_LARGEST_INSIDE = 4096  # bytes of a constant that stays inside the flatbuffer of a file past 2 GB
_NOT_OPERATORS = ("tfl.const", "tfl.no_value", "tfl.read_state", "tfl.write_state", "func.return")


def write_tflite(module: Module, file: BinaryIO, *, limit: int = MAX_FLATBUFFER_BYTES) -> None:
    """Past `limit` bytes the weights follow the flatbuffer, in the same file, and it gives their offsets."""
    model = _Model(module)
    try:
        write_flatbuffer(file, model.table(appends_weights=False), _IDENTIFIER, limit=limit)
    except TooLarge:
        write_flatbuffer(file, model.table(appends_weights=True), _IDENTIFIER)


class _Model:
    """What the subgraphs share: operator codes, buffers and the names of tensors."""

    def __init__(self, module: Module) -> None:
        functions = [module.main, *(each for each in module.functions.values() if each is not module.main)]
        self.subgraph_indices = {function.name: index for index, function in enumerate(functions)}
        self._codes: dict[tuple[str, int], int] = {}
        self._blobs: list[Blob] = []
        self._buffer_indices: dict[Hashable, int] = {}
        self._name_counts = {name: 0 for name, _ in (*module.main.inputs, *module.main.outputs)}
        self._subgraphs = [_Subgraph(self, function, is_entry=function is module.main) for function in functions]

    def code(self, op: Op) -> int:
        return self._codes.setdefault((op.kind, op_version(op)), len(self._codes))

    def buffer(self, array: Array, element: Element) -> int:
        """Equal constants share a buffer. Buffer 0 is the empty one."""
        if not array.size:
            return 0
        key = element, attribute_key(array)
        if key not in self._buffer_indices:
            self._blobs.append(Blob(stored_entries(array, element)))
            self._buffer_indices[key] = len(self._blobs)
        return self._buffer_indices[key]

    def unique_name(self, wanted: str) -> str:
        name = wanted
        while name in self._name_counts:
            self._name_counts[wanted] += 1
            name = f"{wanted};{self._name_counts[wanted]}"
        self._name_counts[name] = 0
        return name

    def table(self, appends_weights: bool) -> Table:
        return table(
            "Model",
            version=_SCHEMA_VERSION,
            description=f"tensorferry {__version__}",
            operator_codes=[_code_table(*code) for code in self._codes],
            subgraphs=[subgraph.table for subgraph in self._subgraphs],
            buffers=[table("Buffer"), *(_buffer_table(blob, appends_weights) for blob in self._blobs)],
            signature_defs=[self._subgraphs[0].signature("serving_default", 0)],
        )


def _code_table(kind: str, version: int) -> Table:
    number = enum_number("BuiltinOperator", kind)
    short = min(number, _LAST_SHORT_CODE)
    return table("OperatorCode", builtin_code=number, deprecated_builtin_code=short, version=version)


def _buffer_table(blob: Blob, appends_weights: bool) -> Table:
    if appends_weights and blob.array.nbytes > _LARGEST_INSIDE:
        return table("Buffer", offset=PositionOf(blob), size=blob.array.nbytes)
    return table("Buffer", data=blob)


class _Subgraph:
    def __init__(self, model: _Model, function: Function, is_entry: bool) -> None:
        self._model, self._function = model, function
        self._tensors: list[Table] = []
        self._indices: dict[Value, int] = {}
        self._variables: dict[str, int] = {}
        self._names = {value: name for name, value in reversed((*function.inputs, *function.outputs)) if is_entry}
        body = function.body
        self._stored_shapes = {
            value: own.get(STORED_SHAPE) for value, own in zip(body.arguments, function.argument_attrs)
        }
        self._inputs = list(map(self._index, body.arguments))
        operators = [self._operator(op) for op in body.ops() if op.name not in _NOT_OPERATORS]
        self._outputs = list(map(self._index, body.results))
        ends: dict[str, Field] = {"inputs": self._inputs, "outputs": self._outputs}
        self.table = table("SubGraph", name=function.name, tensors=self._tensors, operators=operators, **ends)

    def signature(self, key: str, index: int) -> Table:
        def side(named: list[tuple[str, Value]], attrs: list[dict[str, str]], indices: list[int]) -> list[Table]:
            by_name = {own.get(ALIAS, name): at for (name, _), own, at in zip(named, attrs, indices)}
            return [table("TensorMap", name=name, tensor_index=at) for name, at in by_name.items()]

        inputs = side(self._function.inputs, self._function.argument_attrs, self._inputs)
        outputs = side(self._function.outputs, self._function.result_attrs, self._outputs)
        return table("SignatureDef", signature_key=key, subgraph_index=index, inputs=inputs, outputs=outputs)

    def _operator(self, op: Op) -> Table:
        results = op.results
        if op.kind in UPDATE_IN_PLACE:  # the new values of its variable tensors are not outputs in the file
            results = results[: len(results) - sum(bool(each.defined_by("tfl.read_state")) for each in op.operands)]
        inputs, outputs = list(map(self._index, op.operands)), list(map(self._index, results))
        name = op.origin.name if op.origin else op.kind
        intermediates = [
            self._add(self._model.unique_name(f"{name}/intermediate"), type)
            for type in op.attrs.get("intermediates", ())
        ]
        return table(
            "Operator",
            opcode_index=self._model.code(op),
            inputs=inputs,
            outputs=outputs,
            intermediates=intermediates or None,
            **builtin_options(op, self._model.subgraph_indices),
        )

    def _index(self, value: Value) -> int:
        index = self._indices.get(value)
        if index is None:
            index = self._indices[value] = self._new_tensor(value)
        return index

    def _new_tensor(self, value: Value) -> int:
        if value.element is none:
            return _LEFT_OUT
        writes = (user for user in value.users if user.name == "tfl.write_state")
        if access := value.defined_by("tfl.read_state") or next(writes, None):
            name = access.attrs["name"]
            if name not in self._variables:
                self._variables[name] = self._add(self._model.unique_name(name), value.type, is_variable=True)
            return self._variables[name]
        name = self._names.get(value) or self._model.unique_name(_inner_name(value))
        if (array := value.constant) is not None:
            return self._add(name, value.type, buffer=self._model.buffer(array, value.element))
        return self._add(name, value.type, self._stored_shapes.get(value))

    def _add(self, name: str, type: TensorType, stored_shape: tuple[int, ...] | None = None, **fields: Field) -> int:
        tensor = tensor_table(name, type, stored_shape)
        tensor.fields |= fields
        self._tensors.append(tensor)
        return len(self._tensors) - 1


def _inner_name(value: Value) -> str:
    """A tensor has the name of a source tensor only if it equals that, since the check pairs them by name."""
    if value.source and not value.source.shift and not value.source.order:
        return value.source.name
    if value.op is None:
        return "argument"
    return f"{value.op.origin.name};{value.op.kind.lower()}" if value.op.origin else f";{value.op.kind.lower()}"
