import numpy as np

from tests.support.cases import assert_same_results, case, const, noise, tf_model
from tests.support.op_tables import each_op
from tests.support.tflite import lite_model

ENERGY, SILENCE = noise(2, 3, 65, low=0, high=4), np.zeros((1, 1, 65), "float32")
FILTERS = {"lower_frequency_limit": 20, "upper_frequency_limit": 4000, "dct_coefficient_count": 7}
SPECTROGRAMS = {
    "samples left over": case(noise(75, 2), window_size=24, stride=10, magnitude_squared=True),
    "a power of two": case(noise(32, 1), window_size=16, stride=16, magnitude_squared=False),
}
TENSORFLOW = {
    "AudioSpectrogram": SPECTROGRAMS | {"open length": case(noise(40, 1, open=[0]), window_size=9, stride=4)},
    "Mfcc": {
        "filters between the bins": case(ENERGY, const(16000), filterbank_channel_count=40, **FILTERS),
        "silence": case(SILENCE, const(16000), filterbank_channel_count=8, **FILTERS),
        "the rate is an input": case(ENERGY, 8000, filterbank_channel_count=10, **FILTERS),
    },
}
LITE = {
    "AudioSpectrogram": SPECTROGRAMS,
    "Mfcc": {"up to the last bin": case(ENERGY, const([8000]), filterbank_channel_count=10, **FILTERS)},
}


# Both sources compute in float64, and the results are sums of terms of up to 30.
@each_op(TENSORFLOW)
def test_tensorflow(op, row, target):
    assert_same_results(tf_model(op, row), target, atol=5e-5)


@each_op(LITE)
def test_lite(op, row, target):
    assert_same_results(lite_model(op, row), target, atol=5e-5)
