"""One function per TOSA op. Use them as `from tensorferry_exporters.tosa import builders as tosa`.

They meet the rules that hold for many ops: operands have equal ranks, and sizes and zero points are constant operands.
A type that an op lacks is widened. Ops that would change nothing are left out, and constants are shared.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np

from tensorferry.ir import Array, Element, Enum, IntArray, Integer, Real, Shape, Size, TensorType, Value, build
from tensorferry.ir.attributes import attribute_key, stored
from tensorferry.ir.builder import current
from tensorferry.ir.sizes import broadcast_shapes
from tensorferry.ir.types import bf16, boolean, f16, f32, i8, i16, i32, i48, tosa_shape
from tensorferry.ops.shapes import replaced
from tensorferry.schemas.tosa import MAX_TENSOR_LIST

Operand: TypeAlias = Value | float


def emit(kind: str, operands: Iterable[Value], element: Element, shape: Iterable[Size], **attrs: Any) -> Value:
    return build("tosa." + kind, operands, (TensorType(element, tuple(shape)),), attrs).results[0]


def _shared(key: tuple[Hashable, ...], kind: str, element: Element, make: Callable[[], Array]) -> Value:
    known = current().known
    value: Value | None = known.get(key)
    if value is None:
        array = make()
        value = known[key] = emit(kind, (), element, array.shape, values=array)
    return value


def mapped(array: Array, function: Callable[[Array], Array]) -> Array:
    """A function of each entry. A splat stays a splat."""
    return np.broadcast_to(function(stored(array)), array.shape)


def const(array: Array, element: Element) -> Value:
    """A constant that shares the array's memory where the types allow. Integers keep their low bits."""
    if array.dtype != (dtype := element.dtype):
        if array.dtype.kind in "iu" and array.itemsize == dtype.itemsize and element.is_integer:
            array = array.view(dtype)
        else:
            array = mapped(array, lambda entries: entries.astype(dtype))
    return _shared((element, attribute_key(array)), "const", element, lambda: array)


def full(number: float, element: Element, shape: Shape = (1,)) -> Value:
    key = element, repr(number), shape  # the text tells 0.0 from -0.0
    sizes = tuple(map(int, shape))
    return _shared(key, "const", element, lambda: np.broadcast_to(np.array(number).astype(element.dtype), sizes))


def shape(sizes: Iterable[Size]) -> Value:
    sizes = tuple(sizes)
    return _shared((tosa_shape, sizes), "const_shape", tosa_shape, lambda: np.array(sizes, np.int64))


def _aligned(operands: Sequence[Operand], element: Element) -> tuple[list[Value], Shape]:
    """The operands at one rank, with numbers as constants, and the shape that they broadcast to."""
    sizes: Shape = ()
    for operand in operands:
        if isinstance(operand, Value):
            sizes = broadcast_shapes(operand.shape, sizes)
    ones = (1,) * len(sizes)
    return [
        reshape(x, ones[x.rank :] + x.shape) if isinstance(x, Value) else full(x, element, ones) for x in operands
    ], sizes


def unary(kind: str, x: Value) -> Value:
    return emit(kind, (x,), x.element, x.shape)


def binary(kind: str, x: Value, y: Operand, **attrs: Any) -> Value:
    operands, sizes = _aligned((x, y), x.element)
    return emit(kind, operands, x.element, sizes, **attrs)


def compare(kind: str, x: Value, y: Operand) -> Value:
    operands, sizes = _aligned((x, y), x.element)
    return emit(kind, operands, boolean, sizes)


def mul(x: Value, y: Operand, shift: int = 0) -> Value:
    """The product of integers is an i32."""
    operands, sizes = _aligned((x, y), x.element)
    return emit("mul", (*operands, full(shift, i8)), x.element if x.element.is_float else i32, sizes)


def negate(x: Value) -> Value:
    zero_point = full(0, x.element)
    return emit("negate", (x, zero_point, zero_point), x.element, x.shape)


def select(condition: Value, then: Operand, otherwise: Value) -> Value:
    operands, sizes = _aligned((condition, then, otherwise), otherwise.element)
    return emit("select", operands, otherwise.element, sizes)


def clamp(x: Value, low: float, high: float, **attrs: Enum) -> Value:
    element = x.element
    with np.errstate(over="ignore"):
        ends = np.array((low, high), element.dtype).tolist()
    least, greatest = (Real(end, element) if element.is_float else Integer(end, element) for end in ends)
    return emit("clamp", (x,), element, x.shape, min_val=least, max_val=greatest, **attrs)


def cast(x: Value, to: Element) -> Value:
    """TOSA's own cast: an integer wraps, and a float is rounded to the nearest integer and saturated."""
    element = x.element
    if element is to:
        return x
    if x.constant is not None and not (element.is_float and to.is_integer):
        return const(x.constant, to)
    if element.is_float and to is boolean:
        return unary("logical_not", compare("equal", x, 0))
    if element is boolean and to.is_float:
        x = cast(x, i8)
    elif {element, to} == {f16, bf16}:
        x = cast(x, f32)
    return emit("cast", (x,), to, x.shape)


