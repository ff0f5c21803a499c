"""Every core op on every element type, at the values where arithmetic goes wrong."""

import math

import numpy as np
import pytest

from tensorferry import ops as core
from tensorferry.errors import CannotConvert
from tensorferry.ir.types import bf16, boolean, element_of, f32, i32
from tensorferry.ops import special, trigonometry
from tensorferry.schemas.onnx import IR_VERSIONS
from tests.support.core_graphs import core_module, corners, sample
from tests.support.onnx_graphs import assert_onnx_agrees, legalized
from tests.support.targets import run_module

INTEGERS = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]
FLOATS = {"float32": 1e-5, "float64": 1e-12, "float16": 4e-3}
ENDS = [min(IR_VERSIONS), max(IR_VERSIONS)]


def pairs(values):
    return values[:, None], values


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integer_arithmetic_wraps_around(dtype):
    def function(x, y):
        ops = (core.add, core.sub, core.mul, core.bitwise_and, core.bitwise_or, core.bitwise_xor)
        powers = core.pow_(x, 5), core.pow_(x, 0), core.pow_(x, core.bitwise_and(y, 127))
        return [*(op(x, y) for op in ops), *powers, core.neg(x), core.abs_(x), core.bitwise_not(x), core.sign(x)]

    assert_onnx_agrees(function, *pairs(corners(dtype)))


@pytest.mark.parametrize("dtype", [*INTEGERS, *FLOATS])
def test_order(dtype):
    def function(x, y):
        ops = (core.maximum, core.minimum, core.equal, core.greater, core.greater_equal)
        clamps = core.clamp(x, low=1, high=100), core.clamp(x, high=2), core.relu(x)
        return [*(op(x, y) for op in ops), *clamps, core.select(core.less(x, y), x, y), core.sign(x)]

    assert_onnx_agrees(function, *pairs(corners(dtype)))


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integer_division(dtype):
    values = corners(dtype)[1:]
    ops = (core.div, core.floor_div, core.floor_mod, core.remainder)
    assert_onnx_agrees(
        lambda x, y: [*(op(x, y) for op in ops), core.reciprocal(y)], values[:, None], values[values != 0]
    )


@pytest.mark.parametrize("dtype", INTEGERS)
def test_shifts(dtype):
    def function(x, n):
        return [op(x, by) for op in (core.shift_left, core.shift_right) for by in (n, 3)]

    amounts = np.arange(8 * np.dtype(dtype).itemsize).astype(dtype)
    assert_onnx_agrees(function, corners(dtype)[:, None], amounts, opset=17)


def test_logic():
    ops = (core.logical_and, core.logical_or, core.logical_xor, core.equal, core.maximum, core.minimum)
    assert_onnx_agrees(lambda x, y: [*(op(x, y) for op in ops), core.select(x, y, x)], *pairs(corners("bool")))


@pytest.mark.parametrize("opset", ENDS)
@pytest.mark.parametrize("dtype", FLOATS)
def test_float_functions(dtype, opset):
    def function(x, y):
        unary = "abs_ neg ceil floor exp log sqrt rsqrt reciprocal sin cos tanh sigmoid round_half_even"
        unary += " elu selu softplus hard_sigmoid hard_swish"
        binary = (core.add, core.sub, core.mul, core.div, core.pow_, core.remainder, core.floor_mod, core.floor_div)
        return [
            *(getattr(core, name)(x) for name in unary.split()),
            *(getattr(trigonometry, name)(x) for name in ["tan", "asin", "acos", "atan", "sinh", "cosh", "asinh"]),
            *(op(x, y) for op in binary),
            core.leaky_relu(x, alpha=1.5), core.prelu(x, y), core.prelu(x, core.scalar(-0.5, x)),
            special.is_nan(x), special.is_inf(x),
        ]  # fmt: skip

    assert_onnx_agrees(function, *pairs(corners(dtype)), rtol=FLOATS[dtype], atol=FLOATS[dtype], opset=opset)


