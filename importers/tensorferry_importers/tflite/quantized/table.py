"""The table of quantized kernels.

A kernel gets each operand as a `Encoded`, and returns the stored integers of its results. The walk applies the fused
activation. A kernel has the name of the op's float lowering, so --disable turns both off.
"""

from __future__ import annotations

from importlib import import_module
from typing import Any

from tensorferry.lowering.table import lowering_name, lowers
from tensorferry.rewrite.rules import Rule, Rules
from tensorferry.rewrite.translator import translator

kernels = Rules(lowering_name)

# They are imported in this order, and only until the op is found.
_FAMILIES = ("moving", "layers", "softmax", "arithmetic", "reductions", "conversions", "unary", "resizing", "recurrent")


def load_kernels(until: str = "") -> list[Rule]:
    """Import all kernels, or just enough to give those of one op."""
    for family in _FAMILIES:
        if until in kernels.by_root:
            break
        import_module(f"tensorferry_importers.tflite.quantized.kernels.{family}")
    return kernels.by_root.get(until, [])


def lowered(*operands: Any, **changes: Any) -> Any:
    """The current op's ordinary lowering on other operands, without its activation. It takes care of the options."""
    walk = translator()
    op = walk.current_op
    for rule in lowers.by_root.get(op.name, ()):
        if all(holds(op) for holds in rule.where):
            results = rule.function(*operands, **walk.attributes(op, rule) | changes)
            if results is not NotImplemented:
                return results
    raise walk.refusal(op)
