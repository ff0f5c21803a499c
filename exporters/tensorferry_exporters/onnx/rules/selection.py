"""Ops that pick entries by their values: masks, distinct rows, tables and non-maximum suppression."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tensorferry.errors import Unsupported
from tensorferry.ir import Value
from tensorferry.ir.types import boolean, f32, f64, i32, i64, string
from tensorferry.rewrite.translator import result_type
from tensorferry_exporters.onnx.layout import View
from tensorferry_exporters.onnx.nodes import cast, constant, node, nodes
from tensorferry_exporters.onnx.rules.indexing import gather
from tensorferry_exporters.onnx.rules.shapes import listed
from tensorferry_exporters.onnx.table import legalizes


@legalizes("core.nonzero")
def nonzero(x: View) -> View:
    return View(node("NonZero", x, gives=i64), (1, 0))


@legalizes("core.unique")
def unique(x: View) -> list[View | Value]:
    keys = _comparable(x.plain()) if x.element.is_float else x.plain()
    attrs: dict[str, Any] = {"axis": 0} if x.element.is_float or x.rank > 1 else {}  # the kernel is faster without
    _, firsts, which, counts = nodes("Unique", keys, gives=[None, i64, i64, i64], sorted=0, **attrs)
    return [gather(x, View.of(firsts, result_type(2).shape), axis=0, batch_dims=0), which, counts]


def _comparable(x: Value) -> Value:
    """Rows without NaN, which the kernel cannot sort. Each NaN is numbered instead, since it equals nothing."""
    rows, zero = cast(node("Flatten", x), f64), constant(0, f64)
    is_nan = node("IsNaN", rows, gives=boolean)
    numbers = node("CumSum", cast(is_nan, f64), constant(0, i64))
    return node("Concat", node("Where", is_nan, zero, rows), node("Where", is_nan, numbers, zero), axis=1)


@legalizes("core.position_in")
def position_in(x: View, keys: View) -> Any:
    listed_keys = keys.constant
    if listed_keys is None or not (x.element is string or x.element.is_integer):
        return NotImplemented
    if x.element is string:
        if any(key.decode(errors="ignore").encode() != key for key in listed_keys):
            raise Unsupported("its table has keys that are not UTF-8, as strings in ONNX must be")
        wanted, attrs = x.value, {"keys_strings": tuple(listed_keys)}
    else:
        wanted, attrs = cast(x.value, i64), {"keys_int64s": tuple(listed_keys.astype(np.int64).tolist())}
    positions = tuple(range(len(listed_keys)))
    return x.holding(cast(node("LabelEncoder", wanted, gives=i64, values_int64s=positions, **attrs), i32))


def _suppression(boxes: Value, scores: Value, limit: View, most_overlap: View, floor: Value) -> Value:
    """Rows of batch, class and box. They are sorted by the first two, and then best first."""
    return node("NonMaxSuppression", boxes, scores, listed(limit), most_overlap.laid((None,)), floor, gives=i64)


def _column(rows: Value, position: int) -> Value:
    return node("Gather", rows, constant(position, i64), axis=1)


@legalizes("core.survivors")
def survivors(boxes: View, scores: View, limit: View, most_overlap: View, floor: View) -> Value:
    rows = _suppression(
        boxes.laid((None, 0, 1)), scores.laid((None, None, 0)), limit, most_overlap, floor.laid((None,))
    )
    return cast(_column(rows, 2), i32)


@legalizes("core.hard_picks", where=[lambda op: op.operands[0].element is f32])
def hard_picks(boxes: View, scores: View, count: View, most_overlap: View) -> Any:
    """Spread the kernel's rows over lists of a fixed size. A row's slot is its distance from the first of its list."""
    if most_overlap.constant is None or not 0 <= most_overlap.constant <= 1:
        return NotImplemented  # the kernel would refuse it
    as_classes, gone = boxes.shape[0] == 1, constant(-math.inf, f32)
    grouped = scores.laid((None, 0, 1) if as_classes else (0, None, 1))
    rows = _suppression(boxes.plain(), grouped, count, most_overlap, constant([-math.inf], f32))
    lists = node("Gather", rows, [int(as_classes)], axis=1)
    _, firsts, which = nodes("Unique", lists, gives=[None, i64, i64])
    every = node("Range", constant(0, i64), node("Size", lists, gives=i64), constant(1, i64))
    slots = node("Unsqueeze", node("Sub", every, node("Gather", firsts, which)), [1])
    places = node("Concat", lists, slots, axis=1)
    shape = node("Concat", node("Shape", scores, gives=i64, end=1), listed(count), axis=0)
    picks = [(constant(0, i32), cast(_column(rows, 2), i32)), (gone, node("GatherND", grouped, rows))]
    return [node("ScatterND", node("Expand", filler, shape), places, picked) for filler, picked in picks]
