"""A module of `tfl.*` ops to a .tflite file. It takes the IR that the reader makes, and undoes what that does."""

from __future__ import annotations

from typing import BinaryIO

from tensorferry import __version__
from tensorferry.interface.records import DEFAULT_SIGNATURE
from tensorferry.ir import Function, Module, Op, Size, TensorType, Value
from tensorferry.ir.types import none, type_of
from tensorferry.schemas.tflite import (
    ALIAS,
    SIGNATURES,
    STORED_SHAPE,
    UPDATE_IN_PLACE,
    Metadata,
    StoredConstant,
    StoredForms,
    StoredOp,
)
from tensorferry_exporters.shared.flatbuffer import MAX_FLATBUFFER_BYTES, Field, Table, TooLarge, write_flatbuffer
from tensorferry_exporters.tflite.buffers import Buffers
from tensorferry_exporters.tflite.tables import (
    blockwise_table,
    builtin_options,
    copied_table,
    custom_options,
    enum_number,
    first_shape,
    is_builtin,
    table,
    tensor_table,
)
from tensorferry_exporters.tflite.versions import op_version

_IDENTIFIER, _SCHEMA_VERSION = b"TFL3", 3
_LEFT_OUT = -1
_LAST_SHORT_CODE = 127  # the first releases kept an op's code in one byte
_NOT_OPERATORS = ("tfl.const", "tfl.no_value", "tfl.read_state", "tfl.write_state", "func.return")


def write_tflite(module: Module, file: BinaryIO, *, limit: int = MAX_FLATBUFFER_BYTES) -> None:
    """Past `limit` bytes the weights follow the flatbuffer, in the same file, and it gives their offsets."""
    model = _Model(module)
    try:
        write_flatbuffer(file, model.table(appends_weights=False), _IDENTIFIER, limit=limit)
    except TooLarge:
        write_flatbuffer(file, model.table(appends_weights=True), _IDENTIFIER)
    if files := module.attached(Metadata).files:
        from zipfile import ZipFile, ZipInfo

        with ZipFile(file, "w") as archive:  # not compressed, since apps map them
            for name, content in files:
                archive.writestr(ZipInfo(name), content)


class _Model:
    """What the subgraphs share: operator codes, buffers and the names of tensors."""

    def __init__(self, module: Module) -> None:
        functions = [module.main, *(each for each in module.functions.values() if each is not module.main)]
        self.subgraph_indices = {function.name: index for index, function in enumerate(functions)}
        self.stored = module.attached(StoredForms)
        self.first_sizes: dict[Size, int] = {}
        self._codes: dict[tuple[str, str, int], int] = {}
        keys = {function: function.attrs[SIGNATURES] for function in functions if SIGNATURES in function.attrs}
        is_taken = any(DEFAULT_SIGNATURE in each for each in keys.values())
        keys.setdefault(module.main, () if is_taken else (DEFAULT_SIGNATURE,))
        self.buffers = Buffers(compares_weights=len(keys) > 1)  # each signature has its own copy of them
        self._name_counts = {name: 0 for function in keys for name, _ in (*function.inputs, *function.outputs)}
        self._subgraphs = [_Subgraph(self, function, is_entry=function in keys) for function in functions]
        self._signatures = [
            subgraph.signature(key, index)
            for index, (function, subgraph) in enumerate(zip(functions, self._subgraphs))
            for key in keys.get(function, ())
        ]
        self._metadata = [
            table("Metadata", name=name, buffer=self.buffers.of_bytes(content))
            for name, content in module.attached(Metadata).entries
        ]

    def code(self, op: Op, stored: StoredOp | None) -> int:
        """An op from a .tflite file keeps a higher version, which may stand for a feature that is not known here."""
        custom = "" if is_builtin(op.kind) else (stored and stored.code) or op.kind
        version = max(1 if custom else op_version(op), stored.version if stored else 1)
        return self._codes.setdefault(("CUSTOM" if custom else op.kind, custom, version), len(self._codes))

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
            buffers=self.buffers.tables(appends_weights),
            metadata=self._metadata or None,
            signature_defs=self._signatures,
        )


def _code_table(kind: str, custom: str, version: int) -> Table:
    number = enum_number("BuiltinOperator", kind)
    codes = {"builtin_code": number, "deprecated_builtin_code": min(number, _LAST_SHORT_CODE)}
    return table("OperatorCode", custom_code=custom or None, version=version, **codes)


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
        stored = self._model.stored.ops.get(op.origin) if op.origin and op.origin.op == op.kind else None
        options = (
            builtin_options(op, self._model.subgraph_indices) if is_builtin(op.kind) else custom_options(op, stored)
        )
        code = self._model.code(op, stored)
        ends: dict[str, Field] = {"inputs": inputs, "outputs": outputs, "intermediates": intermediates or None}
        return table("Operator", opcode_index=code, **ends, **options)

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
        source, stored = value.source.name if value.source else "", self._model.stored
        if (array := value.constant) is None:
            return self._add(name, value.type, self._stored_shapes.get(value) or stored.shapes.get(source))
        if value.op and len(value.op.attrs) > 1 and source in stored.constants:
            return self._packed_constant(name, stored.constants[source])
        return self._add(name, value.type, buffer=self._model.buffers.of_array(array, value.element))

    def _packed_constant(self, name: str, stored: StoredConstant) -> int:
        buffers, fields = self._model.buffers, {}
        if stored.sparsity:
            fields["sparsity"] = copied_table("SparsityParameters", stored.sparsity)
        if stored.blocks and stored.scales is not None:
            type, own = type_of(stored.scales), self._model.unique_name(f"{name}/scales")
            scales = self._add(own, type, buffer=buffers.of_array(stored.scales, type.element))
            fields["quantization"] = blockwise_table({**stored.blocks, "scales": scales})
        return self._add(name, stored.type, None, buffer=buffers.of_bytes(stored.content), **fields)

    def _add(self, name: str, type: TensorType, stored_shape: tuple[int, ...] | None = None, **fields: Field) -> int:
        first = None if type.is_static else first_shape(type.shape or (), stored_shape, self._model.first_sizes)
        tensor = tensor_table(name, type, first or None)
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
