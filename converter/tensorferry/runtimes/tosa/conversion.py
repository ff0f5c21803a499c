"""Ops that change the element type: cast, rescale and table."""

from __future__ import annotations

from typing import Any

import numpy as np

from tensorferry.ir import Array, TensorType
from tensorferry.runtimes.tosa.table import fitted, kernel, require, unsigned

_CACHED_ENTRIES = 1 << 15  # so many 64-bit products stay in the processor's cache between the steps of a rescale


@kernel
def cast(x: Array, *, out: TensorType) -> Any:
    if x.dtype.kind != "f" or not out.element.is_integer:
        return x
    require(~np.isnan(x), "a cast of NaN to an integer is unpredictable")
    return np.rint(x, dtype=np.float64).clip(*out.element.bounds)


@kernel
def table(x: Array, entries: Array) -> Any:
    size = 256 if x.itemsize == 1 else 513
    require(entries.shape == (size,), f"its table must have {size} entries")
    if x.itemsize == 1:
        return np.roll(entries, 128).take(unsigned(x))
    wide, index = entries.astype(np.int32), (x >> 7) + 256
    return (wide[index] << 7) + fitted(np.diff(wide)[index], 16) * (x & 127)


def _offset(operand: Array, is_unsigned: bool) -> int:
    value = int((unsigned(operand) if is_unsigned else operand).item())
    allowed = operand.itemsize == 1 or value == 0 or (is_unsigned and value == 32768)
    require(allowed, f"a type of {8 * operand.itemsize} bits cannot have the zero point {value}")
    return value


@kernel
def rescale(
    x: Array,
    multiplier: Array,
    shift: Array,
    input_zp: Array,
    output_zp: Array,
    *,
    scale32: bool,
    rounding_mode: str,
    per_channel: bool,
    input_unsigned: bool,
    output_unsigned: bool,
    out: TensorType,
) -> Array:
    bits, twice = out.element.bits, rounding_mode == "DOUBLE_ROUND"
    channels = x.shape[-1] if per_channel else 1
    require(multiplier.shape == shift.shape == (channels,), f"it needs {channels} multipliers and shifts")
    require(multiplier.itemsize == (4 if scale32 else 2), "the type of its multiplier does not fit scale32")
    require(not (scale32 and x.itemsize == 8), "48-bit values cannot have a 32-bit multiplier")
    require(scale32 or not twice, "rounding twice needs a 32-bit multiplier")
    require(not (input_unsigned and output_unsigned), "its input and its output cannot both be unsigned")
    require(not (input_unsigned or output_unsigned) or max(8 * x.itemsize, bits) <= 16, "unsigned types end at 16 bits")
    require(multiplier >= 0, "a negative multiplier is unpredictable")
    require((shift >= 2) & (shift <= 62), "a shift outside 2 to 62 is unpredictable")

    rows = (unsigned(x) if input_unsigned else x).reshape(-1, channels)
    if x.itemsize < 4:
        rows = np.subtract(rows, _offset(input_zp, input_unsigned), dtype=np.int32)
    else:
        _offset(input_zp, input_unsigned)
    places = shift.astype(np.int64)
    half = 1 << (places - 1)
    if scale32 and places.min() < 32:
        require((rows >= -half) & (rows < half), "a value is too large for its shift, which is unpredictable")
    offset = _offset(output_zp, output_unsigned)
    low, high = (0, (1 << bits) - 1) if output_unsigned else (-(1 << (bits - 1)), (1 << (bits - 1)) - 1)

    # Rounding twice moves the product 2**30 away from zero: add that always, and take 2**31 off where the sign is set.
    nudged = twice & (places > 31)
    count = min(len(rows), max(_CACHED_ENTRIES // channels, 1))
    constants = multiplier.astype(np.int64), half + nudged * (1 << 30), nudged * np.int32(-(1 << 31)), places
    tiled = [np.tile(constant, count) if per_channel else constant for constant in constants]
    flat, result = rows.reshape(-1), np.empty(rows.size, out.element.dtype)
    for start in range(0, rows.size, count * channels):
        part = flat[start : start + count * channels]
        factor, rounding, sign, amount = (constant[: len(part)] for constant in tiled)
        scaled = part * factor
        scaled += rounding
        if twice:
            scaled += part & sign
        scaled >>= amount
        narrow = (scaled if scale32 else fitted(scaled)).astype(np.int32)
        result[start : start + len(part)] = narrow.clip(np.int32(low - offset), np.int32(high - offset)) + offset
    return result.reshape(x.shape)
