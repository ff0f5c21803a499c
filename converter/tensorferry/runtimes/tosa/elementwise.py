"""Elementwise ops, activations and reductions."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from tensorferry.ir import Array, TensorType
from tensorferry.runtimes.tosa.table import KERNELS, checked_axis, fitted, kernel, require, unsigned, zero_point


def _same_rank(first: Array, *others: Array) -> None:
    require(all(other.ndim == first.ndim for other in others), "its operands must have the same rank")


def _plain(function: Callable[..., Any]) -> Callable[..., Any]:
    def run(*operands: Array) -> Any:
        _same_rank(*operands)
        return function(*operands)

    return run


def _without_overflow(function: np.ufunc) -> Callable[..., Any]:
    def run(first: Array, *others: Array, out: TensorType) -> Any:
        _same_rank(first, *others)
        if first.dtype.kind == "f":
            return function(first, *others)
        return fitted(function(first, *others, dtype=np.int64), out.element.bits)

    return run


_AS_IN_NUMPY = """bitwise_and bitwise_not bitwise_or bitwise_xor ceil cos equal exp floor greater greater_equal log
logical_and logical_not logical_or logical_xor reciprocal sin tanh"""
KERNELS.update({f"tosa.{name}": _plain(getattr(np, name)) for name in _AS_IN_NUMPY.split()})
KERNELS["tosa.select"] = _plain(np.where)
KERNELS["tosa.add"] = _without_overflow(np.add)
KERNELS["tosa.sub"] = _without_overflow(np.subtract)
KERNELS["tosa.abs"] = _without_overflow(np.absolute)


def greatest(nan_mode: str) -> np.ufunc:
    return np.fmax if nan_mode == "IGNORE" else np.maximum


def least(nan_mode: str) -> np.ufunc:
    return np.fmin if nan_mode == "IGNORE" else np.minimum


@kernel
def maximum(x: Array, y: Array, *, nan_mode: str = "PROPAGATE") -> Any:
    _same_rank(x, y)
    return greatest(nan_mode)(x, y)


@kernel
def minimum(x: Array, y: Array, *, nan_mode: str = "PROPAGATE") -> Any:
    _same_rank(x, y)
    return least(nan_mode)(x, y)


@kernel
def clamp(x: Array, *, min_val: float, max_val: float, nan_mode: str = "PROPAGATE") -> Any:
    require(min_val <= max_val, "its bounds must be numbers in ascending order")
    low, high = np.array([min_val, max_val]).astype(x.dtype)
    return np.fmin(np.fmax(x, low), high) if nan_mode == "IGNORE" else x.clip(low, high)


@kernel
def mul(x: Array, y: Array, shift: Array) -> Any:
    _same_rank(x, y)
    places = int(shift.item())
    require(0 <= places <= (63 if x.dtype == np.int32 else 0), f"it cannot shift this product by {places}")
    if x.dtype.kind == "f":
        return x * y
    product = np.multiply(x, y, dtype=np.int64)
    return fitted(((product >> (places - 1)) + 1) >> 1) if places else product


@kernel
def intdiv(x: Array, y: Array) -> Array:
    _same_rank(x, y)
    require(y != 0, "it divides by zero, which is unpredictable")
    wide = x.astype(np.int64)
    return fitted((wide - np.fmod(wide, y)) // y)


@kernel
def pow_(x: Array, y: Array) -> Any:
    _same_rank(x, y)
    require(~(x < 0), "a power of a negative number is unpredictable")
    require(~((x == 0) & (y <= 0)), "a power of zero is unpredictable unless the exponent is positive")
    return np.power(x, y)


@kernel
def negate(x: Array, input_zp: Array, output_zp: Array, *, out: TensorType) -> Any:
    offset = zero_point(input_zp) + zero_point(output_zp)
    return -x if x.dtype.kind == "f" else fitted(offset - x.astype(np.int64)).clip(*out.element.bounds)


def _check_shift(x: Array, places: Array) -> None:
    _same_rank(x, places)
    bits = 8 * x.itemsize
    require((places >= 0) & (places < bits), f"a shift outside 0 to {bits - 1} is unpredictable")


@kernel
def arithmetic_right_shift(x: Array, places: Array, *, round: bool) -> Any:
    _check_shift(x, places)
    if not round:
        return x >> places
    return (x >> places) + np.where(places > 0, (x >> np.maximum(places - 1, 0)) & 1, 0)


@kernel
def logical_left_shift(x: Array, places: Array) -> Any:
    _check_shift(x, places)
    return unsigned(x) << unsigned(places)


@kernel
def logical_right_shift(x: Array, places: Array) -> Any:
    _check_shift(x, places)
    return unsigned(x) >> unsigned(places)


@kernel
def clz(x: Array) -> Any:
    return 32 - np.frexp(unsigned(x).astype(np.float64))[1]


@kernel
def rsqrt(x: Array) -> Any:
    return 1 / np.sqrt(x.astype(np.float64))


@kernel
def sigmoid(x: Array) -> Any:
    return 1 / (1 + np.exp(-x))


_ERF_STEPS = 256  # in one unit
_ERF_END = 5  # past it, float32 cannot tell erf from 1


@cache
def _erf_grid() -> Array:
    return np.array([math.erf(step / _ERF_STEPS) for step in range(_ERF_END * _ERF_STEPS + 1)])


@kernel
def erf(x: Array) -> Any:
    """NumPy has no erf, so this is Taylor's series around the nearest point of a grid."""
    size = np.minimum(np.abs(x, dtype=np.float64), _ERF_END)
    step = np.rint(np.nan_to_num(size) * _ERF_STEPS)
    point = step / _ERF_STEPS
    gap, slope = size - point, 2 / math.sqrt(math.pi) * np.exp(-point * point)
    rise = slope * gap * (1 - gap * (point - gap * (2 * point * point - 1) / 3))
    return np.copysign(_erf_grid()[step.astype(np.intp)] + rise, x)


@kernel
def argmax(x: Array, *, axis: int, nan_mode: str = "PROPAGATE") -> Any:
    if nan_mode == "IGNORE":
        x = x == reduce_max(x, axis=axis, nan_mode=nan_mode)
    return x.argmax(checked_axis(x, axis))


@kernel
def reduce_all(x: Array, *, axis: int) -> Any:
    return x.all(checked_axis(x, axis), keepdims=True)


@kernel
def reduce_any(x: Array, *, axis: int) -> Any:
    return x.any(checked_axis(x, axis), keepdims=True)


@kernel
def reduce_max(x: Array, *, axis: int, nan_mode: str = "PROPAGATE") -> Any:
    return greatest(nan_mode).reduce(x, checked_axis(x, axis), keepdims=True)


@kernel
def reduce_min(x: Array, *, axis: int, nan_mode: str = "PROPAGATE") -> Any:
    return least(nan_mode).reduce(x, checked_axis(x, axis), keepdims=True)


@kernel
def reduce_product(x: Array, *, axis: int) -> Any:
    return x.prod(checked_axis(x, axis), keepdims=True)


@kernel
def reduce_sum(x: Array, *, axis: int) -> Any:
    if x.dtype.kind == "f":
        return x.sum(checked_axis(x, axis), np.float64, keepdims=True)
    return fitted(x.sum(checked_axis(x, axis), np.int64, keepdims=True))
