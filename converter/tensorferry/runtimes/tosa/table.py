"""The table of kernels, and the conditions that the specification writes as REQUIRE and ERROR_IF.

A kernel takes the operands as arrays and, as keywords, the attributes that it names. `out` is the type of the first
result. The program widens 16-bit floats to float32 before, and converts to the types of the results after.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from tensorferry.ir import Array
from tensorferry.runtimes.program import Rejected

Kernel = TypeVar("Kernel", bound=Callable[..., Any])
KERNELS: dict[str, Callable[..., Any]] = {}


class Forbidden(Rejected):
    """The model does what the specification forbids or calls unpredictable, so the fault is not the runtime's."""


def kernel(function: Kernel) -> Kernel:
    KERNELS["tosa." + function.__name__.rstrip("_")] = function
    return function


def require(holds: Any, problem: str) -> None:
    if not (holds if isinstance(holds, bool) else holds.all()):
        raise Forbidden(problem)


def fitted(x: Array, bits: int = 32) -> Array:
    """Integers that were computed in a wider type, and must not have overflowed."""
    limit = 1 << (bits - 1)
    require(-limit <= x.min() and x.max() < limit, f"a result does not fit in {bits} bits, which is unpredictable")
    return x


def zero_point(operand: Array) -> int:
    require(operand.shape == (1,), "a zero point must have one entry")
    require(operand.dtype == np.int8 or operand[0] == 0, "only int8 may have a zero point other than 0")
    return int(operand[0])


def checked_axis(x: Array, axis: int) -> int:
    require(0 <= axis < x.ndim, f"a tensor of rank {x.ndim} has no axis {axis}")
    return int(axis)


def unsigned(x: Array) -> Array:
    return x.view(f"u{x.itemsize}")
