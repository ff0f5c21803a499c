"""Each row is one export with many results, since compiling it takes longer than all else."""

from functools import partial

import numpy as np
from jax import lax
from jax import numpy as jnp

from tests.support.cases import assert_same_results, boolean, case, each, float32, int8, int32, noise, uint8, uint32
from tests.support.jax_models import jax, jax_model, module_model

NAN, INF = np.nan, np.inf
ROWS = {}


def row(*operands, **options):
    def add(function):
        ROWS[function.__name__.replace("_", " ")] = case(*operands, function=function, **options)

    return add


def weights(*shape):
    return noise(*shape, seed=1).array


@row(noise(2, 5, open=[0]), noise(2, 5, low=0.1, high=0.9, open=[0]))
def functions_of_floats(x, y):
    unary = lax.cbrt, lax.erf, lax.erfc, lax.expm1, lax.sinh, lax.atan, jnp.round, lax.round, lax.sign, lax.logistic
    others = lax.log1p(y), lax.rsqrt(y), lax.tan(y), lax.asin(y), lax.atan2(x, y), y**x, lax.clamp(-y, x, 0.5)
    return *(function(x) for function in unary), *others, jnp.isfinite(1 / jnp.floor(x))


@row(int32([7, -7, 5, -(2**31), 0, 1]), int32([2, 2, 0, 31, 32, -1]))
def integers_at_their_edges(x, y):
    shifts = lax.shift_left(x, y), lax.shift_right_arithmetic(x, y), lax.shift_right_logical(x, y)
    return *shifts, lax.div(x, y), lax.rem(x, y), x // 3, x % 3, ~x ^ y, lax.clz(x), lax.population_count(x)


@row(int32([-(2**31), 5, -7, 3]), int32([-1, -1, 2, 0]))
def the_least_integer_divided_by_minus_one(x, y):
    return lax.div(x, y), lax.rem(x, y), lax.div(x, -1), lax.rem(x, -1)


@row(boolean([0, 0, 1, 1]), boolean([0, 1, 0, 1]))
def bools(x, y):
    return x < y, x >= y, x != y, lax.max(x, y), lax.min(x, y), x ^ y, jnp.any(x), jnp.all(y), jnp.dot(x, y)


@row(float32([NAN, INF, -INF, 300.7, -3.9, 3e9, 2147483520]))
def floats_saturate_as_integers(x):
    return x.astype("uint8"), x.astype("int16"), x.astype("int32"), x.astype(bool)


@row(float32([0, -0.0, 1, -1.5, 3.4e38, 1.2e-38, INF, -INF, 0.1, NAN]), int32([0, 0x3F9E0419, -(2**30), 0x7F800001]))
def bits_of_floats(x, bits):
    return lax.bitcast_convert_type(x, "int32"), lax.bitcast_convert_type(bits, "float32"), jnp.signbit(x)


@row(uint32([3, 7]))
def random_numbers_from_a_key(key):
    return jax.random.uniform(key, [5])


@row(noise(3, 4, 5, open=[0]), noise(3, 1, open=[0]), int32(-2))
def moving_entries(x, y, at):
    pads = lax.pad(x, 0.5, [(1, 0, 1), (-1, 2, 0), (2, -3, 2)]), jnp.pad(x, ((0, 0), (1, 2), (0, 0)), "reflect")
    slices = x[1:, ::2, 1:4], x[:, at], lax.dynamic_update_slice(x, x[:, :2, :1], (0, at + 3, at))
    spread = lax.broadcast_in_dim(y, (2, x.shape[0], 3), (1, 2)), jnp.tile(y, (2, 2)) + 1, y * jnp.ones((1, 4))
    return *pads, *slices, *spread, x.T[::-1].reshape(-1, 2), jnp.arange(x.shape[0]), jnp.concatenate([y, 2 * y])


@row(noise(2, 3, 4, 5, open=[0]), noise(5, 2, 4, 6, open=[1]))
def products(x, y):
    equations = "bnij,jbik->bnk", "bnij,jbik->bink", "bnij,jcik->nbck"
    layers = x @ weights(5, 3), jnp.einsum("bnij,jik->bnk", x, weights(5, 4, 2)), x[0, 0, 0] @ x[0, 0, 1]
    return *(jnp.einsum(equation, x, y) for equation in equations), *layers, jnp.outer(x[0, 0, 0], y[0, 0, 0])


@row(noise(2, 4, 4, 2, dtype="int8"), int8([[127, -128], [-128, 5]]))
def products_of_int8(x, y):
    kernel, layouts = jnp.tile(y, (2, 2, 1, 1)), ("NHWC", "HWIO", "NHWC")
    image = lax.conv_general_dilated(
        x, kernel, (1, 1), [(1, 0), (0, 1)], (2, 1), None, layouts, preferred_element_type="int32"
    )
    return jnp.dot(x, y, preferred_element_type="int32"), image


