"""A .tosa file as the module that its MLIR text would be. The weights stay mapped."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np

from tensorferry.errors import BadInput
from tensorferry.ir import (
    NAME,
    Array,
    Block,
    Element,
    Enum,
    Function,
    IntArray,
    Integer,
    Module,
    Op,
    Origin,
    Real,
    SourceTensor,
    TensorType,
    Value,
    Variable,
)
from tensorferry.ir.graph import CONSTANT_OPS
from tensorferry.ir.scanner import Scanner
from tensorferry.ir.types import i4, i32, i48, i64, tosa_shape
from tensorferry.limits import MAX_NESTING, MAX_RANK
from tensorferry.schemas.flatbuffer import Flatbuffer, Table
from tensorferry.schemas.tosa import DTYPE, SCALE, ZERO_POINT
from tensorferry.schemas.tosa_binary import (
    ATTRIBUTES,
    ELEMENTS,
    ENUM_FIELDS,
    ENUMS,
    INTERFACE_START,
    MLIR_CASES,
    MLIR_ENUMS,
    TABLES,
)

T = TypeVar("T")
_CASES = {enum: {number: case for case, number in cases.items()} for enum, cases in ENUMS.items()}
_KINDS = {table: kind for kind, table in ATTRIBUTES.items()}
_OPTIONAL = ("local_bound", "nan_mode")
_STOOD_FOR = ("uint8", "uint16", "uint32", "uint64", "int64")
_SOURCE = re.compile(r'(?:fused<(-?\d{1,9})>\[)?(?="(?:[^"\\\n]|\\.)*+"[\])])')


class _File(Flatbuffer):
    __slots__ = ()
    suffix, tables = ".tosa", TABLES


def read_tosa(data: memoryview) -> Module:
    return _Reader(data).module


def _found(entries: dict[Any, T], key: object, what: str) -> T:
    if key not in entries:
        raise _File.damaged(f"it refers to the {what} {key!r}, which does not exist")
    return entries[key]


def _case(enum: str, number: int) -> str:
    return _found(_CASES[enum], number, enum)


def _element(number: int) -> Element:
    if (case := _case("DType", number)) not in ELEMENTS:
        raise BadInput(f"the .tosa file has values of the type {case}, which cannot be run")
    return ELEMENTS[case]


def _array(data: memoryview, element: Element, shape: tuple[int, ...]) -> Array:
    count, bytes_ = math.prod(shape), np.frombuffer(data, np.uint8)
    size = (count * (8 if element.bits == 1 else element.bits) + 7) // 8
    if len(bytes_) < size:
        raise _File.damaged(f"a constant of {count} entries has only {len(bytes_)} bytes")
    bytes_ = bytes_[:size]
    if element is i48:
        entries = np.pad(bytes_.reshape(-1, 6), ((0, 0), (2, 0))).view(np.int64) >> 16
    elif element is i4:
        entries = np.stack([bytes_ << 4, bytes_], axis=1).view(np.int8).reshape(-1)[:count] >> 4
    else:
        entries = bytes_ != 0 if element.bits == 1 else bytes_.view(element.dtype)
    array: Array = entries.reshape(shape)
    return array


def _type(tensor: Table) -> TensorType:
    shape = tensor["shape"]
    if len(shape) > MAX_RANK or min(shape, default=1) < 1:
        raise _File.damaged(f"the tensor {tensor['name']!r} has a size below 1, or too many axes")
    return TensorType(_element(tensor["type"]), shape)


def _contents(tensor: Table) -> Array:
    return _array(tensor.view_or_appended("data", "offset", "size"), _element(tensor["type"]), tensor["shape"])


def _attribute(table: Table, name: str, results: Sequence[TensorType]) -> object:
    if name in ("min_val", "max_val") and results:
        element = results[0].element
        end = _array(table.view(name), element, ()).item()
        return Real(end, element) if element.is_float else Integer(end, element)
    value = table[name]
    if name in MLIR_ENUMS:
        case = _case(ENUM_FIELDS[name], value)
        return Enum(MLIR_CASES.get(case, case), MLIR_ENUMS[name])
    if name == "acc_type":
        return _element(value)
    if isinstance(value, tuple):
        return IntArray(value, i32 if name == "perms" else i64)
    return Integer(value, i32) if name == "axis" else value


def _described(listed: object, names: Sequence[str]) -> list[dict[str, Any]]:
    """The attributes of each input or output. A file from another tool has only the names of its tensors."""
    if not isinstance(listed, list):
        return [{NAME: name} for name in names]
    is_valid = len(listed) == len(names) and all(
        isinstance(own, dict) and isinstance(own.get(NAME, ""), str) and own.get(DTYPE, "uint8") in _STOOD_FOR
        for own in listed
    )
    if not is_valid:
        raise _File.damaged("the description of its inputs and outputs does not fit them")
    return [{key: own[key] for key in (NAME, DTYPE, SCALE, ZERO_POINT) if key in own} for own in listed]


class _Reader:
    def __init__(self, data: memoryview) -> None:
        graph = _File(data).root("TosaGraph")
        version = graph["version"]
        if version is None:
            raise _File.damaged("it has no version")
        if version["_major"] != 1:
            raise BadInput(f"the .tosa file is of TOSA {version['_major']}.{version['_minor']}, and only 1.x is read")
        self.regions = {region["name"]: region for region in graph["regions"]}
        self.module = Module()
        self.interface: dict[str, object] = {}
        main = self.take_block("main")
        body = self.block(main, "func.return", 0)
        sides = (_described(self.interface.get(side), main[side]) for side in ("inputs", "outputs"))
        self.module.functions["main"] = Function("main", body, None, *sides)

    def take_block(self, name: str) -> Table:
        """A region belongs to one op, so none can hold itself."""
        blocks: list[Table] = _found(self.regions, name, "region")["blocks"]
        del self.regions[name]
        if len(blocks) != 1:
            raise _File.damaged(f"the region {name!r} has {len(blocks)} blocks")
        return blocks[0]

    def block(self, table: Table, terminator: str, depth: int) -> Block:
        if depth > MAX_NESTING:
            raise BadInput(f"branches and loops are nested past the limit of {MAX_NESTING}")
        tensors = {each["name"]: each for each in table["tensors"]}
        shapes = {each["name"]: each for each in table["shapes"]}
        variables = {name: each for name, each in tensors.items() if each["variable"]}
        for name, each in variables.items():
            has_value = each["size"] or each.view("data")
            self.module.variables.setdefault(name, Variable(_type(each), _contents(each) if has_value else None))
        block = Block(_type(_found(tensors, name, "tensor")) for name in table["inputs"])
        values = dict(zip(table["inputs"], block.arguments))

        for operator in table["operators"]:
            kind, inputs, outputs = _case("Op", operator["op"]).lower(), operator["inputs"], operator["outputs"]
            attrs: dict[str, Any] = {}
            if len(inputs) == len(outputs) == 1 and inputs[0] in variables:
                kind, attrs, inputs = "variable_read", {"name": inputs[0]}, []
            elif len(inputs) == len(outputs) == 1 and outputs[0] in variables:
                kind, attrs, outputs = "variable_write", {"name": outputs[0]}, []
            if kind == "const_shape" and len(outputs) == 1:
                shape = _found(shapes, outputs[0], "shape")
                attrs["values"] = _array(shape.view("data"), i64, (shape["rank"],))
                types = [TensorType(tosa_shape, attrs["values"].shape)]
            else:
                types = [_type(_found(tensors, name, "tensor")) for name in outputs]
            if kind == "const" and len(outputs) == 1:
                attrs["values"] = _contents(tensors[outputs[0]])
            regions: list[Block] = []
            if not attrs:
                attrs, regions = self.attributes(operator, kind, types, depth)
            operands = [_found(values, name, "earlier result") for name in inputs]
            op = block.insert(Op(f"tosa.{kind}", operands, types, attrs, regions))
            values.update(zip(outputs, op.results))
            if location := operator["location"]:
                self.locate(op, location["text"])
        block.insert(Op(terminator, [_found(values, name, "result") for name in table["outputs"]]))
        return block

    def attributes(
        self, operator: Table, kind: str, results: Sequence[TensorType], depth: int
    ) -> tuple[dict[str, Any], list[Block]]:
        own = _case("Attribute", operator["attribute_type"])
        table = operator.variant("attribute", own)
        if table is None or _KINDS.get(own) != kind or f"tosa.{kind}" in CONSTANT_OPS or not results:
            raise _File.damaged(f"an op {kind.upper()} has the wrong attributes or results")
        if kind in ("cond_if", "while_loop"):
            return {}, [self.block(self.take_block(table[name]), "tosa.yield", depth + 1) for name in TABLES[own]]
        given = [name for name in TABLES[own] if table[name] or (kind != "cast" and name not in _OPTIONAL)]
        return {name: _attribute(table, name, results) for name in given}, []

    def locate(self, op: Op, text: str) -> None:
        """Note the source tensor that the op's result equals. Other tools put other things here."""
        scanner = Scanner(text)
        if text.startswith(INTERFACE_START):
            try:
                scanner.expect("loc(fused<")
                interface = json.loads(scanner.string())
                scanner.expect(">[")
            except (BadInput, ValueError, RecursionError):
                return
            self.interface = interface if isinstance(interface, dict) else {}
        elif not scanner.accept("loc("):
            return
        if len(op.results) == 1 and (found := scanner.match(_SOURCE)):
            result: Value = op.result
            result.source = SourceTensor(scanner.string(), int(found[1] or 0))
            op.origin = Origin(op.kind, result.source.name)


def tensor_names(data: memoryview) -> tuple[list[str], list[str], list[str]]:
    """What a readable file calls its inputs, its outputs and its variables."""
    regions = _File(data).root("TosaGraph")["regions"]
    block = next(region for region in regions if region["name"] == "main")["blocks"][0]
    return (
        list(block["inputs"]),
        list(block["outputs"]),
        [each["name"] for each in block["tensors"] if each["variable"]],
    )
