import numpy as np
import pytest

from tensorferry import ops as core
from tensorferry.ir.types import i32
from tensorferry.ops.signal import dft, real_dft
from tensorferry_exporters.tosa.rules import indexing
from tests.support.core_graphs import assert_tosa_agrees, core_module, legalized, op_kinds, sample

NUMBERS = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "float16", "float32"]


@pytest.mark.parametrize("dtype", ["bool", "int64", *NUMBERS])
def test_movement(dtype):
    def function(x, fill, indices, starts):
        return [
            core.transpose(x, order=(2, 0, 1)),
            core.reverse(x, axes=(0, 2)),
            core.concat(*[x] * 70, axis=1),
            core.tile(x, [2, 1, 3]),
            core.broadcast_to(x, [2, 3, 4, 5]),
            core.slice_(x, [1, 0], [2, 3], axes=(1, 2), steps=(2, 2)),
            core.slice_(x, starts, [2, 2], axes=(0, 2), steps=(1, 2)),
            core.pad(x, [0, 1, 2], [1, 0, 2], fill),
            core.pad_axis(x, 1, 2, 1, 1),
            core.mirror_pad(x, [1, 0, 2], [0, 2, 1], repeat_edge=False),
            *(core.gather(x, indices, axis=axis, batch_dims=batch) for axis, batch in [(0, 0), (2, 0), (1, 1), (2, 1)]),
            core.gather_nd(x, indices),
            core.scatter(x, core.narrow(starts, 0, 0, 1), core.narrow(x, 0, 2, 1)),
        ]

    indices = np.int32([[0, 2], [1, 1], [2, 0]])
    assert_tosa_agrees(function, sample(3, 4, 5, dtype=dtype), sample(dtype=dtype), indices, np.int64([1, 2]))


@pytest.mark.parametrize("dtype", NUMBERS)
def test_reductions(dtype):
    def function(x):
        ops = (core.reduce_sum, core.reduce_product, core.reduce_max, core.reduce_min)
        results = [op(x, axes=axes, keep=keep) for op in ops for axes, keep in [((1,), False), ((0, 2), True)]]
        return [*results, core.mean(x, axes=(2,)), core.cumsum(x, axis=2)]

    tolerance = 4e-3 if dtype == "float16" else 1e-5
    assert_tosa_agrees(function, sample(3, 4, 5, dtype=dtype), rtol=tolerance, atol=tolerance)


def test_reductions_pass_nan_on():
    def function(x):
        return [core.reduce_max(x, axes=(1,)), core.reduce_min(x, axes=(1,)), core.argmax(x, axis=1)]

    assert_tosa_agrees(function, np.float32([[1, np.nan, 3], [np.nan, 2, 1], [1, 2, np.nan]]))


@pytest.mark.parametrize("dtype", ["bool", "int64", *NUMBERS])
def test_ties_go_to_the_first(dtype):
    def function(x):
        extremes = [core.argmax(x, axis=axis, smallest=smallest) for axis in (0, 1) for smallest in (False, True)]
        return (
            extremes if dtype == "bool" else [*extremes, *core.top_k(x, [1]), *core.top_k(x, [3]), *core.top_k(x, [12])]
        )

    values = sample(4, dtype=dtype)
    values[0] = -np.inf if "float" in dtype else 0 if dtype == "bool" else max(np.iinfo(dtype).min, 1 - 2**31)
    assert_tosa_agrees(function, np.random.default_rng(0).choice(values, (5, 12)))


@pytest.mark.parametrize("dtype", ["uint8", "int32", "float32"])
@pytest.mark.parametrize("rows", [3, 3000], ids=["at once", "in a loop"])
def test_scatter_with_repeated_indices(dtype, rows):
    count = 5 if rows == 3 else indexing._MOST_COMPARED // rows + 1

    def function(x, indices, updates):
        return [core.scatter(x, indices, updates, combine=how) for how in ("replace", "add", "mul", "min", "max")]

    indices = np.random.default_rng(0).integers(0, rows, count).astype("int32")
    assert_tosa_agrees(function, sample(rows, 2, dtype=dtype), indices, sample(count, 2, dtype=dtype))


def test_empty_tensors_inside():
    def function(x, fill):
        nothing = core.exp(core.narrow(x, 1, 0, 0))
        weights = core.transpose(nothing, order=(1, 0))
        return [
            core.reduce_sum(nothing, axes=(1,)),
            core.reduce_max(nothing, axes=(1,)),
            core.mean(nothing, axes=(1,)),
            core.matmul(nothing, weights),
            core.dense(nothing, nothing, core.reduce_sum(x, axes=(1,))),
            core.pad(nothing, [0, 1], [1, 1], fill),
            core.scatter(x, core.const(np.zeros(0), i32), core.narrow(x, 0, 0, 0)),
            core.while_loop(
                [fill, nothing], lambda at, _: core.less(at, 5), lambda *both: [core.add(v, 1) for v in both]
            )[0],
        ]

    assert_tosa_agrees(function, sample(2, 3), sample())


def test_a_long_range_is_not_stored():
    module = assert_tosa_agrees(
        lambda at: core.gather(core.iota([5_000_001]), at, axis=0), np.int32([0, 4321, 5_000_000])
    )
    assert max(op.attrs["values"].size for op in module.walk("tosa.const")) < 5000


def test_high_ranks_are_folded():
    def function(flat):
        x = core.reshape(flat, [2, 3, 2, 2, 2, 2, 3, 2])
        sparse = core.reduce_max(x, axes=(0, 2, 4, 6), keep=True)
        results = [
            core.transpose(x, order=(7, 5, 3, 1, 6, 4, 2, 0)),
            core.select(core.greater(x, 0), core.mul(x, sparse), core.neg(x)),
            core.add(x, core.reduce_sum(x, axes=(1, 2), keep=True)),
            core.slice_(x, [1, 0], [1, 2], axes=(2, 6), steps=(1, 2)),
            core.pad_axis(x, 3, 1, 2, 5),
            core.broadcast_to(sparse, x.shape),
            core.concat(x, core.reverse(x, axes=(1, 7)), axis=5),
            core.argmax(x, axis=1),
        ]
        return [core.reshape(result, [-1]) for result in results]

    module = assert_tosa_agrees(function, sample(576))
    assert max(result.rank for op in module.walk() for result in op.results) <= 6


def test_constants_are_not_copied():
    weights, splat = sample(64, 3, 3, 1), np.broadcast_to(np.int64(7), (1 << 12, 1 << 12))

    def function(x):
        window = {"strides": (1, 1), "dilations": (1, 1), "padding": "same"}
        return core.conv(x, core.const(weights), groups=32, **window), core.const(splat)

    arrays = [op.attrs["values"] for op in legalized(core_module(function, sample(1, 4, 4, 32))).walk("tosa.const")]
    assert any(np.shares_memory(array, weights) for array in arrays)
    assert [array.strides for array in arrays if array.shape == splat.shape] == [(0, 0)]


@pytest.mark.parametrize("length", [1, 12, 512])
def test_fourier_transforms(length):
    def function(x, y):
        return [*real_dft(x), *dft(x, y, inverse=False), *dft(x, y, inverse=True)]

    module = assert_tosa_agrees(function, sample(2, 3, length), sample(2, 3, length, seed=1), atol=1e-4)
    assert ("rfft2d" in op_kinds(module)) == (length != 12)
