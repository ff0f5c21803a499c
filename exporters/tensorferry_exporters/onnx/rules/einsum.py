"""Einsum, where ONNX Runtime's own kernel does at least as well as a matrix product."""

from __future__ import annotations

import re
from typing import Any

from tensorferry_exporters.onnx.layout import View
from tensorferry_exporters.onnx.nodes import node
from tensorferry_exporters.onnx.table import legalizes
from tensorferry_exporters.shared.expansions import on_floats


@legalizes("core.einsum", where=[on_floats])
def einsum(*operands: View, equation: str) -> Any:
    """A product with weights becomes a MatMul, for which a runtime packs them once, and fuses what follows."""
    if len(operands) < 2 or any(x.value.constant is not None or 0 in x.shape for x in operands):
        return NotImplemented
    subscripts = equation.partition("->")[0].split(",")
    hidden = {x.rank - len(own.replace("...", "")) for x, own in zip(operands, subscripts) if "..." in own}
    repeats = any(len(set(own.replace("...", ""))) < len(own.replace("...", "")) for own in subscripts)
    if len(hidden) > 1 or repeats or not re.fullmatch(r"[a-z.,]*->[a-z.]*", equation):
        return NotImplemented
    return node("Einsum", *operands, equation=equation)