def rescale(
    x: Value,
    to: Element,
    multipliers: Sequence[int] = (1 << 30,),
    shifts: Sequence[int] = (30,),
    zero_points: tuple[int, int] = (0, 0),
    *,
    double_round: bool = False,
    unsigned: tuple[bool, bool] = (False, False),
) -> Value:
    """By default it only changes the width, with saturation. NPU compilers can fuse that, unlike a cast.

    With a 32-bit multiplier and a shift below 32, large inputs have no defined result. A 16-bit one has no such limit.
    """
    double_round, scale32 = double_round and max(shifts) > 31, x.element is not i48
    if x.element is i32 and 18 <= min(shifts) < 32 and not double_round and not any(m & 0xFFFF for m in multipliers):
        multipliers, shifts, scale32 = [m >> 16 for m in multipliers], [shift - 16 for shift in shifts], False
    operands = (
        x,
        const(np.array(multipliers), i32 if scale32 else i16),
        const(np.array(shifts), i8),
        full(zero_points[0], x.element),
        full(zero_points[1], to),
    )
    return emit(
        "rescale",
        operands,
        to,
        x.shape,
        scale32=scale32,
        rounding_mode=Enum("DOUBLE_ROUND" if double_round else "SINGLE_ROUND", "tosa.rounding_mode"),
        per_channel=len(multipliers) > 1,
        input_unsigned=unsigned[0],
        output_unsigned=unsigned[1],
    )


def reduce(kind: str, x: Value, axes: Iterable[int]) -> Value:
    """The axes stay, with size 1."""
    for axis in axes:
        if x.shape[axis] != 1:
            x = emit(kind, (x,), x.element, replaced(x.shape, axis, 1), axis=Integer(axis, i32))
    return x


def ignoring_nan(x: Value) -> dict[str, Enum]:
    """The attribute with which an op that compares entries passes over NaN."""
    return {"nan_mode": Enum("IGNORE", "tosa.nan_mode")} if x.element.is_float else {}


def argmax(x: Value, axis: int) -> Value:
    return emit("argmax", (x,), i32, replaced(x.shape, axis), axis=Integer(axis, i32), **ignoring_nan(x))


def reshape(x: Value, sizes: Iterable[Any]) -> Value:
    sizes = tuple(sizes)
    if x.type.shape == sizes:
        return x
    if x.constant is not None:
        return const(x.constant.reshape(sizes), x.element)
    if earlier := x.defined_by("tosa.reshape"):
        return reshape(earlier.operands[0], sizes)
    known = current().known
    if (x, sizes) not in known:
        known[x, sizes] = emit("reshape", (x, shape(sizes)), x.element, sizes)
    reshaped: Value = known[x, sizes]
    return reshaped


def transpose(x: Value, order: Sequence[int]) -> Value:
    if x.constant is not None:
        return const(x.constant.transpose(order), x.element)
    sizes, moved = [x.shape[axis] for axis in order], [axis for axis in order if x.shape[axis] != 1]
    if moved == sorted(moved):
        return reshape(x, sizes)
    return emit("transpose", (x,), x.element, sizes, perms=IntArray(order, i32))


def reverse(x: Value, axis: int) -> Value:
    return x if x.shape[axis] == 1 else emit("reverse", (x,), x.element, x.shape, axis=Integer(axis, i32))


def slice_(x: Value, starts: Sequence[int], sizes: Sequence[Size]) -> Value:
    return x if tuple(sizes) == x.shape else emit("slice", (x, shape(starts), shape(sizes)), x.element, sizes)


def pad(x: Value, pads: Sequence[Sequence[int]], fill: float = 0) -> Value:
    sizes = tuple(size + sum(ends) for size, ends in zip(x.shape, pads, strict=True))
    if sizes == x.shape:
        return x
    return emit("pad", (x, shape(end for ends in pads for end in ends), full(fill, x.element)), x.element, sizes)


def tile(x: Value, multiples: Sequence[int]) -> Value:
    if math.prod(multiples) == 1:
        return x
    return emit("tile", (x, shape(multiples)), x.element, (size * count for size, count in zip(x.shape, multiples)))


def broadcast(x: Value, sizes: Sequence[int]) -> Value:
    x = reshape(x, (1,) * (len(sizes) - x.rank) + x.shape)
    if x.constant is not None and stored(x.constant).size == 1:
        return const(np.broadcast_to(x.constant, sizes), x.element)
    return tile(x, [new // old for new, old in zip(sizes, x.static_shape)])


def concat(parts: Sequence[Value], axis: int) -> Value:
    first = parts[0]
    if len(parts) == 1:
        return first
    if first.element is i16:
        return rescale(concat([rescale(part, i32) for part in parts], axis), i16)
    if len(parts) > MAX_TENSOR_LIST:
        starts = range(0, len(parts), MAX_TENSOR_LIST)
        return concat([concat(parts[start : start + MAX_TENSOR_LIST], axis) for start in starts], axis)
    sizes = replaced(first.shape, axis, sum(int(part.shape[axis]) for part in parts))
    return emit("concat", parts, first.element, sizes, axis=Integer(axis, i32))


def gather(values: Value, indices: Value) -> Value:
    """From [batch, rows, channels], by [batch, picks]."""
    if values.element is boolean:
        return cast(gather(cast(values, i8), indices), boolean)
    return emit("gather", (values, indices), values.element, (*indices.shape, values.shape[2]))


def scatter(values: Value, indices: Value, updates: Value) -> Value:
    """The opposite of `gather`. No index may repeat."""
    if values.element is boolean:
        return cast(scatter(cast(values, i8), indices, cast(updates, i8)), boolean)
    return emit("scatter", (values, indices, updates), values.element, values.shape)
