"""Ops that only say how a .tflite stores a tensor."""

from __future__ import annotations

from tensorferry import ops as core
from tensorferry.ir import Value
from tensorferry.passes.lower.table import lowers
from tensorferry.rewrite.translator import result_type


@lowers("tfl.DENSIFY")
def densify(weights: Value) -> Value:
    """The importer has done it."""
    return weights


@lowers("tfl.read_state")
def read_variable_tensor(*, name: str) -> Value:
    type = result_type()
    return core.read_state(name, type.with_element(type.element))


@lowers("tfl.write_state")
def write_variable_tensor(value: Value, *, name: str) -> None:
    core.write_state(name, value)
