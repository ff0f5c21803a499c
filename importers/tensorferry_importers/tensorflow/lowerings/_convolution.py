"""TensorFlow's convolutions, which its fused ops are also made of."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from tensorferry import ops as core
from tensorferry.ir import Value
from tensorferry.ir.sizes import product
from tensorferry_importers.shared._windows import channels_last, group_count, in_format, padding_of, spatial_steps


def window_attributes(attrs: Mapping[str, Any]) -> dict[str, Any]:
    """The strides, dilations and padding among the attributes of a convolution, as the core ops take them."""
    rank, data_format = len(attrs["strides"]), attrs.get("data_format", "NHWC")
    return {
        "strides": spatial_steps(attrs["strides"], "strides", data_format),
        "dilations": spatial_steps(attrs.get("dilations") or (1,) * rank, "dilations", data_format),
        "padding": padding_of(attrs["padding"], rank - 2, attrs.get("explicit_paddings", ()), data_format),
    }


def convolve(x: Value, filter: Value, attrs: Mapping[str, Any], *, is_depthwise: bool = False) -> Value:
    """`filter` is [*window, inputs per group, outputs], or [*window, inputs, multiplier] if it is depthwise."""
    rank, data_format = len(attrs["strides"]), attrs.get("data_format", "NHWC")
    x, filter = channels_last(core.with_rank(x, rank), data_format), core.with_rank(filter, rank)
    groups = int(filter.shape[-2]) if is_depthwise else group_count(x.shape[-1], filter.shape[-2])
    if is_depthwise:
        filter = core.reshape(filter, (*filter.shape[:-2], 1, product(filter.shape[-2:])))
    return in_format(
        core.conv(x, core.move_axis(filter, -1, 0), groups=groups, **window_attributes(attrs)), data_format
    )
