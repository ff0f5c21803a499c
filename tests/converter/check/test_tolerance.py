import numpy as np
import pytest

from tensorferry.check.tolerance import Tolerance, measure
from tests.support.cases import float16, float32, int8, int64

ROWS = {
    "rounding": (float32([1, 100]), float32([1.001, 100.005]), True),
    "more than rounding": (float32([1, 100]), float32([1.02, 100]), False),
    "tiny values": (float32([1e-12]), float32([2e-12]), False),
    "float16": (float16([1, 2]), float16([1.001, 2]), True),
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
    assert measure(expected, actual, Tolerance()).agrees == agrees


def test_the_users_tolerance_is_for_floats_only():
    assert measure(float32([10]), float32([11]), Tolerance(rtol=0.05, atol=0.6)).agrees
    assert not measure(float32([10]), float32([10.00001]), Tolerance(rtol=0, atol=0)).agrees
    assert not measure(int8([10]), int8([11]), Tolerance(atol=5)).agrees
