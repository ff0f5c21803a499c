"""What quantization-aware training leaves in a float model: ranges on its activations, and weights on a grid.

A range stays one op, so that a target can write it as integers. On weights the op is folded like any other, so that
batch norms and biases can be folded into the layer, and `on_grid` then finds the integers again.
"""

from __future__ import annotations

from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from tensorferry.ir import Array, Module, Op, Quantization, Value
from tensorferry.ops import elementwise as e
from tensorferry.ops.arithmetic import round_half_even
from tensorferry.ops.definition import same_type_composite
from tensorferry.ops.linear import conv, conv_transpose, dense

# "from_low" counts the steps from the low end and rounds ties up, as TensorFlow's FakeQuant ops do.
Rounding: TypeAlias = Literal["from_low", "half_up", "half_even"]

_OFF_GRID = 2e-3  # of a step: well above the rounding error of a folded batch norm, and well below chance
_SAMPLE = 16  # weights of a channel that are enough to rule a step out


@same_type_composite
def fake_quant(x: Value, low: Value, high: Value, step: Value, scale: Value, *, rounding: Rounding) -> Value:
    """Limit `x` to a range, and round it to a multiple of `step`. The other operands broadcast along one axis or none.

    `low` and `high` are multiples of `step`. `scale` is its inverse, rounded as the source rounds it.
    """
    if low.constant is not None and high.constant is not None and not low.rank:
        x = e.clamp(x, low=float(low.constant), high=float(high.constant))
    else:
        x = e.maximum(e.minimum(x, high), low)
    if rounding != "from_low":
        return rounded_to_steps(x, step, scale, rounding)
    zero = e.floor(e.add(e.mul(e.neg(low), scale), 0.5))
    return e.mul(e.floor(e.add(e.sub(e.mul(e.sub(x, low), scale), zero), 0.5)), step)


def rounded_to_steps(x: Value, step: Value, scale: Value, rounding: Rounding) -> Value:
    fine = e.mul(x, scale)
    return e.mul(round_half_even(fine) if rounding == "half_even" else e.floor(e.add(fine, 0.5)), step)


class TrainedRange(NamedTuple):
    """The int8 tensor that a `fake_quant` stands for. With fewer than 256 steps it has to be clamped to `bounds`."""

    quantization: Quantization
    bounds: tuple[int, int]


def trained_range(op: Op) -> TrainedRange | None:
    """It is None for a range that is not constant, that is empty, or that has more than 256 steps."""
    x, *ends = op.operands[:4]
    arrays = [end.constant for end in ends if end.constant is not None]
    if len(arrays) < len(ends):
        return None
    low, high, step = np.broadcast_arrays(*arrays)
    if not (step > 0).all():
        return None
    first, last = np.rint(low / step).reshape(-1), np.rint(high / step).reshape(-1)
    count = last[0] - first[0]
    if not (count <= 255 and (last - first == count).all() and (first <= 0).all() and (last >= 0).all()):
        return None
    # A range that fits int8 as it is keeps the zero point 0. Any other ends at the greatest int8.
    is_centred = (first == first[0]).all() and first[0] >= -128 and last[0] <= 127
    top = int(last[0]) if is_centred else 127
    axis = None if step.size == 1 else x.rank - step.ndim + step.shape.index(step.size)
    zero_points = tuple(int(top - end) for end in last)
    return TrainedRange(Quantization(tuple(step.reshape(-1).tolist()), zero_points, axis), (top - int(count), top))


def on_grid(weights: Array, axis: int | None, most: int = 127) -> Quantization | None:
    """Find a step such that each weight is a whole multiple of it, from -`most` to `most`. Return None if none exists.

    There is one step for each index of `axis`, or one for all weights if `axis` is None.
    """
    rows = weights.reshape(1, -1) if axis is None else np.moveaxis(weights, axis, 0).reshape(weights.shape[axis], -1)
    reach = np.abs(rows).max(axis=1, initial=0).astype(np.float64)
    if not np.isfinite(reach).all():
        return None
    steps, pending = np.zeros(len(rows)), np.flatnonzero(reach)
    for count in range(most, 0, -1):  # the number of steps up to the greatest weight
        if not pending.size:
            break
        tried = reach / count
        likely = pending[_are_multiples(rows[pending, :_SAMPLE], tried[pending])]
        found = likely[_are_multiples(rows[likely], tried[likely])]
        steps[found] = tried[found]
        pending = pending[steps[pending] == 0]
    if pending.size:
        return None
    steps[reach == 0] = steps.max(initial=0) or 1  # any step holds a channel of zeros
    return Quantization(tuple(steps.astype(np.float32).tolist()), (0,) * len(rows), axis)


def may_be_on_grid(sample: Array, most: int) -> bool:
    """A quick look at a few weights that would share a step. It rules out ordinary ones."""
    reach = float(np.abs(sample).max())
    if not 0 < reach < np.inf:
        return reach == 0
    return bool(_are_multiples(sample[None], reach / np.arange(1, most + 1)).any())


def has_trained_layers(module: Module) -> bool:
    """Whether it has both halves of an integer model: trained ranges, and a layer whose weights are on a grid."""
    if not any(map(trained_range, module.walk(fake_quant.name))):
        return False
    weights = (layer.operands[1].constant for layer in module.walk(conv.name, conv_transpose.name, dense.name))
    return any(on_grid(each, 0, most=255) for each in weights if each is not None and each.dtype == np.float32)


def _are_multiples(rows: Array, steps: Array) -> Array:
    counts = rows / steps[:, None]
    result: Array = np.abs(counts - np.rint(counts)).max(axis=1) < _OFF_GRID
    return result
