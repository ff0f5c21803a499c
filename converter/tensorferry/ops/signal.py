"""Discrete Fourier transforms along the last axis, on real and imaginary halves. None of them is scaled."""

from __future__ import annotations

import math

import numpy as np

from tensorferry.errors import Unsupported
from tensorferry.ir import Element, TensorType, Value
from tensorferry.ops.complex import Parts, times
from tensorferry.ops.definition import composite, const
from tensorferry.ops.linear import dense
from tensorferry.ops.products import transposed
from tensorferry.ops.shapes import full, merged, narrow, reshape

_LONGEST_DIRECT = 512  # a longer transform is split in two, since its matrix grows with the square of the length
_LONGEST_PRIME = 8192


def _rotations(rows: int, columns: int, length: int, inverse: bool, element: Element) -> Parts:
    """exp(-2 pi i * row * column / length), or its conjugate."""
    angles = np.arange(length) * ((2 if inverse else -2) * math.pi / length)
    turns = np.outer(np.arange(rows), np.arange(columns)) % length
    # Rounding makes the values at quarter turns exactly zero.
    return Parts(*(const(np.round(wave(angles), 15).astype(element.dtype)[turns]) for wave in (np.cos, np.sin)))


def _first_factor(length: int) -> int:
    """The first of the two lengths that a long transform is split into, or 1 if it is not split."""
    if length <= _LONGEST_DIRECT:
        return 1
    factor = next(each for each in range(math.isqrt(length), 0, -1) if length % each == 0)
    if factor == 1 and length > _LONGEST_PRIME:
        raise Unsupported(f"its length has the prime factor {length}, which is past the limit of {_LONGEST_PRIME}")
    return factor


def _weighted(x: Value, weights: Value) -> Value:
    rows = dense(merged(x, 0, x.rank - 1), weights)
    return reshape(rows, (*x.shape[:-1], weights.shape[0]))


@composite
def dft(real: Value, imag: Value, *, inverse: bool) -> list[Value]:
    """A matrix product, or for a long transform two of them with a rotation between (Cooley and Tukey)."""
    length = int(real.shape[-1])
    rows = _first_factor(length)
    if rows == 1:
        return list(times(Parts(real, imag), _rotations(length, length, length, inverse, real.element), _weighted))
    columns = length // rows
    halves = (transposed(reshape(half, (-1, rows, columns))) for half in (real, imag))
    turned = times(Parts(*dft(*halves, inverse=inverse)), _rotations(columns, rows, length, inverse, real.element))
    return [reshape(transposed(half), real.shape) for half in dft(*map(transposed, turned), inverse=inverse)]


@composite
def real_dft(x: Value) -> list[Value]:
    """The transform of real numbers, up to its middle. The rest would mirror that."""
    length = int(x.shape[-1])
    bins = length // 2 + 1
    if _first_factor(length) == 1:
        return [_weighted(x, wave) for wave in _rotations(bins, length, length, False, x.element)]
    return [narrow(half, x.rank - 1, 0, bins) for half in dft(x, full(x.shape, 0, like=x), inverse=False)]


def _spectrum_type(x: Value) -> list[TensorType]:
    return [x.type.with_shape((*x.shape[:-1], int(x.shape[-1]) // 2 + 1))] * 2


# These save making the matrices for a target that takes the transform whole.
dft.infer = lambda real, imag, *, inverse: [real.type] * 2
real_dft.infer = _spectrum_type