@pytest.mark.parametrize("opset", ENDS)
def test_gelu(opset):
    kinds = assert_onnx_agrees(
        lambda x: [core.gelu(x, approximate=each) for each in (False, True)], sample(9), opset=opset
    )
    assert ("Gelu" in kinds) == (opset >= 20)


def test_a_loss_of_digits_is_reported():
    module = legalized(core_module(core.erf, sample(2, dtype="float64")))
    assert module.notes == ["Erf is computed in float32, since ONNX Runtime has none for float64"]


def test_bfloat16_is_computed_in_float32():
    def function(x):
        half = core.cast(x, to=bf16)
        results = core.exp(half), core.relu(half), core.matmul(half, half), core.softmax(half, axis=1)
        moved = core.tile(half, [2, 1]), core.pad_axis(half, 0, 1, 1), core.add(half, core.full([3, 3], 0.5, bf16))
        return [core.cast(each, to=f32) for each in (*results, *moved)]

    assert_onnx_agrees(function, sample(3, 3), rtol=2e-2, opset=17)


@pytest.mark.parametrize("dtype", ["bool", *INTEGERS, *FLOATS])
def test_casts(dtype):
    values = corners(dtype) if dtype not in FLOATS else np.array([0, 0.5, 1.9, 100.5], dtype)
    targets = [element_of(np.dtype(each)) for each in ["bool", *INTEGERS, "float32", "float64"]]
    assert_onnx_agrees(lambda x: [core.cast(x, to=to) for to in targets], values)


def test_nan_is_true():
    assert_onnx_agrees(lambda x: core.cast(x, to=boolean), corners("float32"))


@pytest.mark.parametrize("dtype", ["bool", *INTEGERS, *FLOATS, "string"])
def test_movement(dtype):
    def function(x, indices):
        row = core.narrow(x, 0, 1, 1)
        return [
            core.transpose(x, order=(2, 0, 1)), core.reshape(x, [4, 6]), core.tile(x, [1, 2, 1]),
            core.broadcast_to(row, [2, 2, 3, 4]), core.concat(x, row, axis=0), *core.split(x, axis=2, sizes=(1, 3)),
            core.reverse(x, axes=(0, 2)), core.slice_(x, [1], [2], axes=(2,), steps=(2,)),
            core.pad(x, [0, 1, 2], [1, 0, 0], core.const(values.flat[5], x.element)),
            *(core.mirror_pad(x, [0, 1, n], [1, 0, n], repeat_edge=edge) for edge in (False, True) for n in (1, 2)),
            core.gather(x, indices, axis=1), core.gather(x, indices, axis=1, batch_dims=1),
            core.gather(x, indices, axis=2, batch_dims=1), core.gather_nd(x, indices),
            *(core.scatter(x, core.const([1, 0], i32), x, unique=unique) for unique in (False, True)),
        ]  # fmt: skip

    numbers = np.arange(24).reshape(2, 3, 4) % 7
    values = numbers.astype("S1").astype(object) if dtype == "string" else numbers.astype(dtype)
    assert_onnx_agrees(function, values, np.int32([[1, 2], [0, 0]]), opset=17)


@pytest.mark.parametrize("opset", ENDS)
@pytest.mark.parametrize("dtype", [*INTEGERS[:-1], *FLOATS])
def test_reductions(dtype, opset):
    def function(x):
        ops = (core.reduce_sum, core.reduce_product, core.reduce_max, core.reduce_min, core.mean)
        return [
            *(op(x, axes=axes, keep=keep) for op in ops for axes, keep in [((1,), False), ((0, 2), True)]),
            core.argmax(x, axis=1), core.argmax(x, axis=2, smallest=True, element=i32),
            *core.top_k(x, [3]), core.cumsum(x, axis=1), core.matmul(x, core.transpose(x, order=(0, 2, 1))),
        ]  # fmt: skip

    values = sample(2, 3, 4, dtype=dtype) if dtype in FLOATS else np.resize(corners(dtype), (2, 3, 4))
    assert_onnx_agrees(function, values, rtol=FLOATS.get(dtype, 0), atol=FLOATS.get(dtype, 0), opset=opset)


