"""Folding a constant into the layer before it: the arithmetic that the core patterns and the graph patterns share."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from tensorferry.ir import Array, Value
from tensorferry.ir.types import f32, f64


def per_channel(value: Value, channels: int, rank: int) -> Array | None:
    """A float constant as one number for each channel, if it varies along no other axis of a channels-last tensor.

    Narrow floats would round visibly, so they are left alone, as are numbers that could take a weight out of range.
    """
    array = value.constant
    if array is None or value.element not in (f32, f64) or array.ndim > rank:
        return None
    if array.size != 1 and not array.size == array.shape[-1] == channels:
        return None
    sizes = np.abs(array)
    if not ((sizes < 1e15) & ((sizes > 1e-30) | (sizes == 0))).all():
        return None
    return np.broadcast_to(array.reshape(-1), (channels,))


class Folded(NamedTuple):
    """For each channel, the factor of a layer's weights and its new bias. None is no factor, or no bias."""

    scale: Array | None
    bias: Array | None


def folded(kind: str, amount: Array, bias: Array | None) -> Folded:
    """What a layer with this bias becomes when it takes in the "mul", "add" or "sub" that follows it."""
    if kind == "mul":
        return Folded(amount, None if bias is None else bias * amount)
    added = -amount if kind == "sub" else amount
    return Folded(None, added if bias is None else bias + added)
