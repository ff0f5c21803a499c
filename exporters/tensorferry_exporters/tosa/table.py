"""The table of legalizations, and the conditions that many of them share."""

from __future__ import annotations

from tensorferry.ir import Element, Op
from tensorferry.rewrite.rules import Rules
from tensorferry.rewrite.translator import source_op
from tensorferry_exporters.shared.expansions import on_floats

legalizes = Rules(lambda op_name: "Tosa" + op_name.partition(".")[2].title().replace("_", ""))


def operand_element(position: int = 0) -> Element:
    """The element type that an operand has in the core, which says how to read its stored bits."""
    return source_op().operands[position].element


def result_shape() -> tuple[int, ...]:
    return source_op().result.static_shape


def on_half_floats(op: Op) -> bool:
    return on_floats(op) and op.operands[0].element.bits == 16