@pytest.mark.parametrize("dtype", ["int8", "int32", "int64", *FLOATS])
def test_scatter_combines_repeated_rows(dtype):
    def function(x, indices, updates):
        return [core.scatter(x, indices, updates, combine=how) for how in ("replace", "add", "mul", "min", "max")]

    tolerance = FLOATS.get(dtype, 0)
    arrays = sample(4, 2, dtype=dtype), np.int64([3, 0, 3]), sample(3, 2, dtype=dtype)
    assert_onnx_agrees(function, *arrays, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("op", [core.reduce_max, core.reduce_min])
def test_extremes_keep_nan_and_infinity(op):
    values = np.where(np.eye(20, dtype=bool), np.nan, sample(20, 20))
    values[5], values[6] = math.inf, -math.inf
    assert_onnx_agrees(lambda x: [op(x, axes=axes) for axes in [(0,), (1,), (0, 1)]], values)


def test_nan_is_the_last_choice():
    def function(x):
        return [*core.top_k(x, [1]), *core.top_k(x, [4]), *(core.argmax(x, axis=1, smallest=each) for each in (0, 1))]

    nan = math.nan
    assert_onnx_agrees(function, np.float32([[nan, 1, 3, 2], [2, nan, math.inf, nan], [-1, -2, -3, nan], [nan] * 4]))


@pytest.mark.parametrize("open", [(), (0,)])
@pytest.mark.parametrize("dtype", ["float32", "int32"])
def test_empty_tensors(dtype, open):
    def function(x):
        ops = (core.reduce_sum, core.reduce_product, core.reduce_max, core.reduce_min)
        mask, turned = core.greater(x, 0), core.transpose(x, order=(1, 0))
        return [
            *(op(x, axes=(axis,)) for op in ops for axis in (0, 1)),
            core.reduce_any(mask, axes=(0,)), core.reduce_all(mask, axes=(0,)), core.mean(x, axes=(1,)),
            core.matmul(turned, x), core.matmul(x, turned), core.dense(x, core.full([2, 3], 1, like=x)),
            core.reshape(turned, [x.shape[0], 1, 3]), core.concat(x, x, axis=1), core.pad_axis(x, 0, 1, 1),
            core.tile(x, [2, 2]), core.reverse(x, axes=(0,)), core.cumsum(x, axis=0), core.argmax(x, axis=1),
            *core.top_k(x, [2]), *([core.softmax(x, axis=1), core.mean(x, axes=(0,))] if x.element.is_float else []),
        ]  # fmt: skip

    assert_onnx_agrees(function, np.zeros((0, 3), dtype), open=open)


@pytest.mark.parametrize("dtype", FLOATS)
def test_adding_zero_clears_the_sign_of_a_zero(dtype):
    assert_onnx_agrees(lambda x: core.reciprocal(core.add(core.neg(x), 0)), np.array([0, -0.0, 2], dtype))


@pytest.mark.parametrize("dtype", FLOATS)
def test_rounding_away_from_zero(dtype):
    info, half = np.finfo(dtype), np.array([0.5, 1.5, 2.5], dtype)
    sizes = np.array([*half, *np.nextafter(half, half - 1), 2**info.nmant - 0.5, 2**info.nmant + 1, np.inf], dtype)
    rounded = np.array([1, 2, 3, 0, 1, 2, 2**info.nmant, 2**info.nmant + 1, np.inf], dtype)
    for x, expected in ((sizes, rounded), (-sizes, -rounded)):
        ((actual,),) = run_module(legalized(core_module(core.round_half_away, x)), "onnx", [[x]])
        np.testing.assert_array_equal(actual, expected)


def test_a_newer_opset_is_asked_for():
    with pytest.raises(CannotConvert, match="add --opset 18"):
        legalized(core_module(core.bitwise_xor, np.int32([1]), np.int32([2])), opset=17)
