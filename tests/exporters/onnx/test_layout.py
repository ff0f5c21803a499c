"""Pending transposes: they never change a result, and common networks need few of them."""

import random

import numpy as np
import pytest

from tensorferry import ops as core
from tensorferry.ir import Symbol
from tensorferry.ir.types import i8
from tensorferry.ops.quantization import dequantize
from tests.support.core_graphs import sample
from tests.support.onnx_graphs import assert_onnx_agrees


def random_step(rng, x, earlier):
    """One op on `x`, which has rank 1 or more."""
    axis, order = rng.randrange(x.rank), tuple(rng.sample(range(x.rank), x.rank))
    size, units = x.shape[axis], tuple(at for at, n in enumerate(x.shape) if n == 1 and rng.random() < 0.7)
    axes = tuple(sorted(order[: rng.randint(1, x.rank)]))
    fitting = [
        y for y in earlier if y.rank <= x.rank and all(b in (1, a) for a, b in zip(x.shape[::-1], y.shape[::-1]))
    ]
    amounts = [[rng.randint(0, 1) for _ in x.shape] for _ in range(2)]
    tail = [1 if isinstance(n, Symbol) or rng.random() < 0.3 else n for n in x.shape[axis:]]
    quantized = {"scales": (0.25,) * tail[0], "zero_points": tuple(range(tail[0])), "axis": axis}
    return rng.choice(
        [
            *[lambda: core.transpose(x, order=order)] * 4,
            *[lambda: core.unsqueeze(x, axes=(rng.randint(0, x.rank),))] * 2,
            *[lambda: core.squeeze(x, axes=units)] * 2,
            *[lambda: core.sub(rng.choice(fitting), x)] * 3,
            lambda: core.maximum(x, core.const(sample(*tail))),
            lambda: core.select(core.less(x, rng.choice(fitting)), x, rng.choice(fitting)),
            lambda: core.concat(x, rng.choice([y for y in earlier if y.shape == x.shape]), axis=axis),
            lambda: core.narrow(x, axis, size - 1, 1),
            lambda: core.split(x, axis=axis, sizes=(1, size - 1))[1] if size in (2, 3, 4) else x,
            lambda: core.pad(x, *amounts, core.scalar(1, like=x)),
            lambda: core.reverse(x, axes=axes),
            lambda: core.tile(x, core.replaced([1] * x.rank, axis, 2)),
            lambda: core.broadcast_to(x, [2 if at in units[:1] else n for at, n in enumerate(x.shape)]),
            lambda: rng.choice([core.mean, core.reduce_max])(x, axes=axes, keep=rng.random() < 0.5),
            lambda: core.softmax(x, axis=axis),
            lambda: core.cumsum(x, axis=axis),
            lambda: core.top_k(x, [1])[0],
            lambda: core.gather(x, core.const(np.zeros((2,) * rng.randint(0, 2), np.int32)), axis=axis),
            lambda: core.reshape(x, [x.shape[at] for at in order]),
            lambda: core.add(x, core.size_value(size, x.element)),
            lambda: core.add(
                x, core.reduce_sum(core.cast(core.cumsum(core.shape_of(x), axis=0), to=x.element), axes=(0,))
            ),
            lambda: core.dense(x, core.const(sample(2, x.shape[-1]))) if x.rank > 1 and x.shape[-1] in (1, 2, 3) else x,
            lambda: dequantize(core.cast(core.greater(x, 0.123), to=i8), **quantized) if size == tail[0] else x,
        ]
    )()


@pytest.mark.parametrize(
    "seed", [*range(60), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(60, 1000))]
)
def test_random_chains(seed):
    rng = random.Random(seed)

    def function(x):
        values = [x]
        for _ in range(25):
            y = random_step(rng, rng.choice(values[-2:]), values)
            values += [y] if 0 < y.rank < 7 else []
        return values[2::3] + values[-1:]

    assert_onnx_agrees(function, sample(2, 1, 3, 4), open=[(), (0,), (0, 2)][seed % 3], rtol=1e-4, atol=1e-4)


def conv(x, outputs, window=1):
    weights = core.const(sample(outputs, window, window, x.shape[-1]) / 4)
    return core.conv(x, weights, core.const(sample(outputs)), strides=(1, 1), dilations=(1, 1), padding="same")


@pytest.mark.parametrize("open", [(), (0,), (0, 1, 2)])
def test_a_network_with_squeeze_and_excitation_is_transposed_once(open):
    def function(x):
        y = core.relu(conv(x, 4, 3))
        summary = core.reshape(core.mean(y, axes=(1, 2)), [-1, 1, 1, 4])
        y = core.mul(y, core.sigmoid(conv(summary, 4)))
        y = core.concat(core.mul(y, core.const(sample(4))), x, axis=3)
        return core.softmax(core.dense(core.mean(y, axes=(1, 2)), core.const(sample(3, 6))), axis=1)

    assert " ".join(assert_onnx_agrees(function, sample(2, 5, 5, 2), open=open)) == (
        "Transpose Conv Relu GlobalAveragePool Conv Sigmoid Mul Mul Concat GlobalAveragePool Reshape Gemm Softmax"
    )


def test_one_dimensional_convolutions_stay_images():
    def function(x):
        for _ in range(3):
            x = core.relu(core.squeeze(conv(core.unsqueeze(x, axes=(1,)), 2), axes=(1,)))
        return x

    kinds = assert_onnx_agrees(function, sample(2, 5, 3), open=[0, 1])
    assert kinds[2:-2] == ["Conv", "Relu"] * 3


def test_channels_are_stacked_where_they_stand():
    def function(x):
        planes = [core.reduce_sum(conv(x, 2), axes=(3,)), core.narrow(conv(x, 3), 3, 0, 1)]
        turned = [core.transpose(core.reshape(plane, x.shape[:3]), order=(0, 2, 1)) for plane in planes]
        return core.mean(conv(core.stack(turned, axis=3), 2), axes=(1, 2))

    assert assert_onnx_agrees(function, sample(2, 4, 5, 3)).count("Transpose") == 2
