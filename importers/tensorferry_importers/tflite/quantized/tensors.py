"""Quantized tensors as the kernels see them.

Between ops, uint8 is held as int8 that is less by 128, and so is its zero point. Each kernel is then written once, and
TOSA, which has no unsigned types, needs a conversion only at the model's edge.
"""

from __future__ import annotations

import math

import numpy as np

from tensorferry import ops as core
from tensorferry.errors import Invalid, Unsupported
from tensorferry.ir import Array, Element, TensorType, Value
from tensorferry.ir.types import i8, i16, i32, u8
from tensorferry.ops.fixed_point import rescale
from tensorferry.rewrite.translator import result_type
from tensorferry_importers.tflite.quantized.fused import stretched

UNSIGNED_SHIFT = -128


def is_quantized(type: TensorType) -> bool:
    """LiteRT's kernels take no notice of a scale on a float tensor."""
    return type.quantization is not None and type.element.is_integer


def moved(x: Value, old_zero_point: int, new_zero_point: int, to: Element) -> Value:
    return rescale(x, multipliers=(1 << 30,), shifts=(30,), zero_points=(old_zero_point, new_zero_point), to=to)


def signed(x: Value) -> Value:
    """uint8 as it is held between ops. Anything else stays as it is."""
    if x.element is not u8:
        return x
    if (array := x.constant) is not None:
        return core.const(np.asarray(array ^ np.uint8(128)).view(np.int8))
    return moved(x, 0, UNSIGNED_SHIFT, i8)


def unsigned(x: Value) -> Value:
    """The uint8 that an int8 holds."""
    return moved(x, UNSIGNED_SHIFT, 0, u8)


def whole_bytes(x: Value) -> Value:
    """Weights of 2 or 4 bits as int8. IREE cannot compile a convolution with narrower ones."""
    return core.cast(x, to=i8) if x.element.is_integer and x.element.bits < 8 else x


class Encoding:
    """How the integers of one source tensor are held, and what they stand for."""

    __slots__ = ("type", "element", "shift")

    def __init__(self, type: TensorType, shifts_unsigned: bool = True) -> None:
        self.type = type
        self.shift = UNSIGNED_SHIFT if type.element is u8 and shifts_unsigned else 0
        self.element = i8 if self.shift or (type.element.is_integer and type.element.bits < 8) else type.element

    @property
    def axis(self) -> int | None:
        quantization = self.type.quantization
        return quantization.axis if quantization and len(quantization.scales) > 1 else None

    @property
    def scales(self) -> Array:
        """As float64, in which LiteRT derives most multipliers."""
        if self.type.quantization is None:
            raise Unsupported(f"it mixes quantized tensors with a plain {self.type!r}")
        scales = np.array(self.type.quantization.scales, np.float32)
        if not (scales.min() >= 0 and 0 < scales.max() < np.inf):
            raise Invalid(f"a scale of its {self.type!r} is not a positive number")
        return scales.astype(np.float64)

    @property
    def zero_points(self) -> Array:
        points = self.type.quantization.zero_points if self.type.quantization else (0,)
        low, high = self.type.element.bounds
        if not low <= min(points) <= max(points) <= high:
            raise Invalid(f"a zero point of its {self.type!r} is out of that type's range")
        return np.array(points, np.int64) + self.shift

    @property
    def scale(self) -> float:
        return float(self._only(self.scales))

    @property
    def zero_point(self) -> int:
        return int(self._only(self.zero_points))

    @property
    def binary_exponent(self) -> int | None:
        """The logarithm of the scale, if LiteRT takes that for a power of two."""
        exponent = math.log2(self.scale)
        return round(exponent) if abs(exponent - round(exponent)) < 1e-3 else None

    def _only(self, numbers: Array) -> Array:
        if len(numbers) > 1:
            raise Unsupported(f"its {self.type!r} is quantized per channel, which LiteRT's kernel does not take")
        return numbers.reshape(())

    def same_steps(self, other: Encoding) -> bool:
        """Whether an integer means the same in both."""
        return (self.element, self.scale, self.zero_point) == (other.element, other.scale, other.zero_point)

    def expect(self, *elements: Element) -> None:
        if self.type.element not in elements:
            raise Unsupported(f"LiteRT has no kernel for it on quantized {self.type.element!r}")

    def limited(self, x: Value, low: float, high: float) -> Value:
        """Clamp the integers to the steps that are nearest to two real bounds. Saturation often does that already."""
        with np.errstate(over="ignore"):
            steps = nearest(np.array([low, high], np.float32) / np.float32(self.scale)) + self.zero_point
        least, greatest = np.clip(steps, *self.element.bounds).tolist()
        return core.clamp(x, low=int(least), high=int(greatest))


class Encoded(Encoding):
    """An operand of a kernel."""

    __slots__ = ("value",)

    def __init__(self, value: Value, type: TensorType, shifts_unsigned: bool = True) -> None:
        super().__init__(type, shifts_unsigned)
        self.value = whole_bytes(signed(value) if shifts_unsigned else value)

    def centred(self, left_shift: int = 0, *, beside: Encoded | None = None) -> Value:
        """(x - zero point) << left_shift, as int32. `beside` is the other operand of the op that reads it."""
        x, zero_point = self.value, self.zero_point
        if x.element is i8 or (x.element is i16 and not zero_point and left_shift < 15):
            return stretched(x, 1 << 30, 30 - left_shift, zero_point, beside=beside.value if beside else None)
        x = core.cast(x, to=i32)
        x = core.sub(x, zero_point) if zero_point else x
        return core.mul(x, 1 << left_shift) if left_shift else x

    def halves(self) -> tuple[Encoded, Encoded]:
        """min(x, 0) and max(x, 0), in real terms."""
        below, above = core.clamp(self.value, high=self.zero_point), core.clamp(self.value, low=self.zero_point)
        return Encoded(below, self.type), Encoded(above, self.type)


def output() -> Encoding:
    """The first result of the current op."""
    return Encoding(result_type())


def values(operands: tuple[Encoded | None, ...]) -> list[Value | None]:
    return [operand.value if operand else None for operand in operands]


def nearest(x: Array) -> Array:
    """C's `round`, as float64. That holds the sum with a half exactly if `x` is float32."""
    wide = x.astype(np.float64)
    rounded: Array = np.trunc(wide + np.copysign(0.5, wide))
    return rounded
