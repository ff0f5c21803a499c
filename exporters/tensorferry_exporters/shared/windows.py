"""Conditions and expansions of convolutions and pools, which several targets share."""

from __future__ import annotations

from functools import reduce
from typing import Any

from tensorferry import ops as core
from tensorferry.ir import Op, Value
from tensorferry.ops.windows import Padding, Pads, explicit_padding, no_padding, pad_amounts, padded_image
from tensorferry.rewrite.translator import result_type
from tensorferry_exporters.shared.expansions import same_op

WINDOWED = (core.conv, core.conv_transpose, core.max_pool, core.average_pool)
_OF_ONE_ROW = {"window": 1, "strides": 1, "dilations": 1, "padding": (0, 0), "crops": (0, 0)}


def is_one_dimensional(op: Op) -> bool:
    return op.result.rank == 3


def as_one_row(*operands: Value, **attrs: Any) -> Value:
    """A convolution or a pool in one dimension is that on an image of one row."""
    attrs |= {name: (first, *attrs[name]) for name, first in _OF_ONE_ROW.items() if isinstance(attrs.get(name), tuple)}
    rows = [core.unsqueeze(x, axes=(1,)) if x.rank == 3 else x for x in operands]
    return core.squeeze(same_op(*rows, **attrs), axes=(1,))


def padding_mode(x: Value, window: tuple[int, ...], strides: tuple[int, ...], padding: Padding) -> str | None:
    """What TensorFlow and LiteRT call this padding of an image, if they have a name for it."""
    if padding == no_padding(len(window)):
        return "VALID"
    return "SAME" if padding in ("same", explicit_padding(x.shape[1:-1], window, strides)) else None


def max_pool_by_slices(x: Value, *, window: tuple[int, ...], strides: tuple[int, ...], padding: Padding) -> Value:
    """For integers that no float holds exactly: the greatest of the slices that the cells of the window see."""
    sizes = (result_type().shape or ())[1:-1]
    x = padded_image(x, pad_amounts(x.shape[1:-1], window, strides, padding), x.element.bounds[0])
    for axis, (span, stride, size) in enumerate(zip(window, strides, sizes), 1):
        x = reduce(core.maximum, [core.slice_(x, [at], [size], axes=(axis,), steps=(stride,)) for at in range(span)])
    return x


def is_grouped_volume(op: Op) -> bool:
    return bool(op.result.rank == 5 and op.attrs["groups"] > 1)


def conv_by_groups(x: Value, *constants: Value, groups: int, **attrs: Any) -> Value:
    """A 3-D convolution for each group, since the kernels for volumes take no groups."""

    def cut(value: Value, axis: int) -> list[Value]:
        return core.split(value, axis=axis, sizes=(int(value.shape[axis]) // groups,) * groups)

    parts = zip(cut(x, 4), *(cut(each, 0) for each in constants))
    return core.concat(*(same_op(*operands, **attrs) for operands in parts), axis=4)


def is_grouped_or_dilated(op: Op) -> bool:
    return bool(max(op.attrs["groups"], *op.attrs["dilations"]) > 1)


def cropped_conv_transpose(x: Value, weights: Value, *bias: Value, **attrs: Any) -> Value:
    crops: Pads = attrs.pop("crops")
    result = core.conv_transpose(x, weights, crops=no_padding(len(crops)), **attrs)
    for axis, (first, last) in enumerate(crops, 1):
        result = core.pad_axis(result, axis, max(-first, 0), max(-last, 0))
        result = core.narrow(result, axis, max(first, 0), result.shape[axis] - max(first, 0) - max(last, 0))
    return core.add(result, *bias) if bias else result
