"""Reading the attributes of StableHLO ops, and checking them against the operands."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TypeAlias

from tensorferry.errors import Invalid
from tensorferry.ir import Array, Size

Axes: TypeAlias = Sequence[int]
Amounts: TypeAlias = Sequence[tuple[Size, Size]]  # before and after, for each axis


def numbers_in(text: str) -> dict[str, tuple[int, ...]]:
    """The fields of an attribute such as `#stablehlo.gather<offset_dims = [1, 2], index_vector_dim = 1>`."""
    fields = re.findall(r"(\w+) = (\[.*?\]|-?\d+)", text)
    return {name: tuple(map(int, re.findall(r"-?\d+", value))) for name, value in fields}


def case_of(text: str) -> str:
    """`GE`, from `#stablehlo<comparison_direction GE>` or from LiteRT's `STABLEHLO_COMPARISON_DIRECTION_GE`."""
    return re.split(r"[ _]", text)[-1]


def pairs(amounts: Array | Sequence[Size] | None, rank: int) -> Amounts:
    """A padding, from a matrix or from its rows in one list. None, or an empty one, is no padding."""
    flat = list(amounts or ()) if amounts is None or isinstance(amounts, Sequence) else amounts.reshape(-1).tolist()
    flat = flat or [0, 0] * rank
    require(len(flat) == 2 * rank, "padding")
    return list(zip(flat[::2], flat[1::2]))


def steps(given: Sequence[int], rank: int) -> tuple[int, ...]:
    """Strides or dilations, which are 1 if left out."""
    require(len(given) in (0, rank) and min(given, default=1) > 0, "strides or dilations")
    return tuple(given) or (1,) * rank


def other_axes(rank: int, *named: Axes) -> list[int]:
    """The axes that none of these lists has. No axis may stand in them twice."""
    taken = [axis for axes in named for axis in axes]
    require(len(set(taken)) == len(taken) and all(0 <= axis < rank for axis in taken), "axes")
    return [axis for axis in range(rank) if axis not in taken]


def require(holds: object, what: str) -> None:
    """MLIR has verified the ops of a module, but nothing has verified those in a .tflite file or a graph."""
    if not holds:
        raise Invalid(f"its operands do not fit its {what}")
