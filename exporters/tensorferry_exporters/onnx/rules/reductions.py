"""Ops along whole axes."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

from tensorferry import ops as core
from tensorferry.ir import Element, Op, Shape, Symbol, Value
from tensorferry.ir.sizes import is_static
from tensorferry.ir.types import boolean, i32, i64
from tensorferry.rewrite.rules import Named
from tensorferry.rewrite.translator import source_op
from tensorferry_exporters.onnx.layout import View
from tensorferry_exporters.onnx.nodes import cast, constant, node, nodes
from tensorferry_exporters.onnx.pairs import is_dequantized
from tensorferry_exporters.onnx.rules.shapes import listed, squeeze
from tensorferry_exporters.onnx.table import legalizes, on_narrow_floats, opset
from tensorferry_exporters.shared.expansions import on_floats
from tensorferry_exporters.shared.sizes import holds_sizes


def _reduce(kind: str, x: View, *, axes: tuple[int, ...], keep: bool) -> View:
    places = sorted(x.axes.index(axis) for axis in axes if axis in x.axes)
    if not places:
        return x if keep else squeeze(x, axes=axes)
    if opset() >= 18 or kind == "ReduceSum":
        reduced = node(kind, x.value, places, keepdims=keep)
    else:
        reduced = node(kind, x.value, axes=tuple(places), keepdims=keep)
    return x.holding(reduced) if keep else x.without(axes, reduced)


def _reduces(op: Named, kind: str) -> None:
    legalizes(op)(lambda x, *, axes, keep: _reduce(kind, x, axes=axes, keep=keep))


_reduces(core.reduce_sum, "ReduceSum")
_reduces(core.reduce_product, "ReduceProd")
_reduces(core.reduce_max, "ReduceMax")
_reduces(core.reduce_min, "ReduceMin")
_reduces(core.reduce_any, "ReduceMax")
_reduces(core.reduce_all, "ReduceMin")


@legalizes(core.reduce_max, core.reduce_min, where=[on_floats])
def float_extreme(x: View, *, axes: tuple[int, ...], keep: bool) -> View:
    """ONNX Runtime ignores NaN here. So add the sum of the entries clipped to [0, 0], which is either 0 or NaN."""
    kind, zero = "ReduceMax" if source_op().name == core.reduce_max.name else "ReduceMin", constant(0, x.element)
    extreme = _reduce(kind, x, axes=axes, keep=keep)
    lost = _reduce("ReduceSum", x.holding(node("Clip", x.value, zero, zero)), axes=axes, keep=keep)
    return extreme.holding(node("Add", extreme.value, lost.value))


def _would_lose_digits(op: Op) -> bool:
    """ONNX Runtime reduces integers in float64, for which sizes are small enough. 1.18 has no float64 product."""
    x, multiplies = op.operands[0], op.name == core.reduce_product.name
    if x.element.is_float:
        return multiplies and x.element.bits > 32
    sizes = x.op.operands[0] if x.op and x.op.name == core.cast.name else x
    return not holds_sizes(x) and not sizes.defined_by(core.shape_of.name) and (x.element.bits > 32 or multiplies)


@legalizes(core.reduce_sum, core.reduce_product, where=[_would_lose_digits], expands=True)
def last_running_result(x: Value, *, axes: tuple[int, ...], keep: bool) -> Value:
    adds = source_op().name == core.reduce_sum.name
    for axis in axes:
        if x.shape[axis] == 0 or isinstance(x.shape[axis], Symbol):
            x = core.pad_axis(x, axis, 1, 0, fill=0 if adds else 1)
        running = core.cumsum(x, axis=axis) if adds else core.scan(x, axis, core.mul, 1)
        x = core.narrow(core.reverse(running, axes=(axis,)), axis, 0, 1)
    return x if keep else core.squeeze(x, axes=axes)


@legalizes(core.mean, where=[on_floats])
def mean(x: View, *, axes: tuple[int, ...], keep: bool) -> Any:
    sizes, is_image = x.sizes(axes), len(x.axes) > 3 or x.axes == (0, 2, 1)
    is_pool = is_image and x.long(axes) and set(x.long(axes)) == set(x.long(x.axes[2:]))
    if 0 in sizes or not (is_pool or is_static(sizes)):
        return NotImplemented  # on an empty axis ReduceMean gives 0, not NaN
    if is_pool and x.element.bits < 64:
        pooled = x.holding(node("GlobalAveragePool", x.value))
        return pooled if keep else squeeze(pooled, axes=axes)
    return _reduce("ReduceMean", x, axes=axes, keep=keep)


def _ordered(x: Value, smallest: bool) -> Value:
    """`x` with each NaN replaced by the worst value. TensorFlow never picks a NaN, but a runtime's kernel may."""
    if not x.element.is_float or is_dequantized(x):
        return x
    return node("Where", node("IsNaN", x, gives=boolean), constant(math.inf if smallest else -math.inf, x.element), x)


@legalizes(core.argmax)
def argmax(x: View, *, axis: int, smallest: bool, element: Element) -> View:
    x = x.storing([axis])
    x, place = x.holding(_ordered(x.value, smallest)), x.axes.index(axis)
    if x.element.is_integer and x.element.bits > 32:  # ONNX Runtime 1.18 has no ArgMax for these
        _, first = nodes("TopK", x.value, [1], gives=[None, i64], axis=place, largest=not smallest)
        found = node("Squeeze", first, [place])
    else:
        found = node("ArgMin" if smallest else "ArgMax", x.value, gives=i64, axis=place, keepdims=0)
    return x.without([axis], cast(found, element))


@legalizes(core.top_k)
def top_k(x: View, count: View) -> list[View]:
    x = x.storing([x.rank - 1])
    keys, place = _ordered(x.value, smallest=False), x.axes.index(x.rank - 1)
    values, positions = nodes("TopK", keys, listed(count), gives=[None, i64], axis=place)
    if keys is not x.value:
        values = node("GatherElements", x.value, positions, axis=place)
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


def _spread(sizes: Shape, x: View) -> Value:
    return x.plain() if x.shape == sizes else node("Expand", x, list(map(int, sizes)))
