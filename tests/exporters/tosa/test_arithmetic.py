import math

import numpy as np
import pytest

from tensorferry import ops as core
from tensorferry.ir.types import bf16, boolean, f16, f32, i8, i16, i32, u8, u16, u32
from tests.support.core_graphs import assert_tosa_agrees, core_module, corners, legalized, op_kinds, sample

INTEGERS = ["int8", "uint8", "int16", "uint16", "int32", "uint32"]
FLOATS = {"float32": 1e-5, "float16": 2e-3, bf16.dtype.name: 2e-2}


def pairs(values):
    return values[:, None], values


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integer_arithmetic_wraps_around(dtype):
    def function(x, y):
        ops = (core.add, core.sub, core.mul, core.bitwise_and, core.bitwise_or, core.bitwise_xor)
        powers = core.pow_(x, 5), core.pow_(x, 0), core.pow_(x, core.bitwise_and(y, 15))
        return [*(op(x, y) for op in ops), *powers, core.neg(x), core.abs_(x), core.bitwise_not(x), core.sign(x)]

    assert_tosa_agrees(function, *pairs(corners(dtype) // 4 if dtype == "int32" else corners(dtype)))


@pytest.mark.parametrize("dtype", [*INTEGERS, *FLOATS])
def test_order(dtype):
    def function(x, y):
        ops = (core.maximum, core.minimum, core.equal, core.greater, core.greater_equal)
        return [*(op(x, y) for op in ops), core.maximum(x, 2), core.clamp(x, low=1, high=100), core.relu(x)]

    assert_tosa_agrees(function, *pairs(corners(dtype)))


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integer_division(dtype):
    values = corners(dtype)[dtype == "int32" :]
    ops = (core.div, core.floor_div, core.floor_mod, core.remainder)
    assert_tosa_agrees(lambda x, y: [op(x, y) for op in ops], values[:, None], values[values != 0])


def test_masked_division_by_zero_is_harmless():
    def function(x, y):
        return core.select(core.equal(y, 0), x, core.div(x, y))

    assert_tosa_agrees(function, np.int32([7, 8]), np.int32([0, 2]))


@pytest.mark.parametrize("dtype", INTEGERS)
def test_shifts(dtype):
    amounts = np.arange(8 * np.dtype(dtype).itemsize).astype(dtype)
    assert_tosa_agrees(lambda x, n: [core.shift_left(x, n), core.shift_right(x, n)], corners(dtype)[:, None], amounts)


def test_logic():
    ops = (core.logical_and, core.logical_or, core.logical_xor, core.equal, core.maximum, core.minimum)
    assert_tosa_agrees(lambda x, y: [*(op(x, y) for op in ops), core.select(x, y, x)], *pairs(corners("bool")))


@pytest.mark.parametrize("dtype", ["bool", *INTEGERS])
def test_casts_of_integers(dtype):
    targets = (boolean, i8, u8, i16, u16, i32, u32, f16, f32)
    assert_tosa_agrees(lambda x: [core.cast(x, to=to) for to in targets], corners(dtype), rtol=0, atol=0)


@pytest.mark.parametrize("dtype", FLOATS)
def test_casts_of_floats_drop_the_fraction(dtype):
    def function(x, large):
        small = [core.cast(x, to=to) for to in (boolean, i8, i16, i32, f16, f32)]
        return [
            *small,
            core.cast(core.cast(x, to=bf16), to=f32),
            core.cast(core.abs_(x), to=u8),
            core.cast(large, to=u32),
        ]

    values = np.array([0, 0.5, 0.99, -0.99, 1.5, -1.5, 2.5, -2.5, 127.5, -128], dtype)
    assert_tosa_agrees(function, values, np.float32([0, 1.5, 2**31 - 128, 2**31, 2**31 + 256, 2**32 - 256]))


@pytest.mark.parametrize("dtype", FLOATS)
def test_float_functions_at_their_corners(dtype):
    ops = "abs_ neg ceil floor exp log sqrt rsqrt reciprocal tanh sigmoid erf round_half_even sign elu softplus"
    assert_tosa_agrees(lambda x: [getattr(core, op)(x) for op in ops.split()], corners(dtype), rtol=FLOATS[dtype])


@pytest.mark.parametrize("dtype", FLOATS)
def test_float_pairs_at_their_corners(dtype):
    def function(x, y):
        ops = (core.add, core.sub, core.mul, core.div, core.pow_, core.remainder, core.floor_mod)
        return [*(op(x, y) for op in ops), *(core.pow_(x, n) for n in (0, 1, 2, 7, -3, 1.5, 101)), core.pow_(2, y)]

    assert_tosa_agrees(function, *pairs(corners(dtype)), rtol=FLOATS[dtype])


def test_division_by_tiny_and_huge_numbers():
    values = np.float32([1e-45, 1e-40, 1.2e-38, 1e-30, 1, 1e30, 1e38, 3.4e38])
    assert_tosa_agrees(lambda x, y: [core.div(x, y), core.div(x, core.const(values))], *pairs(values), atol=1e-44)


def test_quotients_and_roots_are_exact_where_they_are_rounded():
    def function(x, y):
        product = core.mul(x, y)
        exact = [core.floor_div(product, y), core.cast(core.div(product, y), to=i32), core.floor_div(product, 49)]
        return [*exact, core.ceil(core.sqrt(core.square(product))), core.floor(core.mul(core.sqrt(product), 2**20))]

    assert_tosa_agrees(function, *pairs(np.arange(1, 120, dtype="float32")), rtol=0, atol=0)


def test_other_quotients_stay_short():
    module = core_module(lambda x: [core.div(x, 3), core.leaky_relu(core.sqrt(x), alpha=0.1)], sample(3))
    assert op_kinds(legalized(module)) == ["mul", "rsqrt", "reciprocal", "greater", "mul", "select"]


def test_float_remainder_is_exact():
    values = np.float32([1e-30, 0.1, 0.3, 1, 3, math.pi, -7.5, 1e10, 3e38])
    assert_tosa_agrees(core.remainder, *pairs(values), rtol=0, atol=0)