@row(noise(4, 4, 7, 6))
def convolutions(x):
    conv, pads = partial(lax.conv_general_dilated, x), [(1, 2), (0, 1)]
    return (
        conv(weights(6, 2, 3, 2), (2, 1), pads, rhs_dilation=(1, 2), feature_group_count=2),
        conv(weights(6, 4, 2, 2), (1, 1), pads, batch_group_count=2),
        conv(weights(3, 4, 3, 2), (1, 1), [(2, 3), (-1, 0)], lhs_dilation=(2, 3)),
        conv(weights(3, 4, 3, 2), (2, 1), [(-1, 1), (1, -2)], lhs_dilation=(2, 1)),
        conv(weights(2, 7, 3, 2), (1, 1), "SAME", dimension_numbers=("HWCN", "WIOH", "CWNH")),
        lax.conv_general_dilated(x[0, 0], weights(2, 6), (), ()),
        lax.conv_general_dilated(x[None, None], weights(2, 1, 2, 2, 3, 2), (2, 1, 1, 2), "VALID"),
    )


@row(noise(2, 2, 9, open=[0, 2]))
def windows_on_an_open_length(x):
    pools = [
        lax.reduce_window(x, start, op, (1, 1, 3), (1, 1, 2), "SAME") for start, op in ((-INF, lax.max), (0.0, lax.add))
    ]
    return lax.conv(x, weights(3, 2, 4), (2,), "SAME"), *pools, jnp.cumsum(x, 2), lax.cummax(x, 2, reverse=True)


@row(noise(2, 5, 6, 3))
def windows(x):
    def window(start, op, *arguments, of=x, **options):
        return lax.reduce_window(of, start, op, *arguments, **options)

    def best(a, b):
        return lax.max(a[0], b[0]), lax.select(a[0] > b[0], a[1], b[1])

    return (
        window(-INF, lax.max, (1, 3, 2, 1), (1, 2, 2, 1), "SAME"),
        window(0.0, lax.add, (1, 1, 3, 2), (1, 1, 2, 1), "SAME"),
        window(0.0, lax.add, (2, 3), (1, 2), [(2, 0), (-1, 1)], of=x[0, :, :, 0]),
        window(INF, lax.min, (2, 2, 1, 2), (1, 1, 2, 1), [(0, 1)] * 4, (1, 2, 1, 1), (1, 1, 1, 2)),
        *window((-INF, 0.0), best, (1, 2, 2, 1), (1, 2, 2, 1), "VALID", of=(x, 2 * x)),
        jnp.cumprod(x, 1),
        lax.cumsum(x, 2, reverse=True),
    )


@row(noise(3, 5, 4, open=[0]), int32([[0, 4], [-1, 7], [2, 2]]))
def gathers(x, at):
    numbers = lax.GatherDimensionNumbers(offset_dims=(0, 2), collapsed_slice_dims=(0,), start_index_map=(2, 1))
    return (
        jnp.take(x, at, axis=1),
        x[:, at[:, 0], at[:, 1]],
        x[at[0], 1:3],
        jnp.take(weights(5, 3), at.astype("uint8"), axis=0, mode="clip"),
        lax.gather(x, at, numbers, (1, 2, 3), mode="clip"),
    )


@row(noise(3, 5, 4, open=[0]), noise(3, 2, 4, dtype="int32", low=-5, high=6, open=[0]))
def gathers_and_scatters_with_a_batch(x, at):
    windows = jax.vmap(lambda row, start: lax.dynamic_slice(row, start, (2, 3)), in_axes=(0, 0), out_axes=1)
    added = jax.vmap(lambda row, places: row.at[places].add(1.0))
    return jnp.take_along_axis(x, at, 1), windows(x, at[:, :, 0]), added(x, at[:, 0])


@row(noise(5, 4), int32([1, 4, 1, 9]), noise(4, 4))
def scatters(x, at, news):
    numbers = lax.ScatterDimensionNumbers((0, 2), (), (0,))
    return (
        x.at[at].add(news), x.at[at].max(news), x.at[at].mul(news), x.at[at[1:], at[:3] - 1].set(news[0, 1:]),
        x.at[:, at].min(0.25), (x > 0).at[at].max(news > 0), x.at[at].apply(jnp.sin), x.at[at].subtract(news),
        x.at[at[:2]].subtract(news[:2], unique_indices=True),
        lax.scatter_add(x, at[:, None], news[:2, :, None] * news[:2, None, :3], numbers),  # a window is partly outside
    )  # fmt: skip


