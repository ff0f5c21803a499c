"""The integers behind the ranges and the weights of quantization-aware training."""

import numpy as np
import pytest

from tensorferry.ops.fake_quant import on_grid, trained_range
from tests.support.cases import case, const, float32, noise, tf_model
from tests.support.targets import converted

RANGES = {
    "eight bits": ("FakeQuantWithMinMaxVars", case(noise(50), const(-0.7), const(1.3))),
    "narrow": ("FakeQuantWithMinMaxArgs", case(noise(50), min=-0.2, max=1.0, narrow_range=True)),
    "four bits": ("FakeQuantWithMinMaxArgs", case(noise(50), min=0.0, max=1.5, num_bits=4)),
    "per channel": (
        "FakeQuantWithMinMaxVarsPerChannel",
        case(noise(20, 2), const(float32([-1, -0.1])), const(float32([0.5, 1]))),
    ),
    "symmetric": ("QuantizeAndDequantizeV2", case(noise(50), const(-1.0), const(0.5), range_given=True)),
}


def range_of(model):
    (op,) = converted(model.data, "core", **model.options).walk("core.fake_quant")
    return trained_range(op)


@pytest.mark.parametrize(("op", "row"), RANGES.values(), ids=RANGES)
def test_a_trained_range_gives_tensorflows_values(op, row):
    model = tf_model(op, row)
    (scales, zero_points, _), bounds = range_of(model)
    stored = np.clip(np.rint(model.calls[0][0] / scales) + zero_points, *bounds)
    assert -128 <= bounds[0] < bounds[1] <= 127
    np.testing.assert_allclose((stored - zero_points) * scales, model.expected[0][0], rtol=1e-6)


def test_a_range_of_nine_bits_is_no_int8():
    assert range_of(tf_model("FakeQuantWithMinMaxArgs", case(noise(5), num_bits=9))) is None


def test_weights_on_a_grid_are_found_after_a_batch_norm():
    integers = np.random.default_rng(0).integers(-90, 90, (4, 30))
    integers[0, 0], integers[1, 0], integers[2, 0], integers[3] = 127, -101, 97, 0
    steps = float32([0.01, 0.3, 7, 1])
    weights = (float32(integers) * float32(0.37)) * (steps / float32(0.37))[:, None]
    assert on_grid(weights, 0).scales[:3] == pytest.approx(steps[:3], rel=1e-6)
    assert on_grid(weights, None) is None
    assert on_grid(noise(4, 30).array, 0) is None
