"""Convolutions, pools, matrix products and Fourier transforms."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from tensorferry.ir import Array, TensorType
from tensorferry.runtimes.tosa.elementwise import greatest
from tensorferry.runtimes.tosa.layout import padded
from tensorferry.runtimes.tosa.table import KERNELS, fitted, kernel, require, zero_point

Sizes = Sequence[int]
_PATCH_ENTRIES = 1 << 20  # a convolution copies the windows of its input about so many entries at a time


def _centered(x: Array, x_zp: Array, weights: Array, weights_zp: Array, summed: tuple[int, ...]) -> tuple[Array, Array]:
    """Both operands less their zero points. Integers become floats, for BLAS, so wide that every sum is exact."""
    x_offset, weights_offset = zero_point(x_zp), zero_point(weights_zp)
    if x.dtype.kind == "f":
        return x, np.require(weights, requirements="A")
    weights = np.subtract(weights, weights_offset, dtype=np.float32)
    largest = float(np.abs(weights).sum(summed).max()) * ((1 << (8 * x.itemsize - 1)) + abs(x_offset))
    dtype = np.float32 if largest < 1 << 24 else np.float64
    return np.subtract(x, x_offset, dtype=dtype), weights.astype(dtype, copy=False)


def _biased(sums: Array, bias: Array, out: TensorType) -> Array:
    require(bias.shape in ((1,), sums.shape[-1:]), "its bias must have one entry, or one for each channel")
    if out.element.is_float:
        return np.add(sums, bias, out=sums)
    if sums.dtype == np.float32 and max(-int(bias.min()), int(bias.max())) < 1 << 30:  # the sums are below 2**24
        result: Array = sums.astype(out.element.dtype)
        return np.add(result, bias, out=result)
    return fitted(sums.astype(np.int64) + bias, out.element.bits)


def _windows(x: Array, window: Sizes, pad: Sizes, stride: Sizes, dilation: Sizes, fill: float = 0) -> Array:
    """A view of shape [batch, *positions, *window, channels]."""
    require(x.ndim - 2 == len(window) == len(stride) == len(dilation) == len(pad) / 2, "its ranks do not fit together")
    require(min(pad) >= 0 and min(*window, *stride, *dilation) > 0, "a padding, stride or dilation is too small")
    x = padded(x, [0, 0, *pad, 0, 0], fill)
    spans = [size - 1 - (extent - 1) * gap for size, extent, gap in zip(x.shape[1:], window, dilation)]
    require(
        all(span >= 0 and span % step == 0 for span, step in zip(spans, stride)),
        "its stride must divide the padded size less the window",
    )
    positions = [span // step + 1 for span, step in zip(spans, stride)]
    strides = [size * factor for factors in (stride, dilation) for size, factor in zip(x.strides[1:], factors)]
    shape = len(x), *positions, *window, x.shape[-1]
    return as_strided(x, shape, (x.strides[0], *strides, x.strides[-1]), writeable=False)


@kernel
def conv2d(
    x: Array,
    weights: Array,
    bias: Array,
    x_zp: Array,
    weights_zp: Array,
    *,
    pad: Sizes,
    stride: Sizes,
    dilation: Sizes,
    out: TensorType,
) -> Array:
    require(x.shape[-1] == weights.shape[-1], "its input and its weights differ in channels")
    x, weights = _centered(x, x_zp, weights, weights_zp, tuple(range(1, weights.ndim)))
    windows, matrix = _windows(x, weights.shape[1:-1], pad, stride, dilation), weights.reshape(len(weights), -1).T
    sums = np.empty((*windows.shape[: x.ndim - 1], len(weights)), x.dtype)
    if len(matrix) == x.shape[-1]:
        np.matmul(windows.reshape(-1, len(matrix)), matrix, out=sums.reshape(-1, len(weights)))
        return _biased(sums, bias, out)
    rows = max(_PATCH_ENTRIES // math.prod(windows.shape[2:]), 1)
    for image, result in zip(windows, sums):
        for start in range(0, len(image), rows):
            patches = image[start : start + rows].reshape(-1, len(matrix))
            np.matmul(patches, matrix, out=result[start : start + rows].reshape(-1, len(weights)))
    return _biased(sums, bias, out)


KERNELS["tosa.conv3d"] = conv2d


@kernel
def depthwise_conv2d(
    x: Array,
    weights: Array,
    bias: Array,
    x_zp: Array,
    weights_zp: Array,
    *,
    pad: Sizes,
    stride: Sizes,
    dilation: Sizes,
    out: TensorType,
) -> Array:
    height, width, channels, copies = weights.shape
    require(x.shape[-1] == channels, "its input and its weights differ in channels")
    x, weights = _centered(x, x_zp, weights, weights_zp, (0, 1))
    windows = _windows(x.repeat(copies, -1) if copies > 1 else x, (height, width), pad, stride, dilation)
    # With the weights repeated along a row, NumPy's inner loop can run over the row and not just over the channels.
    along_row = weights.reshape(height, width, 1, -1).repeat(windows.shape[2], 2)
    return _biased(np.einsum("nhwijc,ijwc->nhwc", windows, along_row, order="C"), bias, out)


@kernel
def transpose_conv2d(
    x: Array,
    weights: Array,
    bias: Array,
    x_zp: Array,
    weights_zp: Array,
    *,
    out_pad: Sizes,
    stride: Sizes,
    out: TensorType,
) -> Array:
    (batch, rows, columns, depth), (channels, height, width, _) = x.shape, weights.shape
    top, bottom, left, right = out_pad
    require(min(top, bottom) > -height and min(left, right) > -width, "it cuts off a whole window or more")
    require(min(stride) > 0, "its stride is too small")
    x, weights = _centered(x, x_zp, weights, weights_zp, (1, 2, 3))
    down, across = (rows - 1) * stride[0] + 1, (columns - 1) * stride[1] + 1
    sums = np.zeros((batch, down + height - 1, across + width - 1, channels), x.dtype)
    for row, column in np.ndindex(height, width):
        share = (x.reshape(-1, depth) @ weights[:, row, column].T).reshape(batch, rows, columns, channels)
        sums[:, row : row + down : stride[0], column : column + across : stride[1]] += share
    sums = padded(sums, [0, 0, *(max(size, 0) for size in out_pad), 0, 0], 0)
    kept = sums[:, max(-top, 0) : min(bottom, 0) or None, max(-left, 0) : min(right, 0) or None]
    return _biased(kept, bias, out)


@kernel
def matmul(a: Array, b: Array, a_zp: Array, b_zp: Array, *, out: TensorType) -> Any:
    require(a.ndim == b.ndim == 3 and len(a) == len(b), "its operands must have rank 3 and the same batch size")
    product = np.matmul(*_centered(a, a_zp, b, b_zp, (1,)))
    return product if out.element.is_float else fitted(product, out.element.bits)


def _pooled(combine: np.ufunc, x: Array, window: Sizes, pad: Sizes, stride: Sizes, fill: float) -> Array:
    require(max(pad[:2]) < window[0] and max(pad[2:]) < window[1], "its padding must be smaller than its window")
    windows = _windows(x, window, pad, stride, (1, 1), fill)
    result: Array
    if math.prod(window) > math.prod(windows.shape[1:3]):
        result = combine.reduce(windows, (3, 4))
    else:
        result = reduce(combine, (windows[:, :, :, row, column] for row, column in np.ndindex(*window)))
    return result


@kernel
def max_pool2d(x: Array, *, kernel: Sizes, stride: Sizes, pad: Sizes, nan_mode: str = "PROPAGATE") -> Array:
    neutral = np.iinfo(x.dtype).min if x.dtype.kind != "f" else np.nan if nan_mode == "IGNORE" else -np.inf
    return _pooled(greatest(nan_mode), x, kernel, pad, stride, neutral)


@kernel
def avg_pool2d(
    x: Array, x_zp: Array, out_zp: Array, *, kernel: Sizes, stride: Sizes, pad: Sizes, out: TensorType
) -> Any:
    wide, offset = np.float64 if out.element.is_float else np.int64, zero_point(out_zp)
    sums = _pooled(np.add, np.subtract(x, zero_point(x_zp), dtype=wide), kernel, pad, stride, 0)
    counts = _pooled(np.add, np.ones((1, *x.shape[1:3], 1), np.int64), kernel, pad, stride, 0)
    if out.element.is_float:
        return sums / counts
    bits = np.frexp(counts - 1)[1].astype(np.int64)
    multiplier = (((1 << 30) + 1) << bits) // counts
    return (((fitted(sums) * multiplier + (1 << (29 + bits))) >> (30 + bits)) + offset).clip(*out.element.bounds)


def _check_transform(x: Array) -> None:
    require(x.ndim == 3 and all(size.bit_count() == 1 for size in x.shape[1:]), "its sizes must be powers of two")


@kernel
def fft2d(real: Array, imaginary: Array, *, inverse: bool) -> tuple[Array, Array]:
    _check_transform(real)
    signal = real.astype(np.complex128)
    signal.imag = imaginary
    result = np.fft.ifft2(signal, norm="forward") if inverse else np.fft.fft2(signal)
    return result.real, result.imag


@kernel
def rfft2d(x: Array) -> tuple[Array, Array]:
    _check_transform(x)
    result = np.fft.rfft2(x.astype(np.float64))
    return result.real, result.imag
