"""The fused ops that Grappler and the graph transform tools leave in a graph."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from tensorferry import ops as core
from tensorferry.errors import Unsupported
from tensorferry.ir import Value
from tensorferry.lowering.table import lowers
from tensorferry_importers.shared._windows import channels_last, in_format
from tensorferry_importers.shared.slicing import mirror_pad
from tensorferry_importers.tensorflow.lowerings._batch_norm import normalized
from tensorferry_importers.tensorflow.lowerings._convolution import convolve


@lowers("tf._MklSwish")
def swish(x: Value) -> Value:
    return core.mul(x, core.sigmoid(x))


@lowers("tf._MklFusedMish")
def mish(x: Value) -> Value:
    return core.mul(x, core.tanh(core.softplus(x)))


_ACTIVATIONS: dict[str, Callable[[Value], Value]] = {
    "Identity": lambda x: x,
    "Relu": core.relu,
    "Relu6": partial(core.clamp, low=0, high=6),
    "Elu": core.elu,
    "Tanh": core.tanh,
    "Sigmoid": core.sigmoid,
    "GeluApproximate": partial(core.gelu, approximate=True),
    "GeluExact": partial(core.gelu, approximate=False),
    "_FusedHardSwish": core.hard_swish,
    "_MklSwish": swish,
    "_MklFusedMish": mish,
}


def _activated(x: Value, name: str) -> Value:
    if name not in _ACTIVATIONS:
        raise Unsupported(f"it has {name!r} fused in")
    return _ACTIVATIONS[name](x)


def _followed_by(x: Value, operands: Sequence[Value], attrs: dict[str, Any]) -> Value:
    """Apply `fused_ops` in turn. Each takes what it needs from the front of `operands`."""
    data_format = attrs.get("data_format", "NHWC")
    x, rest = channels_last(x, data_format), list(operands)
    for name in attrs["fused_ops"]:
        if name == "BiasAdd":
            x = core.add(x, rest.pop(0))
        elif name == "Add":
            x = core.add(x, channels_last(rest.pop(0), data_format))
        elif name == "FusedBatchNorm":
            scale, offset, mean, variance, *rest = rest
            x = normalized(x, scale, offset, mean, variance, attrs["epsilon"])
        elif name == "LeakyRelu":
            x = core.leaky_relu(x, alpha=attrs["leakyrelu_alpha"])
        else:
            x = _activated(x, name)
    return in_format(x, data_format)


def _fused_conv(x: Value, filter: Value, operands: Sequence[Value], attrs: dict[str, Any], is_depthwise: bool) -> Value:
    if not x.element.is_float or attrs.get("filter_format", "HWIO") != "HWIO" or attrs.get("padding_list"):
        raise Unsupported("it is in a form that is made for one device")
    return _followed_by(convolve(x, filter, attrs, is_depthwise=is_depthwise), operands, attrs)


@lowers("tf._FusedConv2D", "tf._FusedConv3D", limits="floats, with the filter in HWIO order")
def fused_conv(x: Value, filter: Value, *operands: Value, **attrs: Any) -> Value:
    return _fused_conv(x, filter, operands, attrs, is_depthwise=False)


@lowers("tf._FusedDepthwiseConv2dNative")
def fused_depthwise_conv(x: Value, filter: Value, *operands: Value, **attrs: Any) -> Value:
    return _fused_conv(x, filter, operands, attrs, is_depthwise=True)


@lowers("tf._FusedMatMul")
def fused_matmul(a: Value, b: Value, *operands: Value, transpose_a: bool, transpose_b: bool, **attrs: Any) -> Value:
    rows = core.transpose(a, order=(1, 0) if transpose_a else (0, 1))
    return _followed_by(core.dense(rows, core.transpose(b, order=(0, 1) if transpose_b else (1, 0))), operands, attrs)


@lowers("tf._FusedBatchNormEx", ignores=["exponential_avg_factor"], limits="inference only")
def fused_batch_norm_and_activation(
    x: Value,
    scale: Value,
    offset: Value,
    mean: Value,
    variance: Value,
    *side_inputs: Value,
    epsilon: float,
    activation_mode: str,
    data_format: str,
    is_training: bool,
) -> list[Value]:
    if is_training:
        raise Unsupported("it is in training mode")
    y = in_format(normalized(channels_last(x, data_format), scale, offset, mean, variance, epsilon), data_format)
    for side_input in side_inputs:
        y = core.add(y, side_input)
    return [_activated(y, activation_mode), mean, variance, mean, variance, core.scalar(0, like=scale)]


@lowers("tf._MklLayerNorm")
def layer_norm(x: Value, scale: Value, offset: Value, *, epsilon: float) -> Value:
    return core.layer_norm(x, scale, offset, axis=x.rank - 1, epsilon=epsilon)


def _mirrored_conv(x: Value, paddings: Value, filter: Value, mode: str, **window: Any) -> Value:
    return convolve(mirror_pad(x, paddings, mode=mode), filter, window)


@lowers("tf.FusedPadConv2D")
def fused_pad_conv(
    x: Value, paddings: Value, filter: Value, *, mode: str, strides: tuple[int, ...], padding: str
) -> Value:
    return _mirrored_conv(x, paddings, filter, mode, strides=strides, padding=padding)


@lowers("tf.FusedResizeAndPadConv2D")
def fused_resize_pad_conv(
    x: Value,
    size: Value,
    paddings: Value,
    filter: Value,
    *,
    resize_align_corners: bool,
    mode: str,
    strides: tuple[int, ...],
    padding: str,
) -> Value:
    x = core.resize(x, size, mode="linear", align_corners=resize_align_corners, half_pixel=False)
    return _mirrored_conv(x, paddings, filter, mode, strides=strides, padding=padding)
