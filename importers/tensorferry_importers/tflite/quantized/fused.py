"""Arithmetic on 8- and 16-bit tensors, in the shape that an NPU's compiler makes one op of.

That shape is one rescale to int32 on each operand, the op, and one rescale of its result. A constant operand has to
stay as narrow as the other one, so its rescale is not folded.
"""

from __future__ import annotations

from tensorferry import ops as core
from tensorferry.ir import Element, Value, build
from tensorferry.ir.types import i8, i16, i32
from tensorferry.ops.fixed_point import rescale


def stretched(x: Value, digits: int, shift: int, zero_point: int = 0, *, beside: Value | None = None) -> Value:
    """(x - zero_point) * digits / 2**shift, as int32. It is an operand of the same op as `beside`."""
    if x.constant is None or beside is None or beside.constant is not None:
        return rescale(x, multipliers=(digits,), shifts=(shift,), zero_points=(zero_point, 0), to=i32)
    x = core.reshape(x, (1,) * (beside.rank - x.rank) + x.shape)
    attrs = {"multipliers": (digits,), "shifts": (shift,), "zero_points": (zero_point, 0), "double_round": False}
    return build(rescale.name, [x], [x.type.with_element(i32)], attrs | {"to": i32}).result


def widened(x: Value | int, factor: int = 1, *, beside: Value | None = None) -> Value:
    """An int8 or an int16 times a factor below 2**15, as int32. A number has the type of `beside`."""
    if isinstance(x, int):
        assert beside is not None
        x = core.scalar(x, like=beside)
    return stretched(x, factor << 16, 16, beside=beside)


def narrowed(x: Value, to: Element = i16, shift: int = 0, *, ties_away: bool = False, zero_point: int = 0) -> Value:
    """An int32 over 2**shift, rounded and saturated. Ties go up, or, for an `x` within 2**30, away from zero."""
    assert to is i8 or not zero_point
    return rescale(x, multipliers=((1 << 30) + ties_away,), shifts=(30 + shift,), zero_points=(0, zero_point), to=to)


def product(x: Value, y: Value | int) -> Value:
    """As int32."""
    return core.mul(widened(x), widened(y, beside=x))


def weighed(x: Value, x_factor: int, y: Value | int, y_factor: int) -> Value:
    """x * x_factor + y * y_factor, as int32. One of the factors may be negative."""
    a, b = widened(x, abs(x_factor)), widened(y, abs(y_factor), beside=x)
    return core.sub(b, a) if x_factor < 0 else core.sub(a, b) if y_factor < 0 else core.add(a, b)
