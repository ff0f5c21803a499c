import numpy as np
import pytest
import tensorflow as tf

from tensorferry.errors import CannotConvert
from tests.support.cases import assert_same_results, case, const, each, float32, noise, tf_graph
from tests.support.tables import called
from tests.support.targets import converted
from tests.support.tflite import lite_graph


def on_complex(real, imag, *, function):
    """A model's inputs and outputs are real."""
    z = function(tf.complex(real, imag))
    return (tf.math.real(z), tf.math.imag(z)) if z.dtype.is_complex else z


def of(function, *shape, open=()):
    return case(noise(*shape, open=open), noise(*shape, open=open), function=function)


COMPLEX = {
    "abs": case(float32([3, 0, 1e30, 1e-30, np.inf]), float32([-4, 0, 1e30, 1e-30, 1]), function=tf.abs),
    "parts broadcast": case(noise(2, 1), noise(3), function=tf.math.conj),
    "angle": of(tf.math.angle, 9),
    "arithmetic": of(lambda z: (z * z - (1 + 2j)) / (z + 5) + tf.exp(-z), 2, 3),
    "casts": of(lambda z: z * tf.cast(tf.cast(z, tf.float32), tf.complex64), 4),
    "moves": of(
        lambda z: tf.pad(tf.concat(tf.split(tf.transpose(z), 2)[::-1], 1), [[1, 0], [0, 0]])[:, 1:], 3, 4, open=[0]
    ),
    "measured": of(lambda z: tf.ones_like(z[1:]) * z[1:], 3, open=[0]),
    "sums": of(lambda z: tf.reduce_mean(tf.gather(z, [1, 0, 1]), 1), 2, 3),
    "adjoint product": of(lambda z: tf.matmul(z, z, adjoint_b=True), 2, 3, 4),
    "FFT": of(tf.signal.fft, 2, 6, open=[0]),
    "FFT in two steps": of(lambda z: tf.signal.fft(z) / 30, 1000),
    "IFFT": of(tf.signal.ifft, 8),
    "FFT2D": of(tf.signal.fft2d, 2, 4, 8),
    "IFFT2D": of(tf.signal.ifft2d, 3, 5),
    "FFT3D and back": of(lambda z: tf.signal.ifft3d(tf.signal.fft3d(z)[::-1]), 2, 3, 4),
    "IRFFT, even": of(tf.signal.irfft, 2, 5),
    "IRFFT, odd and cut": of(lambda z: tf.signal.irfft(z, [5]), 6),
    "IRFFT2D": of(lambda z: tf.signal.irfft2d(z, [3, 6]), 2, 4, 4, open=[0, 1]),
    "IRFFT3D": of(tf.signal.irfft3d, 2, 3, 3),
    "RFFT, cut": of(lambda z: tf.signal.rfft(tf.math.real(z), [7]), 2, 9, open=[0, 1]),
    "RFFT in two steps": of(lambda z: tf.signal.rfft(tf.math.real(z)) / 30, 1024),
    "RFFT2D": of(lambda z: tf.signal.rfft2d(tf.math.real(z)), 2, 3, 4),
    "RFFT3D": of(lambda z: tf.signal.rfft3d(tf.math.real(z)), 2, 3, 4),
}


@each(COMPLEX)
def test_complex(row, target):
    assert_same_results(tf_graph(on_complex, row), target, atol=2e-5)


SPECTROGRAMS = {
    "stft": case(noise(2, 100, open=[0, 1]), function=lambda x: tf.abs(tf.signal.stft(x, 25, 10, pad_end=True))),
    "and back": case(noise(64), function=lambda x: tf.signal.inverse_stft(tf.signal.stft(x, 16, 8), 16, 8)),
    "phase of the real bins": case(noise(8, 64), function=lambda x: tf.math.angle(tf.signal.rfft(x))[:, ::32]),
    "the same in two steps": case(noise(8, 600), function=lambda x: tf.math.angle(tf.signal.rfft(x))[:, ::300]),
    "the same in 2-D": case(noise(8, 8, 8), function=lambda x: tf.math.angle(tf.signal.rfft2d(x))[:, ::4, ::4]),
    "mfcc": case(noise(3, 10), function=tf.signal.mfccs_from_log_mel_spectrograms),
}


@each(SPECTROGRAMS)
def test_spectrograms(row, target):
    assert_same_results(tf_graph(called, row), target, atol=2e-5)


def lite_spectrum(graph, x, lengths):
    z = graph.op("RFFT2D", x, lengths, results="complex64")
    z = graph.op("RESHAPE", z, [2, -1])
    return [graph.op(kind, z, results="float32") for kind in ("REAL", "IMAG", "COMPLEX_ABS")]


@each({"one row, padded": case(noise(2, 1, 12), const([1, 16])), "cut": case(noise(2, 5, 9), const([4, 8]))})
def test_lite_spectrum(row, target):
    assert_same_results(lite_graph(lite_spectrum, row), target, atol=2e-5)


def test_a_function_without_a_complex_form_is_named():
    model = tf_graph(on_complex, of(tf.sqrt, 3))
    with pytest.raises(CannotConvert, match="complex numbers from Sqrt"):
        converted(model.data, "core", **model.options)


def iterated(x, rounds):
    start = tf.complex(x, -x)
    _, z = tf.while_loop(lambda at, z: at < rounds, lambda at, z: (at + 1, z * z * 0.2 + start), (0, start))
    z = tf.cond(rounds > 1, lambda: tf.math.conj(z), lambda: z)
    return tf.math.imag(tf.map_fn(lambda row: row * row, z))


@each({"two rounds": case(noise(2, 3), 2)})
def test_through_loops_branches_and_lists(row, target):
    assert_same_results(tf_graph(iterated, row), target, atol=1e-5)
