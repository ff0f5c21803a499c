"""The gradients, the rounding of weights and the cheapest cut, each against a plainer way to get the same."""

from itertools import product

import numpy as np
import pytest

from tensorferry import pipeline
from tensorferry.quantizer import digests
from tensorferry.quantizer.cut import SINK, SOURCE, source_side
from tensorferry.quantizer.gradients import RULES, SPLITS
from tensorferry.quantizer.kinds import LAYERS, is_activation
from tensorferry.quantizer.rounding import Inputs
from tensorferry.quantizer.steps import as_rows, from_rows
from tensorferry.quantizer.windows import Window
from tests.support.cases import case, const, noise
from tests.support.integer_kinds import ROWS
from tests.support.tflite import lite_model, run_lite

ROUGH = {"GELU": 0.1, "MIRROR_PAD": 1, "RESIZE_BILINEAR": 1}  # the last two differ at the edges of this small image
GRADIENT_ROWS = ROWS | {
    "GATHER": case(noise(2, 5, 4), const([[3, 0], [3, 1]]), axis=1),
    "CONV_2D": case(noise(1, 5, 6, 4), const(noise(6, 3, 2, 2)), const(noise(6)), stride_w=2, stride_h=1),
}


def only_op(model):
    module = pipeline.read(model.data)
    return module.main.body.arguments, module.main.body.results[0].op


@pytest.mark.parametrize("kind", [kind for kind in (*RULES, *SPLITS) if ROUGH.get(kind) != 1])
def test_gradients_are_the_slopes_of_the_real_kernels(kind):
    model, rng = lite_model(kind, GRADIENT_ROWS[kind]), np.random.default_rng(0)
    (arguments, op), (inputs,), (results,) = only_op(model), model.calls, model.expected
    arrays, seeds = dict(zip(arguments, inputs)), [rng.normal(size=each.shape).astype("f") for each in results]
    operands = [arrays.get(each, each.constant) for each in op.operands]
    found = SPLITS[kind](op, seeds, *operands) if kind in SPLITS else RULES[kind](op, seeds[0], results[0], *operands)
    moves = {each: rng.normal(size=arrays[each].shape).astype("f") / 2000 for each in filter(is_activation, arguments)}
    calls = [[x + sign * moves[each] if each in moves else x for each, x in arrays.items()] for sign in (1, -1)]
    wanted = sum(np.sum(seed * (up - down)) / 2 for seed, up, down in zip(seeds, *run_lite(model.data, calls)))
    terms = np.concatenate([np.ravel(g * moves[each]) for each, g in zip(op.operands, found) if each in moves])
    assert terms.sum() == pytest.approx(wanted, abs=ROUGH.get(kind, 0.01) * float(np.linalg.norm(terms)))


STRIDED = {"stride_w": 2, "stride_h": 1, "dilation_h_factor": 2}
LAYER_ROWS = {
    "groups": ("CONV_2D", (1, 12, 12, 8), (6, 3, 3, 4), STRIDED),
    "several blocks": ("CONV_2D", (1, 12, 12, 29), (4, 3, 3, 29), STRIDED | {"padding": "VALID"}),
    "depthwise": ("DEPTHWISE_CONV_2D", (1, 12, 12, 3), (1, 3, 5, 6), STRIDED | {"depth_multiplier": 2}),
    "dense": ("FULLY_CONNECTED", (50, 131), (9, 131), {}),
}


@pytest.mark.parametrize(("kind", "shape", "weights", "options"), LAYER_ROWS.values(), ids=LAYER_ROWS)
def test_rounding_by_effect_beats_the_nearest_steps(kind, shape, weights, options):
    rng, axis, weights = np.random.default_rng(0), LAYERS[kind].axis, noise(*weights).array
    calls = [[(3 + rng.normal() + rng.normal(size=shape) / 5).astype("f")] for _ in range(40)]

    def layer(weights, bias):
        return lite_model(kind, case(calls[0][0], const(weights), const(bias.astype("f")), **options))

    plain = layer(weights, zeros := np.zeros(weights.shape[axis]))
    inputs = Inputs(op := only_op(plain)[1])
    for (x,) in calls[:30]:
        inputs.add(digests.Patches(Window.of(op) if options else None, shape[-1], rng)(x))
    rounded = inputs.rounded()
    steps = as_rows(rounded.weights, axis) / rounded.scales[:, None]
    np.testing.assert_allclose(steps, np.rint(steps).clip(-127, 127), atol=1e-4)

    nearest = np.rint(as_rows(weights, axis) / rounded.scales[:, None]) * rounded.scales[:, None]
    models = layer(rounded.weights, -rounded.shift), layer(from_rows(nearest, weights.shape, axis), zeros)
    ours, theirs = (np.subtract(run_lite(each.data, calls[30:]), run_lite(plain.data, calls[30:])) for each in models)
    assert np.mean(ours**2) < np.mean(theirs**2) / 9


@pytest.mark.parametrize("seed", range(10))
def test_no_cut_is_cheaper(seed):
    rng = np.random.default_rng(seed)
    edges = [(int(a), int(b), rng.random()) for a, b in rng.integers(8, size=(30, 2))]

    def cost(side):
        return sum(weight for tail, head, weight in edges if tail in side and head not in side)

    sides = ({SOURCE, *(at for at, holds in enumerate(bits, 2) if holds)} for bits in product((0, 1), repeat=6))
    found = source_side(8, edges)
    assert SINK not in found
    assert cost(found) == pytest.approx(min(map(cost, sides)))
