"""The layout of a .tosa file, as tools/generate_tosa_schema.py lists it, and how MLIR's names map to its own."""

from __future__ import annotations

import json
import os

from tensorferry.ir import types
from tensorferry.schemas.flatbuffer import Field

with open(os.path.join(os.path.dirname(__file__), "tosa.json"), "rb") as _file:
    _SCHEMA = json.load(_file)
TABLES: dict[str, dict[str, Field]] = _SCHEMA["tables"]
ENUMS: dict[str, dict[str, int]] = _SCHEMA["enums"]
ENUM_FIELDS: dict[str, str] = _SCHEMA["enum_fields"]

IDENTIFIER = b"TOSA"
ELEMENTS = {
    "BOOL": types.boolean, "INT4": types.i4, "INT8": types.i8, "INT16": types.i16, "INT32": types.i32,
    "INT48": types.i48, "INT64": types.i64, "FP16": types.f16, "BF16": types.bf16, "FP32": types.f32,
}  # fmt: skip
MLIR_ENUMS = {"mode": "tosa.resize_mode", "nan_mode": "tosa.nan_mode", "rounding_mode": "tosa.rounding_mode"}
MLIR_CASES = {"NEAREST": "NEAREST_NEIGHBOR"}

_BY_LETTERS = {name.removesuffix("Attribute").upper(): name for name in ENUMS["Attribute"]}
# By the kind of each op, as MLIR spells it: the table of its attributes.
ATTRIBUTES = {op.lower(): _BY_LETTERS[op.replace("_", "")] for op in ENUMS["Op"] if op.replace("_", "") in _BY_LETTERS}

# The format has no place for what MLIR records on the arguments and results of @main. But a location is free text, so
# that of the first op is loc(fused<"JSON">[its own location]), with a list of "inputs" and one of "outputs".
INTERFACE_START = 'loc(fused<"'
