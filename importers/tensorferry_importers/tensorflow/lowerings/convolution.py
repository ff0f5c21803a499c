"""Convolutions, and their gradients, which serve as transposed convolutions."""

from __future__ import annotations

from typing import Any

from tensorferry import ops as core
from tensorferry.ir import Shape, Value
from tensorferry.ir.sizes import product
from tensorferry.lowering.table import lowers
from tensorferry_importers.shared._windows import (
    channels_last,
    group_count,
    in_format,
    is_channels_first,
    spatial,
    transposed_conv,
)
from tensorferry_importers.tensorflow.lowerings._convolution import convolve, window_attributes


@lowers("tf.Conv2D", "tf.Conv3D")
def conv(x: Value, filter: Value, **attrs: Any) -> Value:
    return convolve(x, filter, attrs)


@lowers("tf.DepthwiseConv2dNative")
def depthwise_conv(x: Value, filter: Value, **attrs: Any) -> Value:
    return convolve(x, filter, attrs, is_depthwise=True)


@lowers("tf.Conv")
def conv_with_batch_axes(x: Value, filter: Value, *, batch_dims: int, **attrs: Any) -> Value:
    """The attribute `groups` is not read, since it follows from the shapes."""
    batch = x.shape[:batch_dims]
    for name, width in ("strides", 1), ("dilations", 1), ("explicit_paddings", 2):
        attrs[name] = attrs[name][-width * filter.rank :]
    result = convolve(core.reshape(x, (product(batch), *x.shape[batch_dims:])), filter, attrs)
    return core.reshape(result, (*batch, *result.shape[1:]))


def _gradient(shape: Shape, weights: Value, x: Value, groups: int, attrs: dict[str, Any]) -> Value:
    data_format = attrs["data_format"]
    x = channels_last(core.with_rank(x, weights.rank), data_format)
    sizes = spatial(shape, data_format) if len(shape) == x.rank else shape
    result = transposed_conv(x, weights, None, sizes, groups=groups, **window_attributes(attrs))
    return in_format(result, data_format)


@lowers("tf.Conv2DBackpropInput", "tf.Conv3DBackpropInputV2")
def conv_gradient(shape: Value, filter: Value, x: Value, **attrs: Any) -> Value:
    """`shape` is that of the result, or only its spatial sizes."""
    sizes, (*window, inputs, outputs) = core.entries(shape), filter.shape
    channels = sizes[1 if is_channels_first(attrs["data_format"]) else -1] if len(sizes) == filter.rank else inputs
    groups = group_count(channels, inputs)
    if groups > 1:
        grouped = core.reshape(filter, (product(window), inputs, groups, outputs // groups))
        filter = core.reshape(core.move_axis(grouped, 2, 1), (*window, groups * inputs, outputs // groups))
    return _gradient(sizes, core.move_axis(filter, -2, 0), x, groups, attrs)


@lowers("tf.DepthwiseConv2dNativeBackpropInput")
def depthwise_conv_gradient(shape: Value, filter: Value, x: Value, **attrs: Any) -> Value:
    return _gradient(core.entries(shape), core.move_axis(filter, -2, 0), x, int(filter.shape[-2]), attrs)
