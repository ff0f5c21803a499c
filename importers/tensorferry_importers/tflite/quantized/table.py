"""Finding the kernel for a quantized op, and the ordinary lowering that a kernel may build on."""

from __future__ import annotations

from importlib import import_module
from typing import Any

from tensorferry.ir import Op
from tensorferry.lowering.table import kernels, lowers
from tensorferry.rewrite.rules import Rule
from tensorferry.rewrite.translator import translator

__all__ = ["kernels", "load_kernels", "lowered"]

# They are imported in this order, and only until the op is found. So all kernels of one op stand in one family.
_FAMILIES = ("moving", "layers", "softmax", "arithmetic", "reductions", "conversions", "unary", "resizing", "recurrent")


def load_kernels(name: str) -> None:
    """Import the kernels of this op."""
    for family in _FAMILIES:
        if name in kernels.by_root:
            break
        import_module(f"tensorferry_importers.tflite.quantized.kernels.{family}")


def lowered(*operands: Any, **changes: Any) -> Any:
    """The current op's ordinary lowering on other operands, without its activation. It takes care of the options."""
    walk = translator()

    def apply(rule: Rule, op: Op, operands: list[Any]) -> Any:
        return rule.function(*operands, **walk.attributes(op, rule) | changes)

    results = walk.dispatch(lowers, walk.current_op, list(operands), apply)
    if results is NotImplemented:
        raise walk.refusal(walk.current_op)
    return results
