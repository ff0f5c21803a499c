"""The shapes of a .tflite model's tensors, once its inputs have other sizes or fixed values."""

from __future__ import annotations

from tensorferry.ir import Array, Builder, Module, Op, Value
from tensorferry.ir.types import boolean, i32, i64
from tensorferry.lowering.state import Item
from tensorferry.lowering.walk import new_lowering
from tensorferry.rewrite.blockers import BLOCKED, find_blockers
from tensorferry.schemas.tflite import UPDATE_IN_PLACE
from tensorferry_exporters.tflite.table import constant

_MOST_FOLDED = 1 << 16  # entries of a constant that takes the place of an op


def follow_new_sizes(module: Module) -> None:
    """Lower a copy, and keep its shapes and the sizes that it has worked out. An op that no longer fits is an error."""
    copy = module.with_functions(module.functions.values())  # the walk changes no function, and its notes are dropped
    walk = new_lowering(copy, "simulated")
    walk.unrolls = False
    copy.functions = {"main": walk.function(module.main)}
    find_blockers(copy)
    for old, new in walk.values.items():
        if type(new) is Value and new.type.shape is not None and old.constant is None and not new.defined_by(BLOCKED):
            old.type = old.type.with_shape(new.shape)
    for op in module.main.body:
        for old in op.results if op.operands and op.kind not in UPDATE_IN_PLACE else ():
            if (array := _worked_out(old, walk.values.get(old))) is not None:
                with Builder(module.main.body, before=op, origin=op.origin):
                    old.replace_with(constant(array, old.element), _users_within(old))
    copy.main.body.clear()


def _worked_out(old: Value, new: Item) -> Array | None:
    """Floats are left to the runtime's own arithmetic."""
    if old.element not in (i32, i64, boolean) or old.type.quantization or type(new) is not Value:
        return None
    return new.constant if new.constant is not None and new.constant.size <= _MOST_FOLDED else None


def _users_within(value: Value) -> list[Op]:
    """An output stays the result of an op."""
    return [user for user in value.users if user.name != "func.return"]
