"""Which functions an op refers to."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from tensorferry.ir.attributes import FunctionRef


def functions_in(values: Iterable[Any]) -> list[str]:
    """The names of the functions among these attribute values."""
    names: list[str] = []
    for value in values:
        if type(value) is FunctionRef:
            names += (value.name, *functions_in(attribute for _, attribute in value.attrs))
        elif type(value) is tuple and value and type(value[0]) is FunctionRef:
            names += functions_in(value)
    return names
