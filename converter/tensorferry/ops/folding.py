"""What folding may cost. An op that is too costly is left for the target to compute, which gives the same result."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from tensorferry.ir import Array
from tensorferry.ir.attributes import stored
from tensorferry.limits import MAX_FOLDED_BYTES, MAX_GROWN_BYTES

_GROWTH = 8  # dequantizing makes weights a few times larger
_STEPS_PER_BYTE = 16  # multiply-adds that take about as long as making one byte of a new array
_STEPS_PER_CELL = 20_000  # that Python takes for each cell of a window

_left: ContextVar[float] = ContextVar("bytes left to fold", default=math.inf)


@contextmanager
def folding_budget() -> Iterator[None]:
    """Bound all folding together, so that many cheap steps cannot add up. A file's own weights add to it."""
    token = _left.set(MAX_FOLDED_BYTES)
    try:
        yield
    finally:
        _left.reset(token)


def credit_weights(array: Array) -> None:
    _left.set(_left.get() + 4 * _GROWTH * stored(array).nbytes)


def is_out_of_proportion(arrays: Sequence[Array], made: int) -> bool:
    """Whether folding would take far more memory than the operands take in the file."""
    largest = max([made, *(array.nbytes for array in arrays)])
    return largest > MAX_GROWN_BYTES and largest > _GROWTH * sum(stored(array).nbytes for array in arrays)


def spend(name: str, arrays: Sequence[Array], attrs: dict[str, Any], entries: int, made: int) -> bool:
    """Charge the budget for folding an op, or return False if too little is left. Tiny ops are always free.

    `entries` is the size of the op's first result, and `made` the bytes of all its results.
    """
    cost = made + _steps(name, arrays, attrs, entries) // _STEPS_PER_BYTE
    if cost > 4096:
        if cost > _left.get():
            return False
        _left.set(_left.get() - cost)
    return True


def _steps(name: str, arrays: Sequence[Array], attrs: dict[str, Any], entries: int) -> int:
    if name == "core.matmul":
        return entries * int(arrays[0].shape[-1])
    if name == "core.conv":
        return math.prod(arrays[1].shape[1:-1]) * (_STEPS_PER_CELL + 8 * entries * int(arrays[1].shape[-1]))
    return int(math.prod(attrs["window"])) * (_STEPS_PER_CELL + 8 * entries) if "window" in attrs else 0
