import numpy as np
import pytest

from tensorferry.check.comparison import Comparison, Leeway
from tests.support.cases import float32, int8, int64


def measure(expected, actual, leeway):
    return Comparison([np.asarray(expected)], [np.asarray(actual)], leeway).gap


BOXES_AND_SCORES = np.tile(float32([600, 0.002]), (20, 1))
MASKED = np.where(np.tri(20), float32(0.5), float32(-1e9))
ROWS = {
    "rounding": (float32([1, 100]), float32([1.00005, 100.005]), True),
    "a small entry in a large channel": (np.eye(20, dtype="f") * 9, np.eye(20, dtype="f") * 9 + 1e-4, True),
    "scores beside boxes": (BOXES_AND_SCORES, BOXES_AND_SCORES * float32([1, 0]), False),
    "the same with channels first": (BOXES_AND_SCORES.T, (BOXES_AND_SCORES * float32([1, 0])).T, False),
    "scores beside a mask": (MASKED, np.minimum(MASKED, 0), False),
    "more than rounding": (float32([1, 100]), float32([1.02, 100]), False),
    "tiny values": (float32([1e-12]), float32([2e-12]), False),
    "the same NaN and infinity": (float32([np.nan, -np.inf, 1]), float32([np.nan, -np.inf, 1]), True),
    "infinity widens nothing": (float32([np.inf, 1]), float32([np.inf, 2]), False),
    "a new NaN": (float32([1, 2]), float32([1, np.nan]), False),
    "a lost NaN": (float32([1, np.nan]), float32([1, 2]), False),
    "the other infinity": (float32(np.inf), float32(-np.inf), False),
    "one step": (int8([1, 2]), int8([1, 3]), False),
    "one step that float64 cannot see": (int64([1 << 60]), int64([(1 << 60) + 1]), False),
    "shapes that broadcast": (float32([1, 1]), float32([1]), False),
    "floats for integers": (int8([1]), float32([1]), False),
    "imaginary parts": (np.complex64([1 + 1j]), np.complex64([1 - 1j]), False),
    "strings": (np.array([b"a"], object), np.array([b"b"], object), False),
    "nothing": (float32([]), float32([]), True),
}


@pytest.mark.parametrize(("expected", "actual", "agrees"), ROWS.values(), ids=ROWS)
def test_the_default_tolerance(expected, actual, agrees):
    assert measure(expected, actual, Leeway()).agrees == agrees


def test_the_users_tolerance_is_for_floats_only():
    assert measure(float32([10]), float32([11]), Leeway(rtol=0.05, atol=0.6)).agrees
    assert not measure(float32([10]), float32([10.00001]), Leeway(rtol=0, atol=0)).agrees
    assert not measure(int8([10]), int8([11]), Leeway(atol=5)).agrees


def test_a_small_channel_that_drowns_in_noise_excuses_no_large_one():
    rng = np.random.default_rng(0)
    expected = float32(rng.normal(size=(40, 2)) * [100, 0.01])
    for error, agrees in (0.1, True), (30, False):
        comparison = Comparison([expected], [expected + float32([error, 0])], Leeway(grain=2**-8))
        comparison.allow([[expected + float32(rng.normal(size=(40, 2)) * 0.1)] for _ in range(3)])
        assert comparison.gap.agrees == agrees
