"""Pools."""

from __future__ import annotations

from typing import Any

from tensorferry import ops as core
from tensorferry.ir import Value
from tensorferry.lowering.table import lowers
from tensorferry_importers.shared._windows import padding_of


def _window(height: int, width: int, stride_h: int, stride_w: int, padding: str) -> dict[str, Any]:
    return {"window": (height, width), "strides": (stride_h, stride_w), "padding": padding_of(padding, 2)}


@lowers("tfl.MAX_POOL_2D")
def max_pool(x: Value, *, filter_height: int, filter_width: int, stride_h: int, stride_w: int, padding: str) -> Value:
    return core.max_pool(x, **_window(filter_height, filter_width, stride_h, stride_w, padding))


@lowers("tfl.AVERAGE_POOL_2D")
def average_pool(
    x: Value, *, filter_height: int, filter_width: int, stride_h: int, stride_w: int, padding: str
) -> Value:
    return core.average_pool(x, **_window(filter_height, filter_width, stride_h, stride_w, padding))


@lowers("tfl.L2_POOL_2D")
def l2_pool(x: Value, *, filter_height: int, filter_width: int, stride_h: int, stride_w: int, padding: str) -> Value:
    window = _window(filter_height, filter_width, stride_h, stride_w, padding)
    return core.sqrt(core.average_pool(core.square(x), **window))
