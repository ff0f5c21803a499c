"""The front end of the speech commands models: a spectrogram, and its mel-frequency cepstral coefficients."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tensorferry import ops as core
from tensorferry.errors import Invalid
from tensorferry.ir import Array, Value
from tensorferry.ir.sizes import larger
from tensorferry.ir.types import f32
from tensorferry.passes.lower.table import lowers
from tensorferry.rewrite.translator import source_op

_LEAST_ENERGY = 1e-12


@lowers("tf.AudioSpectrogram", "tfl.AudioSpectrogram")
def spectrogram(samples: Value, *, window_size: int, stride: int, magnitude_squared: bool = False) -> Value:
    """[samples, channels] becomes [channels, frames, bins]."""
    from tensorferry.ops.signal import real_dft

    if window_size < 2 or stride < 1:
        raise Invalid(f"it cannot take windows of {window_size} samples in steps of {stride}")
    channels = core.move_axis(core.with_rank(samples, 2), 0, 1)
    count = larger(channels.shape[1] - window_size + stride, 0) // stride
    starts = core.unsqueeze(core.mul(core.iota([count]), stride), axes=(1,))
    frames = core.gather(channels, core.add(starts, core.iota([window_size])), axis=1)
    frames = core.mul(frames, core.const(np.hanning(window_size + 1)[:-1], f32))
    real, imag = real_dft(core.pad_axis(frames, 2, 0, (1 << (window_size - 1).bit_length()) - window_size))
    energy = core.add(core.square(real), core.square(imag))
    return energy if magnitude_squared else core.sqrt(energy)


def _mel(hertz: Any) -> Any:
    return 1127 * np.log1p(hertz / 700)


def _mel_filters(bins: int, rate: int, lowest: float, highest: float, count: int) -> Array:
    """[count, bins]: triangles that reach from the peak of one neighbour to that of the other."""
    if bins < 2 or count < 1 or not 0 <= lowest < highest:
        raise Invalid(f"{count} filters from {lowest} to {highest} Hz cannot be laid over {bins} bins")
    step, positions = rate / 2 / (bins - 1), np.arange(bins)
    if step <= 0 or int(highest / step) >= bins:
        raise Invalid(f"{highest} Hz is more than half of its sample rate, {rate}")
    peaks, spacing = np.linspace(_mel(lowest), _mel(highest), count + 2, retstep=True)
    triangles = np.maximum(1 - abs(_mel(positions * step) - peaks[1:-1, None]) / spacing, 0)
    return np.where(positions >= int(1.5 + lowest / step), triangles, 0)


@lowers("tf.Mfcc", "tfl.Mfcc", limits="the sample rate must be a constant")
def mfcc(
    energy: Value,
    rate: Value,
    *,
    lower_frequency_limit: float,
    upper_frequency_limit: float,
    filterbank_channel_count: int,
    dct_coefficient_count: int,
) -> Value:
    energy, count, limits = (
        core.with_rank(energy, 3),
        filterbank_channel_count,
        (lower_frequency_limit, upper_frequency_limit),
    )
    lowest, highest = map(int, limits) if source_op().dialect == "tfl" else limits  # LiteRT reads them as integers
    filters = _mel_filters(int(energy.shape[2]), core.integer(rate, "its sample rate"), lowest, highest, count)
    levels = core.log(core.maximum(core.dense(core.sqrt(energy), core.const(filters, f32)), _LEAST_ENERGY))
    cosines = np.cos(np.outer(np.arange(dct_coefficient_count), np.arange(count) + 0.5) * math.pi / count)
    return core.dense(levels, core.const(cosines * math.sqrt(2 / count), f32))
