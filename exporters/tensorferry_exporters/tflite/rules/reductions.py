"""Ops along whole axes."""

from __future__ import annotations

from collections.abc import Callable

from tensorferry import ops as core
from tensorferry.ir import Element, Value
from tensorferry.ir.types import i32, i64
from tensorferry_exporters.shared.expansions import on_floats
from tensorferry_exporters.tflite.kernels import kernel_element
from tensorferry_exporters.tflite.table import as_scalar, cast, cast_nodes, emits, has_kernel, node, numbers

_KINDS = {
    "reduce_sum": "SUM", "reduce_product": "REDUCE_PROD", "reduce_max": "REDUCE_MAX", "reduce_min": "REDUCE_MIN",
    "reduce_any": "REDUCE_ANY", "reduce_all": "REDUCE_ALL",
}  # fmt: skip


def _reduction(kind: str) -> Callable[..., Value]:
    def reduce(x: Value, *, axes: tuple[int, ...], keep: bool) -> Value:
        return node(kind, x, numbers(axes), keep_dims=keep)

    return reduce


for _name, _kind in _KINDS.items():
    emits(f"core.{_name}")(_reduction(_kind))
emits(core.mean, where=[on_floats])(_reduction("MEAN"))


@emits(core.argmax, where=[lambda op: not has_kernel("ARG_MAX")(op)], expands=True)
def wide_argmax(x: Value, *, axis: int, smallest: bool, element: Element) -> Value:
    best = (core.reduce_min if smallest else core.reduce_max)(x, axes=(axis,), keep=True)
    return core.argmax(core.cast(core.equal(x, best), to=i32), axis=axis, element=element)


@emits(core.argmax)
def argmax(x: Value, *, axis: int, smallest: bool, element: Element) -> Value:
    kind, written = "ARG_MIN" if smallest else "ARG_MAX", i64 if element is i64 else i32
    operands = cast(x, kernel_element(kind, x.element)), numbers(axis)
    return cast_nodes(kind, operands, [written], output_type=written)[0]


@emits(core.top_k)
def top_k(x: Value, count: Value) -> list[Value]:
    wide = kernel_element("TOPK_V2", x.element)
    return cast_nodes("TOPK_V2", [cast(x, wide), as_scalar(1)], [wide, i32])


@emits(core.cumsum)
def cumsum(x: Value, *, axis: int) -> Value:
    return node("CUMSUM", x, numbers(axis))
