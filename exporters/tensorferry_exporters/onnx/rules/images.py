"""Pools, blocks and resizing."""

from __future__ import annotations

import math
from typing import Any

from tensorferry import ops as core
from tensorferry.ir import Op, Size, Symbol, Value
from tensorferry.ir.sizes import is_static
from tensorferry.ir.types import f32, i64, u8
from tensorferry.ops.windows import Padding, no_padding
from tensorferry.rewrite.translator import result_type, source_op
from tensorferry_exporters.onnx.kernels import holds
from tensorferry_exporters.onnx.layout import View, channels_first
from tensorferry_exporters.onnx.nodes import constant, node
from tensorferry_exporters.onnx.rules.shapes import listed
from tensorferry_exporters.onnx.table import legalizes, on_narrow_floats
from tensorferry_exporters.onnx.windows import lacks_auto_pad, padded, padding_attributes


@legalizes(core.max_pool, core.average_pool)
def pool(x: View, *, window: tuple[int, ...], strides: tuple[int, ...], padding: Padding) -> View:
    axes, kind = channels_first(x.rank), "MaxPool" if source_op().name == core.max_pool.name else "AveragePool"
    if kind == "AveragePool" and window == x.shape[1:-1] and padding == no_padding(len(window)):
        return View(node("GlobalAveragePool", x.laid(axes)), axes)
    return View(node(kind, x.laid(axes), kernel_shape=window, strides=strides, **padding_attributes(padding)), axes)


@legalizes(core.max_pool, where=[lacks_auto_pad], expands=True)
def max_pool_after_padding(x: Value, *, window: tuple[int, ...], strides: tuple[int, ...]) -> Value:
    x = padded(x, window, strides, "same", -math.inf if x.element.is_float else x.element.bounds[0])
    return core.max_pool(x, window=window, strides=strides, padding=no_padding(len(window)))


def _lacks_average(op: Op) -> bool:
    return lacks_auto_pad(op) or not on_narrow_floats(op)


@legalizes(core.average_pool, where=[_lacks_average], expands=True)
def average_by_sums(x: Value, *, window: tuple[int, ...], strides: tuple[int, ...], padding: Padding) -> Value:
    def sums(image: Value) -> Value:
        channels, exact = int(image.shape[-1]), image.element.is_integer and image.element.bits <= 16
        ones = core.full((channels, *window, 1), 1, like=u8 if exact else image)
        options: Any = {"strides": strides, "padding": padding, "zero_points": (0, 0) if exact else None}
        return core.conv(image, ones, dilations=(1,) * len(window), groups=channels, **options)

    total = sums(x)
    if padding == no_padding(len(window)):
        count = core.scalar(math.prod(window), like=total)
    else:
        count = sums(core.full((1, *x.shape[1:-1], 1), 1, like=x))
    if x.element.is_integer:
        total = core.add(total, core.mul(core.sign(total), core.div(count, 2)))
    return core.cast(core.div(total, count), to=x.element)


@legalizes("core.space_to_depth", "core.depth_to_space")
def move_blocks(x: View, *, block: int) -> Any:
    if not x.element.is_float:
        return NotImplemented
    kind = "SpaceToDepth" if source_op().kind == "space_to_depth" else "DepthToSpace"
    return View(node(kind, x.laid(channels_first(4)), blocksize=block), channels_first(4))


def _whole_factor(old: Size, new: Size) -> int:
    factor = new // old if old != 0 else 0
    return factor if not isinstance(factor, Symbol) and old * factor == new else 0


def _repeats_pixels(factor: int, half_pixel: bool) -> bool:
    """Whether rounding in float32 cannot make the source, or the runtime, pick a neighbour."""
    return factor > 0 and (factor & (factor - 1) == 0 or (half_pixel and factor < 64))


@legalizes(core.resize)
def resize(x: View, sizes: View, *, mode: str, align_corners: bool, half_pixel: bool) -> Any:
    """Resize divides by a scale where TensorFlow multiplies by its inverse. For "nearest" that can be another pixel."""
    axes, shape = channels_first(4), result_type().shape or ()
    factors = list(map(_whole_factor, x.shape[1:3], shape[1:3]))
    if not holds(f32, x.element) or (align_corners and half_pixel):
        return NotImplemented
    attrs: dict[str, Any]
    if mode == "nearest":
        if align_corners or not all(_repeats_pixels(factor, half_pixel) for factor in factors):
            return NotImplemented
        attrs = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    else:
        sampling = "align_corners" if align_corners else "half_pixel" if half_pixel else "asymmetric"
        attrs = {"coordinate_transformation_mode": sampling}
    image = x.laid(axes)
    if all(factors):
        return View(node("Resize", image, None, constant([1, 1, *factors], f32), mode=mode, **attrs), axes)
    if is_static(shape):
        whole = constant([shape[axis] for axis in axes], i64)
    else:
        whole = node("Concat", node("Shape", image, gives=i64, end=2), listed(sizes), axis=0)
    return View(node("Resize", image, None, None, whole, mode=mode, **attrs), axes)
