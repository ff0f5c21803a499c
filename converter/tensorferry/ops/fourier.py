"""Fourier transforms of complex tensors over their last axes, with TensorFlow's lengths and scaling."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

import numpy as np

from tensorferry.errors import Invalid
from tensorferry.ir import Value
from tensorferry.ir.sizes import smaller
from tensorferry.ops import elementwise as e
from tensorferry.ops.complex import Parts, complex_, parts
from tensorferry.ops.definition import const
from tensorferry.ops.operands import scalar
from tensorferry.ops.shapes import assume_shape, concat, move_axis, narrow, pad_axis, reverse
from tensorferry.ops.signal import dft, real_dft


def _fitted(x: Value, lengths: Sequence[int]) -> Value:
    """Cut the last axes to these lengths, or fill them up with zeros."""
    if not 0 < len(lengths) <= x.rank or min(lengths) < 1:
        raise Invalid(f"{list(lengths)} are not the lengths of a transform of {x.type!r}")
    for axis, length in enumerate(lengths, x.rank - len(lengths)):
        kept = smaller(x.shape[axis], length)
        x = pad_axis(narrow(x, axis, 0, kept), axis, 0, length - kept)
    return assume_shape(x, shape=(-1,) * (x.rank - len(lengths)) + tuple(lengths))


def _along(z: Parts, axes: range, inverse: bool) -> Parts:
    """The axes count from the end."""
    for axis in axes:
        if z.real.shape[axis] == 1:  # as LiteRT writes a 1-D transform
            continue
        halves = dft(*(move_axis(half, axis, -1) for half in z), inverse=inverse)
        if inverse:
            halves = [e.mul(half, 1 / int(half.shape[-1])) for half in halves]
        z = Parts(*(move_axis(half, -1, axis) for half in halves))
    return z


def transform(z: Value, rank: int, inverse: bool) -> Value:
    return complex_(*_along(parts(z), range(-rank, 0), inverse))


def real_transform(x: Value, lengths: Sequence[int]) -> Value:
    real, imag = _along(Parts(*real_dft(_fitted(x, lengths))), range(-len(lengths), -1), inverse=False)
    # A bin that is its own mirror image is real. Rounding must not give it an imaginary part, not even -0.0, since
    # that would turn a phase of pi into -pi.
    is_real = reduce(np.logical_and.outer, [2 * np.arange(length) % length == 0 for length in lengths])
    return complex_(real, e.select(const(is_real[..., : lengths[-1] // 2 + 1]), scalar(0, like=imag), imag))


def inverse_real_transform(z: Value, lengths: Sequence[int]) -> Value:
    *outer, length = lengths
    last, bins = z.rank - 1, length // 2 + 1
    real, imag = _along(parts(_fitted(z, [*outer, bins])), range(-len(lengths), -1), inverse=True)
    mirrored = Parts(*(reverse(narrow(half, last, 1, length - bins), axes=(last,)) for half in (real, imag)))
    whole = Parts(concat(real, mirrored.real, axis=last), concat(imag, e.neg(mirrored.imag), axis=last))
    return _along(whole, range(-1, 0), inverse=True).real
