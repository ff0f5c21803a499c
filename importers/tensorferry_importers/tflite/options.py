"""What an operator is, and its options as attributes."""

from __future__ import annotations

from typing import Any

from tensorferry.errors import Unsupported
from tensorferry.schemas.tflite import OPTION_TABLES, TABLES, enum_case, enum_cases, option_value
from tensorferry_importers.tflite.flatbuffer import Table

_ACCELERATORS = {"edgetpu-custom-op": "an Edge TPU", "ethos-u": "an Ethos-U"}
_OUR_KINDS = ("const", "no_value", "read_state", "write_state")


def op_kind(code: Table) -> tuple[str, bool]:
    """The name of an operator code, and whether it is a custom one."""
    kind = enum_case("BuiltinOperator", max(code["builtin_code"], code["deprecated_builtin_code"]))
    if kind != "CUSTOM":
        return kind, False
    kind = code["custom_code"]
    if accelerator := _ACCELERATORS.get(kind):
        raise Unsupported(
            f"the model is already compiled for {accelerator}, and its layers cannot be recovered from the op {kind}",
            "convert the original .tflite, the one that was given to that compiler",
        )
    is_taken = not kind or kind in _OUR_KINDS or kind in enum_cases("BuiltinOperator").values()
    return f"CUSTOM_{kind}" if is_taken else kind, True


def builtin_options(kind: str, operator: Table) -> dict[str, Any]:
    if not (expected := OPTION_TABLES.get(kind)):
        return {}
    for union, enum in ("builtin_options", "BuiltinOptions"), ("builtin_options2", "BuiltinOptions2"):
        if enum_case(enum, operator[f"{union}_type"]) == expected and (table := operator.variant(union, expected)):
            return {option: option_value(option, table[option]) for option in table.fields}
    return _zeroed(expected)


def _zeroed(table: str) -> dict[str, Any]:
    """Without a table of the right kind LiteRT takes every option to be zero, whatever its default is."""
    zeros = {"vector": (), "string": ""}
    return {
        option: option_value(option, zeros[form] if form in zeros else type(default)())
        for option, (_, form, _, default) in TABLES[table].items()
    }
