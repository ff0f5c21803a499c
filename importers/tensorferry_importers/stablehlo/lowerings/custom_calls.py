"""Functions that StableHLO has no op for. JAX names them in a custom call, or in a composite with their own ops."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tensorferry import ops as core
from tensorferry.errors import Unsupported
from tensorferry.ir import FunctionRef, Size, Value
from tensorferry.lowering.flow import called
from tensorferry.lowering.table import lowers
from tensorferry.lowering.walk import lowering
from tensorferry.ops import trigonometry
from tensorferry_importers.stablehlo.broadcasts import elementwise
from tensorferry_importers.stablehlo.lowerings.windows import dynamic_window_reduced

_FUNCTIONS: dict[str, Callable[[Value], Value]] = {
    "erf": core.erf, "tan": trigonometry.tan, "asin": trigonometry.asin, "acos": trigonometry.acos,
    "atan": trigonometry.atan, "sinh": trigonometry.sinh, "cosh": trigonometry.cosh, "asinh": trigonometry.asinh,
    "acosh": trigonometry.acosh, "atanh": trigonometry.atanh,
}  # fmt: skip
_PLACEMENTS = ("Sharding", "annotate_device_placement", "LayoutConstraint", "xla.sdy.FuncResultSharding")


def _known(name: str, operands: tuple[Value, ...], attrs: dict[str, Any]) -> Value | list[Value] | None:
    """One of the functions that XLA has beyond StableHLO's, where the core has it too."""
    dialect, _, kind = name.partition(".")
    if dialect not in ("chlo", "mhlo") or len(operands) != 1:
        return None
    if kind in _FUNCTIONS and operands[0].element.is_float:
        return elementwise(_FUNCTIONS[kind], *operands)
    if kind in ("top_k", "topk") and attrs.get("largest", True) and "k" in attrs:
        return core.top_k(operands[0], [attrs["k"]])
    return None


@lowers("stablehlo.composite")
def composite(
    *operands: Value, name: str, decomposition: FunctionRef, composite_attributes: dict[str, Any] | None = None
) -> Any:
    return _known(name, operands, composite_attributes or {}) or lowering().call(decomposition, operands)


@lowers("stablehlo.custom_call", limits="only those that JAX writes for shapes, sharding, top_k and special functions")
def custom_call(*operands: Value, call_target_name: str, **attrs: Any) -> Any:
    if call_target_name == "shape_assertion":
        return []
    if call_target_name in _PLACEMENTS:
        return list(operands)
    if call_target_name == "stablehlo.dynamic_reduce_window" and attrs.get("called_computations"):
        return dynamic_window_reduced(operands, called(attrs["called_computations"][0]))
    if call_target_name == "stablehlo.dynamic_top_k" and len(operands) == 2:
        count: tuple[Size, ...] = core.entries(operands[1])
        return core.top_k(operands[0], count)
    if known := _known(call_target_name, operands, attrs.get("mhlo.attributes") or {}):
        return known
    raise Unsupported(
        f"it calls {call_target_name!r}, which is outside the model", "export the model without that call"
    )
