"""How a small change to each operand of a float op moves the model's outputs, given that for its results.

This only ranks tensors by how much their rounding matters, so a rule may be rough, and an op may have none.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from types import EllipsisType
from typing import TypeAlias

import numpy as np

from tensorferry.ir import Array, Op
from tensorferry.quantizer.windows import Window

# A rule gets the op, the gradient of its result, that result, and its operands. It gives a gradient for each operand,
# as far as they are floats. That may still have the shape to which the operand was broadcast.
Gradients: TypeAlias = Sequence[Array | None]
Rule: TypeAlias = Callable[..., Gradients]


def _hard_swish_slope(x: Array) -> Array:
    slope: Array = np.where(x > 3, np.float32(1), (x * np.float32(1 / 3) + np.float32(0.5)) * (x > -3))
    return slope


def _gelu_slope(x: Array) -> Array:
    gate = 0.5 + 0.5 * np.tanh(0.851 * x)
    slope: Array = gate * (1 + 1.702 * x * (1 - gate))
    return slope


_SLOPES: Mapping[str, Callable[[Array, Array], Array]] = {
    "ABS": lambda x, y: np.sign(x),
    "ELU": lambda x, y: np.minimum(y + 1, 1),
    "EXP": lambda x, y: y,
    "GELU": lambda x, y: _gelu_slope(x),
    "HARD_SWISH": lambda x, y: _hard_swish_slope(x),
    "LOG": lambda x, y: 1 / x,
    "LOGISTIC": lambda x, y: y * (1 - y),
    "RSQRT": lambda x, y: -0.5 * y**3,
    "SQRT": lambda x, y: 0.5 / y,
    "TANH": lambda x, y: 1 - y * y,
    **dict.fromkeys(("RELU", "RELU6", "RELU_0_TO_1", "RELU_N1_TO_1"), lambda x, y: x == y),
}


def _per_group(g: Array, weights: Array, groups: int) -> Array:
    """From the channels of a convolution's result to those of its input, for one cell of its window."""
    rows = g.reshape(-1, groups, len(weights) // groups).swapaxes(0, 1)
    spread: Array = (rows @ weights.reshape(groups, -1, weights.shape[-1])).swapaxes(0, 1)
    return spread.reshape(*g.shape[:-1], -1)


def _scattered(op: Op, g: Array, x: Array, share: Callable[[int, int], Array]) -> Gradients:
    window = Window.of(op)
    padded, inside = window.blank(x.shape)
    for row, column, seen in window.taps(padded, g.shape):
        seen += share(row, column)
    return [inside]


def _conv(op: Op, g: Array, y: Array, x: Array, weights: Array, *_: object) -> Gradients:
    groups = x.shape[3] // weights.shape[3]
    if weights.shape[1:3] == (1, 1) and x.shape[1:3] == y.shape[1:3]:
        return [_per_group(g, weights[:, 0, 0], groups)]
    return _scattered(op, g, x, lambda row, column: _per_group(g, weights[:, row, column], groups))


def _depthwise(op: Op, g: Array, y: Array, x: Array, weights: Array, *_: object) -> Gradients:
    def share(row: int, column: int) -> Array:
        terms: Array = g * weights[0, row, column]
        return terms if g.shape[3] == x.shape[3] else terms.reshape(*g.shape[:3], x.shape[3], -1).sum(-1)

    return _scattered(op, g, x, share)


def _transposed_conv(op: Op, g: Array, y: Array, shape: Array, weights: Array, x: Array, *_: object) -> Gradients:
    window = Window.of(op)
    taps = window.taps(window.padded(g), x.shape)
    return [None, None, np.sum([seen @ weights[:, row, column] for row, column, seen in taps], axis=0)]


def _average_pool(op: Op, g: Array, y: Array, x: Array) -> Gradients:
    share = g / (op.attrs["filter_height"] * op.attrs["filter_width"])
    return _scattered(op, g, x, lambda row, column: share)


def _max_pool(op: Op, g: Array, y: Array, x: Array) -> Gradients:
    window = Window.of(op)
    cells = {(row, column): seen for row, column, seen in window.taps(window.padded(x), y.shape)}
    return _scattered(op, g, x, lambda *cell: g * (cells[cell] == y))


def _resize(op: Op, g: Array, y: Array, x: Array, size: Array) -> Gradients:
    for axis in 1, 2:
        old, new = x.shape[axis], y.shape[axis]
        places = np.clip((np.arange(new) + 0.5) * old / new - 0.5, 0, old - 1)
        places = places if op.kind == "RESIZE_BILINEAR" else np.rint(places)
        shares = np.maximum(1 - np.abs(places[:, None] - np.arange(old)), 0).astype(np.float32)
        g = np.moveaxis(np.tensordot(g, shares, (axis, 0)), -1, axis)
    return [g]


def _matmul(op: Op, g: Array, y: Array, a: Array, b: Array) -> Gradients:
    def turned(matrix: Array, option: str) -> Array:
        return matrix.swapaxes(-1, -2) if op.attrs.get(option) else matrix

    left, right = g @ turned(b, "adj_y").swapaxes(-1, -2), turned(a, "adj_x").swapaxes(-1, -2) @ g
    return [turned(left, "adj_x"), turned(right, "adj_y")]


def _reduction(op: Op, g: Array, y: Array, x: Array, axes: Array) -> Gradients:
    reduced = set((axes.reshape(-1) % x.ndim).tolist())
    shape = [1 if axis in reduced else size for axis, size in enumerate(x.shape)]
    if op.kind in ("REDUCE_MAX", "REDUCE_MIN"):
        return [g.reshape(shape) * (x == y.reshape(shape))]
    return [np.broadcast_to(g.reshape(shape) * (y.size / x.size if op.kind == "MEAN" else 1), x.shape)]


def _placed(x: Array, index: Sequence[slice], g: Array) -> Gradients:
    whole = np.zeros_like(x)
    cut: tuple[slice | EllipsisType, ...] = (*index, ...)  # which gives a view even of a scalar
    part = whole[cut]
    part[...] = g.reshape(part.shape)
    return [whole]


def _strided_slice(op: Op, g: Array, y: Array, x: Array, begin: Array, end: Array, strides: Array) -> Gradients:
    if op.attrs.get("ellipsis_mask") or op.attrs.get("new_axis_mask") or op.attrs.get("offset"):
        return []

    def along(axis: int) -> slice:
        from_start, to_end, is_one = (
            op.attrs.get(f"{name}_mask", 0) >> axis & 1 for name in ("begin", "end", "shrink_axis")
        )
        if is_one:
            return slice(begin[axis], begin[axis] + 1 or None)
        return slice(None if from_start else begin[axis], None if to_end else end[axis], strides[axis])

    return _placed(x, [along(axis) for axis in range(len(begin))], g)


def _gather(op: Op, g: Array, y: Array, x: Array, indices: Array) -> Gradients:
    if op.attrs.get("batch_dims") or op.operands[0].constant is not None:
        return []
    whole, axis = np.zeros_like(x), op.attrs.get("axis", 0) % x.ndim
    picked = np.moveaxis(g.reshape(*x.shape[:axis], -1, *x.shape[axis + 1 :]), axis, 0)
    np.add.at(np.moveaxis(whole, axis, 0), indices.reshape(-1), picked)
    return [whole]


def _concatenation(op: Op, g: Array, y: Array, *parts: Array) -> Gradients:
    axis = op.attrs.get("axis", 0)
    return np.split(g, np.cumsum([part.shape[axis] for part in parts[:-1]], dtype=int), axis)


def _cropped(op: Op, g: Array, y: Array, x: Array, pads: Array, *_: object) -> Gradients:
    return [g[tuple(slice(before, before + size) for before, size in zip(pads[:, 0], x.shape))]]


def _softmax(op: Op, g: Array, y: Array, x: Array) -> Gradients:
    return [op.attrs.get("beta", 1) * y * (g - (g * y).sum(-1, keepdims=True))]


def _l2_normalization(op: Op, g: Array, y: Array, x: Array) -> Gradients:
    return [(g - y * (g * y).sum(-1, keepdims=True)) / np.linalg.norm(x, axis=-1, keepdims=True)]


def _picked(g: Array, first: Array) -> list[Array]:
    return [g * first, g * ~first]


RULES: Mapping[str, Rule] = {
    **dict.fromkeys(_SLOPES, lambda op, g, y, x: [g * _SLOPES[op.kind](x, y)]),
    **dict.fromkeys(("EXPAND_DIMS", "RESHAPE", "SQUEEZE"), lambda op, g, y, x, *_: [g.reshape(x.shape)]),
    **dict.fromkeys(("MAXIMUM", "MINIMUM"), lambda op, g, y, a, b: _picked(g, a == y)),
    **dict.fromkeys(("MEAN", "REDUCE_MAX", "REDUCE_MIN", "SUM"), _reduction),
    **dict.fromkeys(("MIRROR_PAD", "PAD", "PADV2"), _cropped),
    **dict.fromkeys(("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"), _resize),
    **dict.fromkeys(("SELECT", "SELECT_V2"), lambda op, g, y, first, *_: [None, *_picked(g, first)]),
    "ADD": lambda op, g, *_: [g, g],
    "AVERAGE_POOL_2D": _average_pool,
    "BATCH_MATMUL": _matmul,
    "BROADCAST_TO": lambda op, g, *_: [g],
    "CONCATENATION": _concatenation,
    "CONV_2D": _conv,
    "DEPTHWISE_CONV_2D": _depthwise,
    "DIV": lambda op, g, y, a, b: [g / b, -g * y / b],
    "FULLY_CONNECTED": lambda op, g, y, x, weights, *_: [(g.reshape(-1, len(weights)) @ weights).reshape(x.shape)],
    "GATHER": _gather,
    "L2_NORMALIZATION": _l2_normalization,
    "LEAKY_RELU": lambda op, g, y, x: [np.where(x < 0, g * op.attrs["alpha"], g)],
    "LOG_SOFTMAX": lambda op, g, y, x: [g - np.exp(y) * g.sum(-1, keepdims=True)],
    "MAX_POOL_2D": _max_pool,
    "MUL": lambda op, g, y, a, b: [g * b, g * a],
    "PACK": lambda op, g, *_: list(np.moveaxis(g, op.attrs.get("axis", 0), 0)),
    "PRELU": lambda op, g, y, x, alpha: [np.where(x < 0, g * alpha, g)],
    "REVERSE_V2": lambda op, g, y, x, axes: [np.flip(g, axes.tolist())],
    "SLICE": lambda op, g, y, x, begin, _: _placed(x, list(map(slice, begin, begin + y.shape)), g),
    "SOFTMAX": _softmax,
    "SQUARED_DIFFERENCE": lambda op, g, y, a, b: [2 * g * (a - b), 2 * g * (b - a)],
    "STRIDED_SLICE": _strided_slice,
    "SUB": lambda op, g, *_: [g, -g],
    "TRANSPOSE": lambda op, g, y, x, order: [g.transpose(np.argsort(order))],
    "TRANSPOSE_CONV": _transposed_conv,
}
# These have several results, and get the list of their gradients and then their operands.
SPLITS: Mapping[str, Rule] = {
    "SPLIT": lambda op, parts, axis, x: [None, np.concatenate(parts, axis.item())],
    "SPLIT_V": lambda op, parts, x, sizes, axis: [np.concatenate(parts, axis.item())],
    "UNPACK": lambda op, parts, x: [np.stack(parts, op.attrs.get("axis", 0))],
}
