"""Telling that a model is left in training mode, and which --fix ends that.

A flag is found by trying it: the model is lowered again with the flag at another value, to see whether that leaves
fewer random draws and batch statistics. Only a model that has both a flag and one of those pays for it.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from itertools import islice
from typing import TypeAlias

from tensorferry.errors import Unsupported
from tensorferry.ir import Builder, Module, Op, Value
from tensorferry.ir.graph import DRAWING_OPS
from tensorferry.ir.types import boolean
from tensorferry.passes.dead_code import dead_code
from tensorferry.rewrite.blockers import BLOCKED, mark_blocked
from tensorferry.rewrite.constraints import splat_of

DRAWS = "draws"  # on the marker of an op whose random numbers are refused
Flags: TypeAlias = Mapping[Op | Value, float]  # a PlaceholderWithDefault or an input, and its value
_TRAINING = "training"  # on a marker whose hint has the flags that end training mode
_MOST_FLAGS = 12
_MOST_STEPS_TO_MASK = 32
_SCALING = ("add", "sub", "mul", "div", "cast", "broadcast_to", "reshape")


def is_uniform_draw(x: Value) -> bool:
    """Whether `x` is the float result of a RandomUniform op, including one that was refused."""
    op = x.op
    if op is None or op.origin is None or not x.element.is_float:
        return False
    return "RandomUniform" in op.origin.op and (op.kind in ("random_uniform", "cast") or DRAWS in op.attrs)


def _masks_entries(drawn: Value) -> bool:
    """Whether random numbers are compared with a scalar rate to zero some entries of a tensor, as dropout does."""
    reached = [(drawn, False)]
    for value, is_mask in islice(reached, _MOST_STEPS_TO_MASK):
        for op in value.users:
            others = [operand for operand in op.operands if operand is not value]
            with_scalars = all(not operand.type.shape for operand in others)
            if is_mask and op.name == "core.select" and op.operands[0] is value and splat_of(op.operands[2]) == 0:
                return True
            if is_mask and op.name == "core.mul" and any(operand.type.shape != () for operand in others):
                return True
            if op.kind in _SCALING and with_scalars:
                reached.append((op.result, is_mask))
            elif op.kind in ("floor", "greater", "greater_equal") and with_scalars:
                reached.append((op.result, op.kind != "floor" or value.defined_by("core.add") is not None))
    return False


def block_dropout(lowered: Module) -> None:
    """Dropout that still drops means that the model was exported for training, so its draws are refused."""
    for op in lowered.walk("core.random_uniform"):
        if op.block is not None and _masks_entries(op.result):
            error = Unsupported(
                "it draws random numbers for dropout, since the model is in training mode",
                "export the model with training=False",
            )
            with Builder(op.block, op, op.origin):
                marker = mark_blocked(error, (), [op.result.type])
            marker.attrs[DRAWS] = True
            op.result.replace_with(marker.result)


def refuse_training_mode(source: Module, lowered: Module, lower_with: Callable[[Flags], Module]) -> None:
    """Find the --fix flags that end training mode, and put them in the hint of each refused random op.

    Also refuse a model that uses batch statistics or noise only because of an input's default value.
    """
    flags = _flags(source)
    if not flags:
        return
    has_defaults = any(isinstance(flag, Op) for flag in flags)
    statistics = {id(op.origin) for op in source.walk() if _is_batch_statistic(op)} if has_defaults else None
    fixed: dict[Op | Value, float] = {}
    left = len(_signs(lowered, statistics))
    for flag in list(flags)[:_MOST_FLAGS]:
        is_bool = _value_of(flag).element is boolean
        for value in ((False, True) if is_bool else (1.0, 0.0)) if left else ():
            if (count := len(_signs(lower_with(fixed | {flag: value}), statistics))) < left:
                fixed[flag], left = value, count
                break
    if not fixed:
        return
    hint = "add " + " ".join(f"--fix {flags[flag]}={str(value).lower()}" for flag, value in fixed.items())
    draws = [op for op in lowered.walk(BLOCKED) if DRAWS in op.attrs]
    for op in draws:
        op.attrs |= {
            "reason": "it draws random numbers, since the model is in training mode",
            "hint": hint,
            _TRAINING: True,
        }
    if not draws and (default := next((flag for flag in fixed if isinstance(flag, Op)), None)):
        end = lowered.main.body.terminator
        error = Unsupported("its default leaves the model in training mode, with batch statistics or noise", hint)
        with Builder(lowered.main.body, end, default.origin):
            marker = mark_blocked(error, end.operands[:1], [end.operands[0].type])
        marker.attrs[_TRAINING] = True
        end.set_operand(0, marker.result)


def training_hints(lowered: Module) -> set[str]:
    """How to end the training mode that blocks this module, if it does."""
    return {op.attrs["hint"] for op in lowered.walk(BLOCKED) if _TRAINING in op.attrs}


def _value_of(flag: Op | Value) -> Value:
    return flag.result if isinstance(flag, Op) else flag


def _flags(module: Module) -> dict[Op | Value, str]:
    """The scalars that may be flags, with their names. Bools come first: they may decide whether a rate matters."""
    named: list[tuple[Op | Value, str]] = [(value, name) for name, value in module.main.inputs]
    named += [(op, op.origin.name) for op in module.main.body.walk("tf.PlaceholderWithDefault") if op.origin]
    return {
        flag: name
        for kind in ("bool", "float")
        for flag, name in named
        if _value_of(flag).element.kind == kind and not _value_of(flag).type.shape
    }


def _is_batch_statistic(op: Op) -> bool:
    if op.name.startswith("tf.FusedBatchNorm"):
        return bool(op.attrs.get("is_training", True))
    if op.name not in ("tf.Mean", "tf.Sum") or len(op.operands) != 2:
        return False
    squares, axes = op.operands
    return (
        bool(squares.defined_by("tf.SquaredDifference", "tf.Square"))
        and axes.constant is not None
        and 0 in axes.constant
    )


def _signs(module: Module, statistics: set[int] | None) -> set[int]:
    """The source nodes that draw or take statistics, and that an output depends on.

    A node is recognised by the identity of its origin, since the two branches of a condition may use the same names.
    With no `statistics`, only draws that are refused count: a model may draw on purpose where an input says so.
    """
    dead_code(module)
    signs = [op for op in module.walk() if DRAWS in op.attrs]
    if statistics is not None:
        signs += [op for op in module.walk() if op.name.startswith(DRAWING_OPS) or id(op.origin) in statistics]
    return {id(op.origin) for op in signs}
