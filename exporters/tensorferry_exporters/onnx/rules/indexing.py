"""Reading and writing at computed positions."""

from __future__ import annotations

from typing import Any

from tensorferry import ops as core
from tensorferry.ir import Element, Op, Value
from tensorferry.ir.types import i64, string
from tensorferry_exporters.onnx.layout import View
from tensorferry_exporters.onnx.nodes import cast, constant, node
from tensorferry_exporters.onnx.rules.shapes import reshaped
from tensorferry_exporters.onnx.table import legalizes, require_opset


@legalizes(core.iota)
def iota(count: View, *, element: Element) -> Value:
    return cast(node("Range", constant(0, i64), cast(count.laid(()), i64), constant(1, i64)), element)


@legalizes(core.gather)
def gather(x: View, indices: View, *, axis: int, batch_dims: int) -> View | Value:
    if batch_dims:
        return node("GatherND", x, cast(indices.laid((*range(indices.rank), None)), i64), batch_dims=batch_dims)
    x, added = x.storing([axis]), indices.rank - 1
    if x.element is string:  # ONNX Runtime copies only the first string of each slice
        last = (*(other for other in x.axes if other != axis), axis)
        x = View(x.laid(last), last, x.shape)
    place, labels = x.axes.index(axis), x.relabeled(lambda other: other + added if other > axis else other).axes
    picked = node("Gather", x.value, indices, axis=place)
    return View(picked, (*labels[:place], *range(axis, axis + indices.rank), *labels[place + 1 :]))


def _skips_axes(op: Op) -> bool:
    return bool(0 < op.attrs["batch_dims"] < op.attrs["axis"])


@legalizes(core.gather, where=[_skips_axes], expands=True)
def gather_past_axes(x: Value, indices: Value, *, axis: int, batch_dims: int) -> Value:
    """GatherND picks on the axis that follows the batch."""
    picked = core.gather(core.move_axis(x, axis, batch_dims), indices, axis=batch_dims, batch_dims=batch_dims)
    end = indices.rank + axis - batch_dims
    order = (*range(batch_dims), *range(indices.rank, end), *range(batch_dims, indices.rank), *range(end, picked.rank))
    return core.transpose(picked, order=order)


@legalizes(core.gather_nd)
def gather_nd(x: View, indices: View) -> Any:
    return NotImplemented if indices.shape[-1] == 0 else node("GatherND", x, cast(indices, i64))


@legalizes(core.scatter)
def scatter(x: View, indices: View, updates: View, *, combine: str, unique: bool) -> Value:
    if combine == "replace" and (unique or indices.shape == (1,)):
        return node("ScatterND", x, cast(indices.laid((0, None)), i64), updates)
    if combine in ("min", "max"):
        require_opset(18)
    # ONNX Runtime's ScatterND shares the rows among threads, which race where an index repeats.
    column = reshaped(indices, [-1] + [1] * (x.rank - 1))
    places = node("Expand", column, node("Shape", updates, gives=i64)) if x.rank > 1 else indices
    return node("ScatterElements", x, places, updates, reduction="none" if combine == "replace" else combine)
