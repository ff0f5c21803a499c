"""Convolutions and fully connected layers. The quantized kernels call these too, on integers and with `zero_points`."""

from __future__ import annotations

from tensorferry import ops as core
from tensorferry.ir import Symbol, Value
from tensorferry.lowering.table import lowers
from tensorferry.ops.linear import ZeroPoints
from tensorferry_importers.shared._windows import group_count, padding_of, spatial, transposed_conv


def _flat(bias: Value | None) -> Value | None:
    return bias and core.reshape(bias, [-1])


@lowers("tfl.FULLY_CONNECTED", limits="weights in the default order")
def fully_connected(
    x: Value, weights: Value, bias: Value | None = None, *, keep_num_dims: bool, zero_points: ZeroPoints = None
) -> Value:
    if keep_num_dims and x.rank > 1:
        return core.dense(x, weights, _flat(bias), zero_points=zero_points)
    rows = core.dense(core.reshape(x, (-1, weights.shape[1])), weights, _flat(bias), zero_points=zero_points)
    return core.squeeze(rows, axes=(0,)) if keep_num_dims else rows


@lowers("tfl.CONV_2D")
def conv_2d(
    x: Value,
    weights: Value,
    bias: Value | None = None,
    *,
    padding: str,
    stride_h: int,
    stride_w: int,
    dilation_h_factor: int,
    dilation_w_factor: int,
    zero_points: ZeroPoints = None,
) -> Value:
    return core.conv(
        x,
        weights,
        _flat(bias),
        strides=(stride_h, stride_w),
        dilations=(dilation_h_factor, dilation_w_factor),
        padding=padding_of(padding, 2),
        groups=group_count(x.shape[-1], weights.shape[-1]),
        zero_points=zero_points,
    )


@lowers("tfl.DEPTHWISE_CONV_2D")
def depthwise_conv_2d(
    x: Value,
    weights: Value,
    bias: Value | None = None,
    *,
    padding: str,
    stride_h: int,
    stride_w: int,
    dilation_h_factor: int,
    dilation_w_factor: int,
    depth_multiplier: int = 0,
    zero_points: ZeroPoints = None,
) -> Value:
    """LiteRT ignores `depth_multiplier`, and some files have a wrong one. It serves only if nothing else tells."""
    channels = x.shape[-1]
    if isinstance(channels, Symbol) and depth_multiplier > 0:
        channels = weights.shape[-1] // depth_multiplier
    return core.conv(
        x,
        core.transpose(weights, order=(3, 1, 2, 0)),
        _flat(bias),
        strides=(stride_h, stride_w),
        dilations=(dilation_h_factor, dilation_w_factor),
        padding=padding_of(padding, 2),
        groups=int(channels),
        zero_points=zero_points,
    )


@lowers("tfl.TRANSPOSE_CONV")
def transpose_conv(
    shape: Value,
    weights: Value,
    x: Value,
    bias: Value | None = None,
    *,
    padding: str,
    stride_h: int,
    stride_w: int,
    zero_points: ZeroPoints = None,
) -> Value:
    return transposed_conv(
        x,
        weights,
        _flat(bias),
        spatial(core.entries(shape)),
        strides=(stride_h, stride_w),
        dilations=(1, 1),
        padding=padding_of(padding, 2),
        zero_points=zero_points,
    )


@lowers("tfl.CONV_3D")
def conv_3d(
    x: Value,
    weights: Value,
    bias: Value | None = None,
    *,
    padding: str,
    stride_d: int,
    stride_h: int,
    stride_w: int,
    dilation_d_factor: int,
    dilation_h_factor: int,
    dilation_w_factor: int,
) -> Value:
    return core.conv(
        x,
        core.move_axis(weights, -1, 0),
        _flat(bias),
        strides=(stride_d, stride_h, stride_w),
        dilations=(dilation_d_factor, dilation_h_factor, dilation_w_factor),
        padding=padding_of(padding, 3),
    )


@lowers("tfl.CONV_3D_TRANSPOSE")
def conv_3d_transpose(
    shape: Value,
    weights: Value,
    x: Value,
    bias: Value | None = None,
    *,
    padding: str,
    stride_d: int,
    stride_h: int,
    stride_w: int,
    dilation_d_factor: int,
    dilation_h_factor: int,
    dilation_w_factor: int,
) -> Value:
    return transposed_conv(
        x,
        core.move_axis(weights, -2, 0),
        _flat(bias),
        spatial(core.entries(shape)),
        strides=(stride_d, stride_h, stride_w),
        dilations=(dilation_d_factor, dilation_h_factor, dilation_w_factor),
        padding=padding_of(padding, 3),
    )
