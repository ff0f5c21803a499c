"""Ops along whole axes."""

from __future__ import annotations

from functools import partial
from typing import Any

from tensorferry import ops as core
from tensorferry.ir import Element, Value
from tensorferry.ir.types import i32, i64
from tensorferry.passes.onnx.layout import View
from tensorferry.passes.onnx.nodes import cast, constant, node, nodes
from tensorferry.passes.onnx.shapes import listed, squeeze
from tensorferry.passes.onnx.table import legalizes, on_floats, on_narrow_floats, opset


def _reduce(kind: str, x: View, *, axes: tuple[int, ...], keep: bool) -> View:
    places = sorted(x.axes.index(axis) for axis in axes if axis in x.axes)
    if not places:
        return x if keep else squeeze(x, axes=axes)
    if opset() >= 18 or kind == "ReduceSum":
        reduced = node(kind, x.value, places, keepdims=keep)
    else:
        reduced = node(kind, x.value, axes=tuple(places), keepdims=keep)
    return x.holding(reduced) if keep else x.without(axes, reduced)


def _reduces(op: Any, kind: str) -> None:
    legalizes(op)(lambda x, *, axes, keep: _reduce(kind, x, axes=axes, keep=keep))


_reduces(core.reduce_sum, "ReduceSum")
_reduces(core.reduce_product, "ReduceProd")
_reduces(core.reduce_max, "ReduceMax")
_reduces(core.reduce_min, "ReduceMin")
_reduces(core.reduce_any, "ReduceMax")
_reduces(core.reduce_all, "ReduceMin")


@legalizes(core.mean, where=[on_floats])
def mean(x: View, *, axes: tuple[int, ...], keep: bool) -> Any:
    if 0 in x.shape:
        return NotImplemented  # ReduceMean would give 0, not NaN
    if x.element.bits < 64 and len(x.axes) > 2 and x.long(axes) and set(x.long(axes)) == set(x.long(x.axes[2:])):
        pooled = x.holding(node("GlobalAveragePool", x.value))
        return pooled if keep else squeeze(pooled, axes=axes)
    return _reduce("ReduceMean", x, axes=axes, keep=keep)


@legalizes(core.argmax)
def argmax(x: View, *, axis: int, smallest: bool, element: Element) -> View:
    x = x.storing([axis])
    found = node("ArgMin" if smallest else "ArgMax", x.value, gives=i64, axis=x.axes.index(axis), keepdims=0)
    return x.without([axis], cast(found, element))


@legalizes(core.top_k)
def top_k(x: View, count: View) -> list[View]:
    x = x.storing([x.rank - 1])
    values, positions = nodes("TopK", x.value, listed(count), gives=[None, i64], axis=x.axes.index(x.rank - 1))
    return [x.holding(values), x.holding(cast(positions, i32))]


@legalizes(core.cumsum)
def cumsum(x: View, *, axis: int) -> View:
    return x.holding(node("CumSum", x.value, constant(x.axes.index(axis), i64))) if axis in x.axes else x


def _softmax(kind: str, x: View, axis: int) -> View:
    x = x.storing([axis])
    return x.holding(node(kind, x.value, axis=x.axes.index(axis)))


legalizes(core.softmax)(lambda x, *, axis: _softmax("Softmax", x, axis))
legalizes(core.log_softmax)(lambda x, *, axis: _softmax("LogSoftmax", x, axis))


@legalizes(core.layer_norm, where=[on_narrow_floats])
def layer_norm(x: View, scale: View, offset: View, *, axis: int, epsilon: float) -> Any:
    sizes = x.shape[axis:]
    if not all(isinstance(size, int) and size for size in sizes) or max(scale.rank, offset.rank) > len(sizes):
        return NotImplemented
    return node(
        "LayerNormalization", x, *map(partial(_spread, sizes), (scale, offset)), axis=axis, epsilon=float(epsilon)
    )


def _spread(sizes: Any, x: View) -> Value:
    return x.plain() if x.shape == sizes else node("Expand", x, list(sizes))
