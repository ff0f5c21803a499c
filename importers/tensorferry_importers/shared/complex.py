"""Ops between real and complex numbers."""

from __future__ import annotations

from tensorferry import ops as core
from tensorferry.ir import Value
from tensorferry.lowering.table import lowers
from tensorferry.ops.complex import magnitude, parts
from tensorferry.ops.fourier import real_transform


@lowers("tf.Real", "tfl.REAL", ignores=["Tout"])
def real(z: Value) -> Value:
    return parts(z).real


@lowers("tf.Imag", "tfl.IMAG", ignores=["Tout"])
def imag(z: Value) -> Value:
    return parts(z).imag


@lowers("tf.ComplexAbs", "tfl.COMPLEX_ABS", ignores=["Tout"])
def complex_abs(z: Value) -> Value:
    return magnitude(parts(z))


@lowers("tf.RFFT", "tf.RFFT2D", "tf.RFFT3D", "tfl.RFFT2D", ignores=["Tcomplex"], limits="its lengths must be constants")
def rfft(x: Value, lengths: Value) -> Value:
    return real_transform(x, core.integers(lengths, "its lengths"))
