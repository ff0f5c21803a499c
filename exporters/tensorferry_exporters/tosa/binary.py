"""A legalized module to TOSA's flatbuffer."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np

from tensorferry.ir import Array, Block, Element, Module, Op, TensorType, Value
from tensorferry.ir.printer import location_text, quoted
from tensorferry.ir.types import i48, tosa_shape
from tensorferry.rewrite.blockers import grouped, refuse
from tensorferry.schemas.tosa_binary import ATTRIBUTES, ELEMENTS, ENUM_FIELDS, ENUMS, IDENTIFIER, MLIR_CASES, TABLES
from tensorferry_exporters.shared.flatbuffer import (
    MAX_FLATBUFFER_BYTES,
    Blob,
    Field,
    PositionOf,
    Table,
    TooLarge,
    write_flatbuffer,
)
from tensorferry_exporters.tosa.text import check_types

_DTYPES = {element: ENUMS["DType"][name] for name, element in ELEMENTS.items()}
_CASES = {mlir: own for own, mlir in MLIR_CASES.items()}
_ON_VARIABLES = ("variable_read", "variable_write")


def write_binary(module: Module, file: BinaryIO, *, limit: int = MAX_FLATBUFFER_BYTES) -> None:
    """Past `limit`, the weights lie after the flatbuffer, and their tensors give an offset and a size."""
    kept = [
        (op.origin or ("op", op.name), "a .tosa file holds only TOSA ops", "take it out of --disable, or write .mlir")
        for op in module.walk()
        if op.dialect not in ("tosa", "func")
    ]
    refuse("the model cannot be written as TOSA", grouped(kept))
    check_types(module)
    try:
        write_flatbuffer(file, _Graph(module, appends=False).root(), IDENTIFIER, limit=limit)
    except TooLarge:
        write_flatbuffer(file, _Graph(module, appends=True).root(), IDENTIFIER)


def _table(kind: str, /, **fields: Field) -> Table:
    return Table(TABLES[kind], **fields)


def _blob(array: Array, element: Element) -> Blob:
    if element is i48:
        array = np.ascontiguousarray(array).reshape(-1, 1).view(np.uint8)[:, :6]
    return Blob(array)


def _attribute(op: Op, name: str) -> Field:
    value: Any = op.attrs.get(name, "PROPAGATE" if name == "nan_mode" else None)
    if isinstance(value, Element):
        return _DTYPES[value]
    if name in ENUM_FIELDS:
        return ENUMS[ENUM_FIELDS[name]][_CASES.get(value, value)]
    if name in ("min_val", "max_val"):
        return np.array(value, op.result.element.dtype).tobytes().ljust(8, b"\0")
    field: Field = value
    return field


class _Graph:
    """Every region of the module is a region of the file, and ops find them and their tensors by name."""

    def __init__(self, module: Module, *, appends: bool) -> None:
        self.module, self.appends = module, appends
        self.regions: list[Table] = []
        self.region_count = 0
        self.taken: set[str] = set()
        self.names: dict[Value, str] = {}
        for name, value in (*module.main.inputs, *module.main.outputs):
            self.name(value, name)
        self.variables = {name: self.claim(name) for name in module.variables}

    def claim(self, wanted: str) -> str:
        """Arm's tools take a name for a C string."""
        name = wanted = wanted.replace("\0", "_") or "_"
        while name in self.taken:
            name = wanted = f"{wanted}_{len(self.taken)}"
        self.taken.add(name)
        return name

    def name(self, value: Value, wanted: str | None = None) -> str:
        if value not in self.names:
            self.names[value] = self.claim(f"%{len(self.names)}" if wanted is None else wanted)
        return self.names[value]

    def root(self) -> Table:
        main = self.module.main
        self.region(main.body, json.dumps({"inputs": main.argument_attrs, "outputs": main.result_attrs}))
        version = _table("Version", _major=1, _minor=0, _patch=0, _draft=False)
        return _table("TosaGraph", version=version, regions=self.regions[::-1])

    def region(self, block: Block, interface: str = "") -> str:
        """Add it after the regions that it holds, and give its name."""
        name = f"region_{self.region_count}" if self.region_count else "main"
        self.region_count += 1
        ops = block.ops()[:-1]
        values = [*block.arguments, *(result for op in ops for result in op.results)]
        tensors = [self.tensor(self.name(x), x.type, x.constant) for x in values if x.element is not tosa_shape]
        shapes = [
            _table("TosaShape", name=self.name(x), rank=len(x.constant), data=Blob(x.constant))
            for x in values
            if x.element is tosa_shape and x.constant is not None
        ]
        contents = _table(
            "TosaBasicBlock",
            name=name,
            operators=[self.operator(op, interface if op is ops[0] else "") for op in ops],
            tensors=[*self.variable_tensors(), *tensors],
            inputs=list(map(self.name, block.arguments)),
            outputs=list(map(self.name, block.results)),
            shapes=shapes,
        )
        self.regions.append(_table("TosaRegion", name=name, blocks=[contents]))
        return name

    def variable_tensors(self) -> Iterator[Table]:
        for name, (type, initial) in self.module.variables.items():
            yield self.tensor(self.variables[name], type, initial, variable=True, variable_name=name)

    def tensor(self, name: str, type: TensorType, array: Array | None, **fields: Field) -> Table:
        if array is not None:
            blob = _blob(array, type.element)
            fields |= {"offset": PositionOf(blob), "size": blob.array.nbytes} if self.appends else {"data": blob}
        shape = tuple(map(int, type.shape or ()))
        return _table("TosaTensor", name=name, shape=shape, type=_DTYPES[type.element], **fields)

    def operator(self, op: Op, interface: str) -> Table:
        kind, table = op.kind, ATTRIBUTES[op.kind]
        inputs, outputs = list(map(self.name, op.operands)), list(map(self.name, op.results))
        if kind in _ON_VARIABLES:  # Arm's tools know these as an identity with another attribute
            (inputs if op.results else outputs).append(self.variables[op.attrs["name"]])
            kind = "identity"
        values = map(self.region, op.regions) if op.regions else (_attribute(op, name) for name in TABLES[table])
        location = location_text(op).strip() or "loc(unknown)"
        if interface:
            location = f"loc(fused<{quoted(interface)}>[{location[4:-1]}])"
        return _table(
            "TosaOperator",
            op=ENUMS["Op"][kind.upper()],
            attribute_type=ENUMS["Attribute"][table],
            attribute=_table(table, **dict(zip(TABLES[table], values))),
            inputs=inputs,
            outputs=outputs,
            location=_table("OpLocation", text=location),
        )