@row(noise(3, 7, 2, open=[0]))
def reductions(x):
    def both(a, b):
        return a[0] + b[0], lax.max(a[1], b[1])

    plain = x.sum((0, 2)), x.prod(1), x.min(), x.mean(0), x.var(1), lax.reduce(x, 1.0, lax.max, (1,))
    return *plain, *lax.reduce((x, x), (0.0, -INF), both, (1, 2)), lax.reduce(x > 0, False, lax.bitwise_xor, (1,))


@row(noise(5, 2, dtype="int32", open=[0]))
def any_reduction_of_an_open_size(x):
    return lax.reduce(x, 0, lax.bitwise_xor, (0,))


TIES = float32([[1, NAN, 3, INF, NAN, -0.0], [2, 0, -0.0, 2, -INF, 0], [-INF] * 6])


@row(case(TIES).operands[0]._replace(open=(0,)), uint8([[3, 200, 3, 0, 255, 0]] * 3))
def extremes_and_orders(x, y):
    positions = jnp.argmax(x, 1), jnp.argmin(x, 1), jnp.argmax(x, 0), jnp.argmin(y, 1), jnp.argmax(y > 3, 1)
    orders = jnp.argsort(x), jnp.argsort(x, 0), jnp.argsort(y, descending=True), jnp.sort(x), jnp.lexsort((x[0], y[0]))
    return *positions, *orders, *lax.top_k(y.astype("float32"), 3)


@row(noise(2, 4, 3, open=[0]), int32(2))
def branches_and_loops(x, n):
    def step(state, entry):
        return jnp.tanh(state @ weights(3, 3) + entry), state.sum(-1)

    ways = jnp.sin, jnp.cos, jnp.negative
    return (
        *lax.scan(step, jnp.zeros_like(x[:, 0]), x.swapaxes(0, 1), reverse=True),
        lax.cond(x.sum() > 0, jnp.exp, jnp.abs, x),
        lax.switch(n - 1, ways, x),
        lax.fori_loop(0, n, lambda at, total: total * 2 + at, x),
    )


@row(noise(2, 65))
def large_constants(x):
    halves = jnp.take(noise(4099, dtype="float16").array, x.argmax(1)).astype("float32")
    return halves, x @ weights(65, 67) @ weights(67, 63), jnp.take(noise(4099, dtype="int8").array, x.argmax(1))


@row(noise(2, 8))
def spectra(x):
    return jnp.abs(jnp.fft.rfft(x)), jnp.fft.irfft(jnp.fft.rfft(x) * 2j), jnp.fft.ifft(jnp.fft.fft2(x + 1j)).imag


@row(noise(2, 3), native_serialization_platforms=["cuda", "cpu"])
def several_platforms(x):
    return lax.platform_dependent(x, cpu=jnp.sin, default=jnp.cos)


@each(ROWS)
def test_exports(row, target):
    assert_same_results(jax_model(row), target, rtol=2e-5, atol=1e-5)


BY_SIZE = """
func.func @main(%x: tensor<2x5xf32>, %k: tensor<1x2x1xf32>) -> (tensor<2x5xf32>, tensor<2x5xf32>, tensor<2x4x1xf32>) {
  %sorted = "stablehlo.sort"(%x) <{dimension = 1 : i64, is_stable = true}> ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %p = stablehlo.abs %a : tensor<f32>
    %q = stablehlo.abs %b : tensor<f32>
    %less = stablehlo.compare GT, %p, %q : (tensor<f32>, tensor<f32>) -> tensor<i1>
    stablehlo.return %less : tensor<i1>
  }) : (tensor<2x5xf32>) -> tensor<2x5xf32>
  %mapped = "stablehlo.map"(%x, %sorted) <{dimensions = array<i64: 0, 1>}> ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %c = stablehlo.subtract %a, %b : tensor<f32>
    stablehlo.return %c : tensor<f32>
  }) : (tensor<2x5xf32>, tensor<2x5xf32>) -> tensor<2x5xf32>
  %image = stablehlo.reshape %x : (tensor<2x5xf32>) -> tensor<2x5x1xf32>
  %flipped = stablehlo.convolution(%image, %k) dim_numbers = [b, 0, f]x[o, 0, i]->[b, 0, f], window = {reverse = [true]}
    {batch_group_count = 1 : i64, feature_group_count = 1 : i64}
    : (tensor<2x5x1xf32>, tensor<1x2x1xf32>) -> tensor<2x4x1xf32>
  return %sorted, %mapped, %flipped : tensor<2x5xf32>, tensor<2x5xf32>, tensor<2x4x1xf32>
}"""
BY_HAND = case(
    float32([[1, -3, 3, 0, -1], [2, 2, -2, 5, -7]]),
    noise(1, 2, 1),
    text=BY_SIZE,
    results=[("float32", (2, 5)), ("float32", (2, 5)), ("float32", (2, 4, 1))],
)


def test_forms_that_jax_does_not_write(target):
    assert_same_results(module_model(BY_HAND), target)
