"""Ops that move entries, and resizing."""

from __future__ import annotations

import numpy as np

from tensorferry.ir import Array, TensorType
from tensorferry.runtimes.tosa.table import checked_axis, kernel, require


@kernel
def identity(x: Array) -> Array:
    return x


@kernel
def concat(*parts: Array, axis: int) -> Array:
    return np.concatenate(parts, checked_axis(parts[0], axis))


@kernel
def pad(x: Array, padding: Array, fill: Array) -> Array:
    require(padding.shape == (2 * x.ndim,) and (padding >= 0).all(), "it needs two sizes of 0 or more for each axis")
    return padded(x, padding.tolist(), fill.item())


def padded(x: Array, ends: list[int], fill: float) -> Array:
    """`ends` is what goes before and after each axis in turn."""
    if not any(ends):
        return x
    shape = [before + size + after for before, size, after in zip(ends[::2], x.shape, ends[1::2])]
    result = np.full(shape, fill, x.dtype)
    result[tuple(slice(before, before + size) for before, size in zip(ends[::2], x.shape))] = x
    return result


@kernel
def reshape(x: Array, shape: Array) -> Array:
    return x.reshape(shape.tolist())


@kernel
def reverse(x: Array, *, axis: int) -> Array:
    return np.flip(x, checked_axis(x, axis))


@kernel
def slice_(x: Array, start: Array, size: Array, *, out: TensorType) -> Array:
    require(start.shape == size.shape == (x.ndim,), "it needs a start and a size for each axis")
    if not out.is_static:  # MLIR's way to write an open size
        size = np.where(size == -1, x.shape - start, size)
    require((start >= 0) & (size > 0) & (start + size <= x.shape), "it reaches outside its input")
    return x[tuple(map(slice, start.tolist(), (start + size).tolist()))]


@kernel
def tile(x: Array, multiples: Array) -> Array:
    require(multiples.shape == (x.ndim,), "it needs a multiple for each axis")
    return np.tile(x, multiples.tolist())


@kernel
def transpose(x: Array, *, perms: tuple[int, ...]) -> Array:
    require(sorted(perms) == list(range(x.ndim)), "its order must name each axis once")
    return x.transpose(perms)


def _rows(values: Array, indices: Array) -> tuple[Array, Array]:
    require(values.ndim == 3 and indices.ndim == 2 and len(values) == len(indices), "its shapes do not fit together")
    require((indices >= 0) & (indices < values.shape[1]), "an index is out of range, which is unpredictable")
    return np.arange(len(values))[:, None], indices


@kernel
def gather(values: Array, indices: Array) -> Array:
    return values[_rows(values, indices)]


@kernel
def scatter(values: Array, indices: Array, updates: Array) -> Array:
    rows = _rows(values, indices)
    require(updates.shape == (*indices.shape, values.shape[2]), "its shapes do not fit together")
    require(np.diff(np.sort(indices)) != 0, "an index is repeated, which is unpredictable")
    result = values.copy()
    result[rows] = updates
    return result


@kernel
def resize(x: Array, scale: Array, offset: Array, border: Array, *, mode: str, out: TensorType) -> Array:
    require(x.ndim == 4, "its input must have rank 4")
    is_float, nearest = x.dtype.kind == "f", mode == "NEAREST_NEIGHBOR"
    require(is_float or nearest == (out.element.bits <= 16), "the type of its result does not fit its mode")
    for axis, (unit, step), start, end in zip((1, 2), scale.reshape(2, 2).tolist(), offset.tolist(), border.tolist()):
        size = x.shape[axis]
        require(0 < unit <= 2048 and 0 < step < 16 * unit, "its scale is out of range")
        require(-unit <= start < 16 * unit and -16 * unit <= end < unit, "its offset or border is out of range")
        steps, rest = divmod((size - 1) * unit - start + end, step)
        require(not rest and max(size, steps + 1) < 16384, "its scale and border do not give a whole size below 16384")
        pixel, share = np.divmod(np.arange(steps + 1) * step + start, unit)
        before, after = np.maximum(pixel, 0), np.minimum(pixel + 1, size - 1)
        if nearest:
            x = x.take(np.where(2 * share >= unit, after, before), axis)
            continue
        weights = np.stack([unit - share, share]).reshape(2, -1, *[1] * (3 - axis))
        weights = (weights / unit if is_float else weights).astype(x.dtype if is_float else out.element.dtype)
        x = x.take(before, axis) * weights[0] + x.take(after, axis) * weights[1]
    return x
