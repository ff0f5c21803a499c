"""Ops on strings."""

from __future__ import annotations

from tensorferry.errors import Unsupported
from tensorferry.ir import Element, Value
from tensorferry.ir.types import boolean, i64, string
from tensorferry_exporters.onnx.layout import View, elementwise
from tensorferry_exporters.onnx.nodes import cast, constant, node, nodes
from tensorferry_exporters.onnx.table import legalizes, require_opset

_STRING_OPS = 20  # the opset that brought them


def _utf8(words: str) -> str:
    if words.encode(errors="ignore").decode() != words:
        raise Unsupported("its pattern or separator is not UTF-8, as strings in ONNX must be")
    return words


@legalizes("core.join_text")
def join_text(x: View, y: View) -> View | Value:
    require_opset(_STRING_OPS)
    return elementwise(lambda a, b: node("StringConcat", a, b), x, y)


@legalizes("core.change_case")
def change_case(x: View, *, upper: bool) -> View:
    """The op takes only a vector, and not an empty one. The locale C is on every machine, and knows only ASCII."""
    listed = node("Concat", constant([b""], string), node("Reshape", x.value, [-1]), axis=0)
    changed = node("StringNormalizer", listed, case_change_action="UPPER" if upper else "LOWER", locale="C")
    rest = node("Slice", changed, [1], [(1 << 63) - 1])
    return x.holding(node("Reshape", rest, node("Shape", x.value, gives=i64), allowzero=1))


@legalizes("core.split_text")
def split_text(x: View, *, separator: str, most: int) -> list[Value]:
    require_opset(_STRING_OPS)
    limit = {"maxsplit": most} if most >= 0 else {}
    return nodes("StringSplit", x, gives=[None, i64], delimiter=_utf8(separator), **limit)


@legalizes("core.matches_fully")
def matches_fully(x: View, *, pattern: str) -> View:
    require_opset(_STRING_OPS)
    return x.holding(node("RegexFullMatch", x.value, gives=boolean, pattern=_utf8(pattern)))


@legalizes("core.parse_number")
def parse_number(x: View, *, to: Element) -> View:
    return x.holding(cast(x.value, to))


@legalizes("core.format_integer")
def format_integer(x: View) -> View:
    return x.holding(cast(x.value, string))
