"""Random numbers."""

from __future__ import annotations

from typing import Any

from tensorferry.ir import Element, Value
from tensorferry.ir.types import f32
from tensorferry.rewrite.translator import source_op
from tensorferry_exporters.onnx.layout import View
from tensorferry_exporters.onnx.nodes import cast, constant, node
from tensorferry_exporters.onnx.rules.shapes import listed
from tensorferry_exporters.onnx.table import legalizes


def _seeded(seed: int) -> dict[str, Any]:
    return {"seed": float(seed)} if seed else {}


@legalizes("core.random_uniform", "core.random_normal")
def random_numbers(shape: View, *, element: Element, seed: int) -> Value:
    kind = "RandomUniformLike" if source_op().kind == "random_uniform" else "RandomNormalLike"
    return node(kind, node("Expand", constant(0, element), listed(shape)), **_seeded(seed))


@legalizes("core.random_classes")
def random_classes(logits: View, *, count: int, element: Element, seed: int) -> Value:
    return node("Multinomial", cast(logits, f32), gives=element, dtype=element, sample_size=count, **_seeded(seed))
