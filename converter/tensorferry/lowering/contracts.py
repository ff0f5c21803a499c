"""What a source op requires of its operands. Rules count on it, so it tells a bad file from a bug in a rule.

A contract has one word for each operand: its element, its shape, and how often it may stand. Each part is optional.

    element   `int` or `float`; `any` allows strings and handles too; with none of them, a number or a bool
    shape     `4d`; `2d+` for at least two axes; `[k,2]` for its sizes; `one` for a single entry
    count     `?` if it may be left out; `*3` for three alike; `...` for any number

A letter stands for the same number all through a contract, so `rd int[r]` is a tensor and an index for each axis.
"""

from __future__ import annotations

import math
import re
from collections.abc import Sequence

from tensorferry.ir import Size, TensorType
from tensorferry.ir.sizes import shape_text
from tensorferry.ir.types import none, unknown
from tensorferry.text import counted

_WORD = r"(int|float|any|num)?(?:(\w)d(\+?)|\[(.*)\]|(one))?(\??)"
_KINDS = {"int": ("int", "uint"), "float": ("float",)}


def breach(contract: str, operands: Sequence[TensorType]) -> str | None:
    """How the operands depart from the contract, if they do."""
    words: list[str] = []
    for word in contract.split():
        if word.endswith("..."):
            words += [word.removesuffix("...")] * max(len(operands) - len(words), 0)
        else:
            word, _, times = word.partition("*")
            words += [word] * int(times or 1)
    least = max((at + 1 for at, word in enumerate(words) if not word.endswith("?")), default=0)
    if not least <= len(operands) <= len(words):
        takes = str(least) if least == len(words) else f"{least} to {len(words)}"
        return f"it has {counted(len(operands), 'operand')}, but takes {takes}"
    letters: dict[str, Size] = {}
    for at, (word, type) in enumerate(zip(words, operands), 1):
        if problem := _misfit(word, type, letters):
            return f"its operand {at} {problem}"
    return None


def _misfit(word: str, type: TensorType, letters: dict[str, Size]) -> str | None:
    def agrees(wanted: str, size: Size) -> bool:
        return not isinstance(size, int) or size == (
            int(wanted) if wanted.isdigit() else letters.setdefault(wanted, size)
        )

    parts = re.fullmatch(_WORD, word)
    assert parts, word
    kind, rank, or_more, sizes, one, is_optional = parts.groups()
    element, shape = type.element, type.shape
    if element is none:
        return None if is_optional else "is left out"
    if kind != "any" and element is not unknown:
        if not element.bits or element.kind not in _KINDS.get(kind, (element.kind,)):
            return f"cannot be of type {element.label}"
    if shape is None:
        return None
    if rank:
        fits = len(shape) >= int(rank) if or_more else agrees(rank, len(shape))
    elif sizes:
        fits = len(shape) == len(wanted := sizes.split(",")) and all(map(agrees, wanted, shape))
    else:
        fits = not one or agrees("1", math.prod(shape))
    return None if fits else f"cannot have the shape {shape_text(shape)}"
