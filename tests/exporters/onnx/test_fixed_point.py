"""Fixed-point ops are right to the last bit, in int32 alone and with no step that overflows."""

import numpy as np
import pytest

from tensorferry.ir.types import i8, i16, i32, i64, u8
from tensorferry.ops import const
from tensorferry.ops.fixed_point import leading_zeros, mul_shift, rescale, rounding_shift
from tests.support.core_graphs import core_module, corners
from tests.support.onnx_graphs import assert_onnx_agrees, legalized

RNG = np.random.default_rng(0)
HALVES = np.array([-32768, -32767, -1, 0, 1, 32767])
EDGES = (HALVES[:, None] * 65536 + HALVES % 65536).ravel()
WORDS = np.int32([*EDGES, *range(-40, 40), *(RNG.integers(-(2**31), 2**31, 200) >> RNG.integers(0, 31, 200))])
MULTIPLIERS = (1 << 30, (1 << 31) - 1, (1 << 30) + (1 << 15), 3 << 29, 1518500250)


def assert_right_in_int32(function, *arrays, **options):
    assert_onnx_agrees(function, *arrays, **options)
    module = legalized(core_module(function, *arrays), **options)
    assert all(result.element is not i64 for op in module.walk() for result in op.results)


@pytest.mark.parametrize("double_round", [False, True])
@pytest.mark.parametrize(("to", "opset"), [(i8, 17), (i8, 21), (i16, 21), (i32, 21)], ids=str)
def test_rescaling_sums(to, opset, double_round):
    shifts = (31, 32, 33, 38, 47, 61) if to is i32 else (2, 20, 30, 31, 32, 33, 38, 47, 61)
    shifts += (62,) if opset > 17 else ()
    channels = [(multiplier, shift) for multiplier in MULTIPLIERS for shift in shifts]

    def function(x):
        options = {"zero_points": (0, -7 if to is i8 else 0), "double_round": double_round, "to": to}
        chosen = [channels, *([each] for each in channels[::4])]
        return [rescale(x, **dict(zip(("multipliers", "shifts"), zip(*each))), **options) for each in chosen]

    assert_right_in_int32(function, np.tile(WORDS[:, None], len(channels)), opset=opset)


@pytest.mark.parametrize("to", [i8, u8, i16, i32], ids=repr)
def test_rescaling_bytes(to):
    def function(x):
        options = {"zero_points": (100, 3 if to.bits == 8 else 0), "to": to}
        return [
            rescale(x, multipliers=(multiplier,), shifts=(shift,), **options)
            for multiplier in MULTIPLIERS
            for shift in (10, 30, 31, 34)
        ]

    assert_right_in_int32(function, np.arange(-128, 128, dtype=np.int8))


@pytest.mark.parametrize("shift", [31, 32, 40])
def test_products(shift):
    factors = WORDS[WORDS > -(2**31)]
    assert_right_in_int32(lambda x: mul_shift(x, const(factors), shift=shift), WORDS[:, None])
    assert_onnx_agrees(lambda x, y: mul_shift(x, y, shift=shift), WORDS[:, None], factors)


def test_shifts_and_leading_zeros():
    def function(x, amounts, constants=(0, 1, 7, 30, 31)):
        return [leading_zeros(x), *(rounding_shift(x, by) for by in (amounts, *(const(n, i32) for n in constants)))]

    assert_right_in_int32(function, np.int32([*WORDS, *corners("int32")])[:, None], np.arange(32, dtype=np.int32))
