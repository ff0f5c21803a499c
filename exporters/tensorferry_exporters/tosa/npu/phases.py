"""Convolutions in other shapes, each with its own rescale. Neighbouring columns may stand side by side, as channels.

A transposed convolution becomes ordinary ones in this way, into which an NPU's compiler fuses the rescale and the
activation: with a stride of 2, the even and the odd rows each come from half of the weights. And a first layer, whose
one or two channels would leave most of an NPU's multipliers idle, reads several pixels as one.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tensorferry import ops as core
from tensorferry.ir import Array, Builder, Module, Op, Value
from tensorferry.ir.types import i48
from tensorferry.ops.definition import CORE_OPS
from tensorferry.ops.fixed_point import rescale, table

_ON_ENTRIES = (rescale.name, core.clamp.name, table.name)
_LANES = 8  # channels that are multiplied at once
_MOST_REFOLDED = 32 << 10  # bytes of a result that may change its shape, and so must be whole in SRAM


def split_into_phases(module: Module) -> None:
    body = module.main.body
    for op in body:
        if op.name not in (core.conv.name, core.conv_transpose.name) or not _is_plain(op):
            continue
        steps = [op]
        while len(users := list(steps[-1].result.users)) == 1 and users[0].name in _ON_ENTRIES:
            steps += users
        if steps[-1].result.element is not i48:  # which TOSA cannot join
            with Builder(body, steps[-1], op.origin):
                rewrite = _by_phases if op.name != core.conv.name else _by_groups if op.attrs["groups"] > 1 else _folded
                if new := rewrite(op, steps[1:]):
                    steps[-1].result.replace_with(new)


def _is_plain(op: Op) -> bool:
    is_simple = op.attrs["dilations"] == (1, 1) and op.attrs["groups"] == 1
    has_groups = op.name == core.conv.name and op.attrs["groups"] > 1 and op.operands[1].shape[-1] != 1
    is_known = op.result.type.is_static and all(each.constant is not None for each in op.operands[1:])
    return (is_simple or has_groups) and is_known and op.attrs["zero_points"] is not None


def _finished(x: Value, steps: Sequence[Op], channels: Sequence[int]) -> Value:
    """The steps that follow a layer, on sums that stand for these of its channels."""
    for step in steps:
        per_channel = (name for name in ("multipliers", "shifts") if len(step.attrs.get(name, ())) > 1)
        own = {name: tuple(step.attrs[name][at] for at in channels) for name in per_channel}
        x = CORE_OPS[step.name].create([x, *step.operands[1:]], step.attrs | own)
    return x


def _by_groups(op: Op, steps: Sequence[Op]) -> Value:
    """TOSA has no groups. Each is rescaled before they are joined."""
    (x, *constants), last, parts = op.operands, op.result.rank - 1, []
    inputs, outputs = int(constants[0].shape[-1]), int(op.result.shape[-1]) // op.attrs["groups"]
    for group in range(op.attrs["groups"]):
        own = (core.narrow(each, 0, group * outputs, outputs) for each in constants)
        sums = core.conv.create([core.narrow(x, last, group * inputs, inputs), *own], op.attrs | {"groups": 1})
        parts.append(_finished(sums, steps, range(group * outputs, (group + 1) * outputs)))
    return core.concat(*parts, axis=last)


def _side_by_side(op: Op, steps: Sequence[Op], count: int, x: Value, weights: Array, **attrs: Any) -> Value:
    """A convolution for `count` columns, with the bias of `op`, and then the steps that follow that."""
    bias = [core.const(np.tile(core.constant(each), count), each.element) for each in op.operands[2:]]
    x = core.conv(x, core.const(weights), *bias, dilations=(1, 1), zero_points=op.attrs["zero_points"], **attrs)
    return _finished(x, steps, [*range(int(op.result.shape[-1]))] * count)


def _folded(op: Op, steps: Sequence[Op]) -> Value | None:
    x, weights = op.operands[0], core.constant(op.operands[1])
    (batch, height, width, depth), (channels, rows, size, _) = x.static_shape, weights.shape
    (down, stride), (ends, (left, _)), columns = op.attrs["strides"], op.attrs["padding"], int(op.result.shape[2])

    def reach(count: int) -> range:
        """The wide pixels that `count` columns read, counted from their own."""
        return range(-left // (stride * count), (stride * (count - 1) - left + size - 1) // (stride * count) + 1)

    def work(count: int) -> float:
        inputs, outputs = math.ceil(stride * count * depth / _LANES), math.ceil(count * channels / _LANES)
        return float(len(reach(count)) * inputs * outputs / count)

    most = _LANES // (stride * depth) if math.prod(op.result.static_shape) <= _MOST_REFOLDED else 1
    counts = [count for count in range(1, most + 1) if not width % (stride * count) and not columns % count]
    count = min(counts, key=work, default=0)
    if not count or depth > 2 or stride * depth > _LANES or work(count) > 0.8 * size * math.ceil(channels / _LANES):
        return None
    pixels, wide = reach(count), stride * count
    spread = np.full((count, channels, rows, len(pixels) * wide, depth), op.attrs["zero_points"][1], weights.dtype)
    for column in range(count):
        start = stride * column - left - pixels[0] * wide
        spread[column, :, :, start : start + size] = weights
    image = core.reshape(x, (batch, height, width // wide, wide * depth))
    image, sides = _read(image, 2, pixels[0], columns // count + len(pixels) - 1, op.attrs["zero_points"][0])
    own = spread.reshape(count * channels, rows, len(pixels), wide * depth)
    return core.reshape(
        _side_by_side(op, steps, count, image, own, strides=(down, 1), padding=(ends, sides)), op.result.shape
    )


def _taps(phases: Sequence[int], stride: int, crop: int, size: int) -> tuple[int, Array]:
    """How far ahead the first input lies that these phases read, and for each phase the weight of each input.

    The weight `size`, which is one past the last, stands for zero.
    """
    reach = [
        (phase + crop - tap) // stride for phase in phases for tap in range(size) if (phase + crop - tap) % stride == 0
    ]
    first, last = min(reach, default=0), max(reach, default=0)
    taps = np.array(phases)[:, None] + crop - stride * np.arange(first, last + 1)
    return first, np.where((taps >= 0) & (taps < size), taps, size)


def _read(x: Value, axis: int, first: int, length: int, fill: int) -> tuple[Value, tuple[int, int]]:
    """The part of the image, and the padding, that make up `length` places from `first` on."""
    size = int(x.shape[axis])
    start, end = max(first, 0), min(first + length, size)
    if start >= end:
        return core.full(core.replaced(x.shape, axis, length), fill, like=x), (0, 0)
    return core.narrow(x, axis, start, end - start), (start - first, first + length - end)


def _by_phases(op: Op, steps: Sequence[Op]) -> Value:
    x, weights, (down, across) = op.operands[0], core.constant(op.operands[1]), op.attrs["strides"]
    batch, height, width, channels = op.result.static_shape
    ((top, _), (left, _)), zero_points = op.attrs["crops"], op.attrs["zero_points"]
    rows, columns = -(-height // down), -(-width // across)
    padded = np.pad(weights, ((0, 0), (0, 1), (0, 1), (0, 0)), constant_values=zero_points[1])
    first, column_taps = _taps(range(across), across, left, weights.shape[2])
    x, sides = _read(x, 2, first, columns + column_taps.shape[1] - 1, zero_points[0])
    parts = []
    for phase in range(down):
        first, (row_taps,) = _taps([phase], down, top, weights.shape[1])
        image, ends = _read(x, 1, first, rows + len(row_taps) - 1, zero_points[0])
        own = np.concatenate([padded[:, row_taps][:, :, taps] for taps in column_taps])
        parts.append(_side_by_side(op, steps, across, image, own, strides=(1, 1), padding=(ends, sides)))
    whole = core.reshape(core.concat(*parts, axis=2), (batch, rows * down, columns * across, channels))
    return core.slice_(whole, [0, 0], [height, width], axes=(1, 2))
