"""The range that an integer value is known to stay in, from the few nodes before it."""

from __future__ import annotations

from tensorferry.ir import Element, Value
from tensorferry.ir.attributes import stored

_MOST_STEPS = 4


def fits(x: Value, element: Element) -> bool:
    """Whether both are integers, and a cast to `element` leaves every entry of `x` as it is."""
    return x.element.is_integer and element.is_integer and _within(_bounds(x, _MOST_STEPS), element)


def _within(bounds: tuple[int, int], element: Element) -> bool:
    return element.bounds[0] <= bounds[0] and bounds[1] <= element.bounds[1]


def _bounds(x: Value, steps: int) -> tuple[int, int]:
    if x.constant is not None and x.constant.size:
        return int(stored(x.constant).min()), int(stored(x.constant).max())
    if x.op is None or not steps or any(each.element.is_float for each in x.op.operands):
        return x.element.bounds
    operands = x.op.operands
    if x.op.kind == "Cast" and operands[0].element.bits:
        found = _bounds(operands[0], steps - 1)
    elif x.op.kind in ("Add", "Sub", "Max", "Min", "Clip", "Where"):
        (low, high), (other_low, other_high) = (_bounds(each, steps - 1) for each in operands[-2:])
        found = {
            "Add": (low + other_low, high + other_high),
            "Sub": (low - other_high, high - other_low),
            "Max": (max(low, other_low), max(high, other_high)),
            "Min": (min(low, other_low), min(high, other_high)),
        }.get(x.op.kind, (min(low, other_low), max(high, other_high)))
    else:
        return x.element.bounds
    return found if _within(found, x.element) else x.element.bounds
