"""Finding the tensors whose channels can be scaled for free, because the next layers' weights can undo it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from tensorferry.ir import Array, Op, Value
from tensorferry.lowering.walk import ACTIVATION
from tensorferry.quantizer import kinds
from tensorferry.quantizer.kinds import LAYERS, WEIGHTS
from tensorferry.quantizer.running import channels_of

_PER_CHANNEL = (
    "AVERAGE_POOL_2D", "BATCH_TO_SPACE_ND", "EXPAND_DIMS", "LEAKY_RELU", "MAX_POOL_2D", "MIRROR_PAD", "PAD", "PRELU",
    "RELU", "RESHAPE", "RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR", "SPACE_TO_BATCH_ND", "SQUEEZE",
)  # fmt: skip


class Region(NamedTuple):
    tensors: list[Value]  # that the factors reach
    readers: list[Op]  # the layers at which they end


def region_from(x: Value, swish: Op | None = None) -> Region | None:
    """The region that starts at `x`, or None if a factor cannot be undone. The caller handles the `swish`."""
    region, channels = Region([x], []), channels_of(x)
    for value in region.tensors:
        for user in value.users:
            if user.kind in LAYERS and _absorbs(user, channels):
                region.readers.append(user)
            elif (user is swish and user.kind == "HARD_SWISH") or _passes_on(user, value):
                if user.result in region.tensors or channels_of(user.result) != channels:
                    return None
                region.tensors.append(user.result)
            elif user is not swish and user.kind not in kinds.MEASURES:
                return None
    return region


def can_be_rescaled(op: Op) -> bool:
    """Whether its fused activation lets factors through."""
    return op.attrs.get(ACTIVATION, "NONE") in ("NONE", "RELU")


def _absorbs(layer: Op, channels: int) -> bool:
    weights = layer.operands[WEIGHTS]
    return weights.use_count == 1 and (layer.kind != "FULLY_CONNECTED" or channels in (1, weights.shape[1]))


def _passes_on(op: Op, value: Value) -> bool:
    """Whether a factor on each channel of the operand becomes the same factor on the result."""
    if not can_be_rescaled(op) or value.users[op] > 1:
        return False
    if op.kind in ("MEAN", "REDUCE_MAX", "SUM"):
        axes = op.operands[1].constant
        return axes is not None and value.rank - 1 not in axes % value.rank
    return op.kind == "MUL" or (op.kind in _PER_CHANNEL and op.operands[0] is value)


def for_weights(layer: Op, factors: Array) -> Array:
    """Factors on the channels of a layer's input, in a shape that broadcasts with its weights."""
    shape = layer.operands[WEIGHTS].static_shape
    if layer.kind == "DEPTHWISE_CONV_2D":
        return np.repeat(factors, shape[3] // len(factors))
    groups = len(factors) // shape[-1]
    return np.repeat(factors.reshape(groups, 1, 1, -1), shape[0] // groups, axis=0) if groups > 1 else factors
