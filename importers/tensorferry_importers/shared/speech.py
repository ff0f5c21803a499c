"""The front end of the speech commands models: a spectrogram, and its mel-frequency cepstral coefficients."""

from __future__ import annotations

import math

import numpy as np

from tensorferry import ops as core
from tensorferry.errors import Invalid
from tensorferry.ir import Value
from tensorferry.ir.sizes import larger
from tensorferry.ir.types import f32, f64
from tensorferry.lowering.table import lowers
from tensorferry.ops.signal import real_dft
from tensorferry.rewrite.translator import source_op

_LEAST_ENERGY = 1e-12
_MEL_BREAK = 700  # Hz, where the scale turns from linear to logarithmic


@lowers("tf.AudioSpectrogram", "tfl.AudioSpectrogram")
def spectrogram(samples: Value, *, window_size: int, stride: int, magnitude_squared: bool = False) -> Value:
    """[samples, channels] becomes [channels, frames, bins]."""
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


def _mel_filters(bins: int, rate: Value, lowest: float, highest: float, count: int) -> Value:
    """[count, bins]: triangles that reach from the peak of one neighbour to that of the other."""
    if bins < 2 or count < 1 or not 0 <= lowest < highest:
        raise Invalid(f"{count} filters from {lowest} to {highest} Hz cannot be laid over {bins} bins")
    element = f32 if rate.constant is None else f64  # which TOSA lacks, but which is folded away
    step = core.div(core.cast(core.reshape(rate, ()), to=element), 2 * (bins - 1))
    if step.constant is not None and not highest < bins * step.constant:
        raise Invalid(f"{highest} Hz is more than half of its sample rate")
    positions = core.iota([bins], element=element)
    mels = core.log1p(core.div(core.mul(positions, step), _MEL_BREAK))
    peaks, spacing = np.linspace(
        math.log1p(lowest / _MEL_BREAK), math.log1p(highest / _MEL_BREAK), count + 2, retstep=True
    )
    distances = core.div(core.abs_(core.sub(mels, core.const(peaks[1:-1, None], element))), float(spacing))
    is_used = core.greater_equal(positions, core.floor(core.add(core.div(lowest, step), 1.5)))
    return core.cast(core.select(is_used, core.relu(core.sub(1, distances)), core.scalar(0, element)), to=f32)


@lowers("tf.Mfcc", "tfl.Mfcc")
def mfcc(
    energy: Value,
    rate: Value,
    *,
    lower_frequency_limit: float,
    upper_frequency_limit: float,
    filterbank_channel_count: int,
    dct_coefficient_count: int,
) -> Value:
    lowest, highest, count = lower_frequency_limit, upper_frequency_limit, filterbank_channel_count
    if source_op().dialect == "tfl":  # LiteRT reads them as integers
        lowest, highest = int(lowest), int(highest)
    magnitudes = core.sqrt(core.with_rank(energy, 3))
    filters = _mel_filters(int(magnitudes.shape[2]), rate, lowest, highest, count)
    levels = core.log(core.maximum(core.dense(magnitudes, filters), _LEAST_ENERGY))
    cosines = np.cos(np.outer(np.arange(dct_coefficient_count), np.arange(count) + 0.5) * math.pi / count)
    return core.dense(levels, core.const(cosines * math.sqrt(2 / count), f32))
