"""One subgraph as a block.

A constant is a `tfl.const`, and an operand that is left out a `tfl.no_value`. A variable tensor is a variable of the
module. `tfl.read_state` gives its value, and an op that updates it in place has the new value as an extra result, which
a `tfl.write_state` stores. So every other op is a pure function of its operands.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from tensorferry.errors import Invalid, Unsupported
from tensorferry.ir import Array, Block, Builder, Op, Origin, SourceTensor, TensorType, Value, Variable
from tensorferry.ir.types import f32, i8, none
from tensorferry.rewrite.blockers import mark_blocked
from tensorferry.schemas.tflite import IN_BLOCKS, UPDATE_IN_PLACE
from tensorferry_importers.tflite.blocks import scaled_by_blocks
from tensorferry_importers.tflite.flatbuffer import Table, damaged, entry
from tensorferry_importers.tflite.options import builtin_options
from tensorferry_importers.tflite.tensors import declared_shape, stored_array, stored_type

_LEFT_OUT = -1
_FLEX = "Flex"  # and then the name of a TensorFlow op


class SubgraphReader:
    """`names` has a name for each tensor that is unique in the model."""

    def __init__(self, subgraph: Table, tensors: list[Table], names: list[str], buffers: list[memoryview]) -> None:
        self.subgraph = subgraph
        self.tensors = tensors
        self.names = names
        self.contents = [
            entry(buffers, index, "buffer", f"tensor {name!r}") if (index := tensor["buffer"]) else None
            for tensor, name in zip(tensors, names)
        ]
        self.types = list(map(self._stored_type, tensors, names))
        self.variable_tensors = {index for index, tensor in enumerate(tensors) if tensor["is_variable"]}
        self.variables: dict[str, Variable] = {}
        self.values: dict[int, Value] = {}
        self.packed_constants: set[int] = set()
        self.block = Block()

    @staticmethod
    def _stored_type(tensor: Table, name: str) -> TensorType:
        try:
            return stored_type(tensor)
        except Invalid as error:
            raise damaged(f"tensor {name!r} is not valid: {error.reason}") from None

    def read(self, kinds: Sequence[tuple[str, bool]]) -> Block:
        for index in self._indices(self.subgraph["inputs"], "an input"):
            argument = Value(self._type(index, has_rank=True), None, SourceTensor(self.names[index]))
            self.block.arguments.append(argument)
            self._define(index, argument, None)
        for position, operator in enumerate(self.subgraph["operators"]):
            self._operator(operator, *entry(kinds, operator["opcode_index"], "operator code", f"op {position}"))
        outputs = self._indices(self.subgraph["outputs"], "an output")
        self.block.insert(Op("func.return", [self._value(index, "an output") for index in outputs]))
        return self.block

    def _indices(self, indices: tuple[int, ...], user: str, may_be_left_out: bool = False) -> tuple[int, ...]:
        for index in indices:
            if index != _LEFT_OUT or not may_be_left_out:
                entry(self.tensors, index, "tensor", user)
        return indices

    def _type(self, index: int, has_rank: bool = False) -> TensorType:
        type, tensor = self.types[index], self.tensors[index]
        if type.shape:
            return type.with_shape(declared_shape(tensor, type.shape))
        return type if has_rank or tensor["has_rank"] else type.with_shape(None)

    def _add(
        self,
        name: str,
        operands: Iterable[Value],
        types: Iterable[TensorType],
        attrs: dict[str, Any],
        origin: Origin | None,
    ) -> Op:
        return self.block.insert(Op(name, operands, types, attrs, (), origin))

    def _operator(self, operator: Table, kind: str, is_custom: bool) -> None:
        outputs = self._indices(operator["outputs"], f"an op {kind!r}")
        origin = self.origin(kind, outputs)
        user = f"{kind if kind.isidentifier() else repr(kind)} {origin.name!r}"
        inputs = self._indices(operator["inputs"], user, may_be_left_out=True)
        if kind == "RESHAPE" and len(inputs) == 2 and self._is_unused_shape(inputs[1]):
            inputs = inputs[:1]
        try:
            name, attrs = custom_op(kind, operator) if is_custom else (f"tfl.{kind}", builtin_options(kind, operator))
        except Invalid as error:
            raise damaged(f"{user} is not valid: {error.reason}") from None
        if intermediates := self._indices(operator["intermediates"], user):
            attrs["intermediates"] = tuple(self._type(index) for index in intermediates)
        if kind in UPDATE_IN_PLACE:
            outputs += tuple(index for index in inputs if index in self.variable_tensors)
        operands = [self._value(index, user) for index in inputs]
        op = self._add(name, operands, map(self._type, outputs), attrs, origin)
        for index, result in zip(outputs, op.results):
            self._define(index, result, origin)

    def origin(self, kind: str, outputs: Sequence[int]) -> Origin:
        return Origin(kind, self.names[outputs[0]] if outputs else kind.lower())

    def _is_unused_shape(self, index: int) -> bool:
        """Old files give RESHAPE a second input that has no data, and put the shape in its options."""
        return index == _LEFT_OUT or not (self.types[index].shape or self.contents[index] or index in self.values)

    def _define(self, index: int, value: Value, origin: Origin | None) -> None:
        if index in self.variable_tensors:
            self._add("tfl.write_state", [value], (), {"name": self._variable(index)}, origin)
        else:
            self.values[index] = value
            value.source = SourceTensor(self.names[index])

    def _value(self, index: int, user: str) -> Value:
        if index in self.variable_tensors:
            attrs = {"name": self._variable(index)}
            return self._add("tfl.read_state", (), [self.types[index]], attrs, Origin("variable", attrs["name"])).result
        value = self.values.get(index)
        if value is None:
            if index == _LEFT_OUT:
                value = self.values[index] = self._add("tfl.no_value", (), [TensorType(none, ())], {}, None).result
            else:
                self._define(index, value := self._constant(index, user), None)
        return value

    def array(self, index: int) -> Array:
        tensor = entry(self.tensors, index, "tensor", "a constant")
        return stored_array(tensor, self.types[index], self.contents[index] or memoryview(b""))

    def _constant(self, index: int, user: str) -> Value:
        tensor, type, name, content = self.tensors[index], self.types[index], self.names[index], self.contents[index]
        if not (content or 0 in tensor["shape"] or tensor["sparsity"] or tensor["external_buffer"]):
            raise damaged(f"{user} reads tensor {name!r}, which has no data and which no op has written by then")
        origin = Origin("constant", name)
        try:
            array = self.array(index)
            if is_in_blocks := (parameters := tensor["quantization"]) and parameters["details_type"]:
                array, type = scaled_by_blocks(array, parameters, self.array), type.with_element(f32)
        except Invalid as error:
            raise damaged(f"tensor {name!r} is not valid: {error.reason}") from None
        except Unsupported as error:
            with Builder(self.block, origin=origin):
                return mark_blocked(error, (), [type]).result
        stored = {"stored_sparse": tensor["sparsity"], IN_BLOCKS: is_in_blocks}  # LiteRT has other kernels for these
        attrs = {"value": array} | {name: True for name, holds in stored.items() if holds}
        if len(attrs) > 1:
            self.packed_constants.add(index)
        return self._add("tfl.const", (), [type], attrs, origin).result

    def _variable(self, index: int) -> str:
        name, type, shape = self.names[index], self.types[index], self.tensors[index]["shape"]
        if name not in self.variables:
            if -1 in shape or not type.element.bits:
                raise damaged(f"the variable tensor {name!r} cannot be a {type!r}")
            # LiteRT fills the bytes with the zero point for int8, and with zeros for every other type.
            fill = type.quantization.zero_points[0] if type.quantization and type.element is i8 else 0
            initial = np.broadcast_to(np.array(fill).astype(type.element.dtype), shape)
            self.variables[name] = Variable(type.with_element(type.element), initial)
        return name


def custom_op(kind: str, operator: Table) -> tuple[str, dict[str, Any]]:
    from tensorferry_importers.tflite.custom import custom_options, flex_attributes  # which needs flatbuffers

    content = custom_content(operator)
    if kind.startswith(_FLEX):
        return f"tf.{kind.removeprefix(_FLEX)}", flex_attributes(operator.file, content)
    return f"tfl.{kind}", custom_options(operator.file, content)


def custom_content(operator: Table) -> memoryview:
    return operator.view_or_appended("custom_options", "large_custom_options_offset", "large_custom_options_size")
