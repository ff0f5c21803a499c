"""How the sources describe layouts, strides and padding, in the terms of the core ops."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeVar

from tensorferry import ops as core
from tensorferry.errors import Invalid, Unsupported
from tensorferry.ir import Size, Symbol, Value
from tensorferry.ir.sizes import agreed, is_static, larger
from tensorferry.ops.windows import Padding, no_padding, slid_sizes, spans

T = TypeVar("T")


def is_channels_first(data_format: str) -> bool:
    if data_format not in ("NHWC", "NDHWC", "CHANNELS_LAST", "NCHW", "NCDHW", "CHANNELS_FIRST"):
        raise Unsupported(f"data_format={data_format!r} is not supported")
    return data_format in ("NCHW", "NCDHW", "CHANNELS_FIRST")


def channels_last(x: Value, data_format: str) -> Value:
    return core.move_axis(x, 1, -1) if is_channels_first(data_format) else x


def in_format(x: Value, data_format: str) -> Value:
    """The way back from `channels_last`."""
    return core.move_axis(x, -1, 1) if is_channels_first(data_format) else x


def spatial(per_axis: Sequence[T], data_format: str = "NHWC") -> tuple[T, ...]:
    return tuple(per_axis[2:] if is_channels_first(data_format) else per_axis[1:-1])


def spatial_steps(per_axis: Sequence[int], what: str, data_format: str = "NHWC") -> tuple[int, ...]:
    """TensorFlow lists strides and the like for every axis, but only the spatial ones may differ from 1."""
    if (per_axis[0], per_axis[1 if is_channels_first(data_format) else -1]) != (1, 1):
        raise Unsupported(f"its {what} {list(per_axis)} must be 1 for the batch and the channels")
    return spatial(per_axis, data_format)


def padding_of(mode: str, rank: int, explicit: Sequence[int] = (), data_format: str = "NHWC") -> Padding:
    """The padding of `rank` spatial axes."""
    if mode == "SAME":
        return "same"
    if mode == "VALID":
        return no_padding(rank)
    if mode != "EXPLICIT" or len(explicit) != 2 * rank + 4 or min(explicit) < 0:
        raise Invalid(f"its padding is {mode} {list(explicit)}")
    return spatial(list(zip(explicit[::2], explicit[1::2])), data_format)


def transposed_conv(
    x: Value,
    weights: Value,
    bias: Value | None,
    sizes: Sequence[Size],
    *,
    strides: tuple[int, ...],
    dilations: tuple[int, ...],
    padding: Padding,
    groups: int = 1,
    zero_points: tuple[int, int] | None = None,
) -> Value:
    """The gradient of a convolution with this padding, whose input has these spatial sizes."""
    starts: list[Size] = []
    crops: list[tuple[int, int]] = []
    reach = spans(weights.shape[1:-1], dilations)
    counts = map(agreed, zip(x.shape[1:-1], slid_sizes(sizes, reach, strides, padding), strict=True))
    axes = zip(counts, sizes, reach, strides)
    for axis, (places, size, span, stride) in enumerate(axes):
        extra = places * stride - size + (span - stride)  # of the uncropped result
        first = larger(extra, 0) // 2 if padding == "same" else padding[axis][0]
        # Where the crop depends on an open size, the result is made as large as it can be, and cut afterwards.
        is_known = is_static((first, extra))
        crops.append((int(first), int(extra - first)) if is_known else (0, 1 - stride))
        starts.append(0 if is_known else first)
    result = core.conv_transpose(
        x, weights, bias, strides=strides, dilations=dilations, crops=tuple(crops), groups=groups,
        zero_points=zero_points,
    )  # fmt: skip
    return core.slice_(result, starts, sizes, axes=tuple(range(1, x.rank - 1)))


def group_count(channels: Size, per_group: Size) -> int:
    """Both sources make a convolution grouped by giving its filter fewer channels than its input has."""
    return 1 if isinstance(channels, Symbol) or isinstance(per_group, Symbol) else max(channels // (per_group or 1), 1)
