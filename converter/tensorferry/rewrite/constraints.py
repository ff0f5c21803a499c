"""Conditions for the `where` of a `Match`, a `Capture` or a rule. Given an op, one on values tests its result."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, TypeAlias

from tensorferry.ir import Element, Op, Symbol, Value, splat_value
from tensorferry.ir.types import f32, i8, i32

Subject: TypeAlias = Value | Op
Constraint: TypeAlias = Callable[[Subject], bool]


def _value(subject: Subject) -> Value:
    return subject if isinstance(subject, Value) else subject.results[0]


def is_constant(subject: Subject) -> bool:
    """It is a constant, in any dialect."""
    return _value(subject).constant is not None


def is_dense_constant(subject: Subject) -> bool:
    """It is a constant of numbers or bools, not of strings or handles."""
    return is_constant(subject) and _value(subject).element.bits > 0


def is_float_constant(subject: Subject) -> bool:
    """It is a constant of a float type."""
    return is_constant(subject) and _value(subject).element.is_float


def has_one_use(subject: Subject) -> bool:
    """One operand of one op reads it. For an op: and nothing else reads its results or waits for it."""
    if isinstance(subject, Value):
        return subject.use_count == 1
    return sum(result.use_count for result in subject.results) == 1 and not subject.awaited_by


def element_in(*elements: Element) -> Constraint:
    """Its element type is one of these."""
    return lambda subject: _value(subject).element in elements


def is_int8(subject: Subject) -> bool:
    """Its element type is int8."""
    return _value(subject).element is i8


def is_int32(subject: Subject) -> bool:
    """Its element type is int32."""
    return _value(subject).element is i32


def is_float32(subject: Subject) -> bool:
    """Its element type is float32."""
    return _value(subject).element is f32


def has_static_shape(subject: Subject) -> bool:
    """Its rank and all its sizes are known."""
    return _value(subject).type.is_static


def static_at(*axes: int) -> Constraint:
    """It has these axes, and their sizes are known. A negative one counts from the end."""

    def holds(subject: Subject) -> bool:
        shape = _value(subject).type.shape or ()
        return all(-len(shape) <= axis < len(shape) and not isinstance(shape[axis], Symbol) for axis in axes)

    return holds


def splat_of(subject: Subject) -> Any:
    """The number that fills a constant, or None."""
    array = _value(subject).constant
    entry = splat_value(array) if array is not None and is_dense_constant(subject) else None
    return None if entry is None else entry.item()


def splat_equal(number: float, *, rtol: float = 0) -> Constraint:
    """It is a float or integer constant filled with this number. `rtol` admits one that was written to few digits."""

    def holds(subject: Subject) -> bool:
        entry = splat_of(subject)
        return isinstance(entry, int | float) and (entry == number or math.isclose(entry, number, rel_tol=rtol))

    return holds


def equal_splats(first: Subject, second: Subject) -> bool:
    """Both are constants filled with the same float or integer. It is for the `provided` of a pattern."""
    return splat_of(first) is not None and splat_of(first) == splat_of(second)


def _attribute(op: Op, name: str) -> Any:
    if name in op.attrs or op.dialect != "tf":
        return op.attrs.get(name)
    from tensorferry.schemas.tf_ops import attribute_defaults

    return attribute_defaults(op.kind).get(name)


def is_nhwc(op: Op) -> bool:
    """Its data format is channels-last, as it is for an op that has none."""
    return _attribute(op, "data_format") in ("NHWC", "NDHWC", None)


def attribute_false(name: str) -> Callable[[Op], bool]:
    """This bool attribute is false, or is left out and false by default."""
    return lambda op: _attribute(op, name) is False


def on_cpu(op: Op) -> bool:
    """Its device is a CPU, such as /job:worker/device:CPU:0. An op without a device is not on one."""
    parts = op.attrs.get("device", "").upper().split("/")
    return any(part.removeprefix("DEVICE:").partition(":")[0] == "CPU" for part in parts)


def no_control_inputs(op: Op) -> bool:
    """It waits for no other op."""
    return not op.awaits


def no_control_edges(op: Op) -> bool:
    """It waits for no other op, and none waits for it."""
    return not op.awaits and not op.awaited_by
