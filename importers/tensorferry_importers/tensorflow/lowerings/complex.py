"""Complex numbers and Fourier transforms that only TensorFlow has."""

from __future__ import annotations

from collections.abc import Callable

from tensorferry import ops as core
from tensorferry.ir import Value
from tensorferry.lowering.table import lowers
from tensorferry.ops.complex import complex_, conjugate, parts
from tensorferry.ops.fourier import inverse_real_transform, transform
from tensorferry.ops.trigonometry import atan2
from tensorferry_importers.shared.shapes import CONSTANT_AXES, transpose

lowers("tf.Complex", ignores=["Tout"])(complex_)
lowers("tf.Conj")(conjugate)


@lowers("tf.Angle", ignores=["Tout"])
def angle(z: Value) -> Value:
    real, imag = parts(z)
    return atan2(imag, real)


@lowers("tf.ConjugateTranspose", limits=CONSTANT_AXES)
def conjugate_transpose(z: Value, order: Value) -> Value:
    return transpose(conjugate(z), order)


def _transforming(rank: int, inverse: bool) -> Callable[[Value], Value]:
    return lambda z: transform(z, rank, inverse)


for _rank, _suffix in enumerate(("", "2D", "3D"), 1):
    lowers(f"tf.FFT{_suffix}")(_transforming(_rank, inverse=False))
    lowers(f"tf.IFFT{_suffix}")(_transforming(_rank, inverse=True))


@lowers("tf.IRFFT", "tf.IRFFT2D", "tf.IRFFT3D", ignores=["Treal"], limits="its lengths must be constants")
def irfft(z: Value, lengths: Value) -> Value:
    return inverse_real_transform(z, core.integers(lengths, "its lengths"))
