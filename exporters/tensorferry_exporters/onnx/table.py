"""The table of rules, and what they may ask of the walk that runs them."""

from __future__ import annotations

from tensorferry.errors import Unsupported
from tensorferry.ir import Op
from tensorferry.rewrite.rules import Rules
from tensorferry.rewrite.translator import translator
from tensorferry.schemas.onnx import OPSET
from tensorferry_exporters.shared.expansions import on_floats

legalizes = Rules(lambda name: "ONNX" + name.partition(".")[2].title().replace("_", ""))


def opset() -> int:
    version: int = translator().module.attrs[OPSET]
    return version


def require_opset(version: int) -> None:
    if opset() < version:
        raise Unsupported(f"ONNX can express it only from opset {version} on", f"add --opset {version}")


def on_narrow_floats(op: Op) -> bool:
    """Many kernels lack float64, and a decomposition keeps its digits."""
    return on_floats(op) and op.operands[0].element.bits < 64
