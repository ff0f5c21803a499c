"""Giving the channels of a tensor like ranges, so that one set of steps suits them all.

A layer divides each channel of its result by a factor, and the next layers multiply by it again, in their weights. That
is free where the ops between pass factors on, as a ReLU does. A swish x * gate(x) passes them on too if its gate gets
the true x. That takes more ops, so it is done only where it pays.
"""

from __future__ import annotations

import numpy as np

from tensorferry.ir import Array, Block, Op, Value
from tensorferry.quantizer import kinds
from tensorferry.quantizer.building import before, made, replace, set_constant, weights_of
from tensorferry.quantizer.calibration import Calibration
from tensorferry.quantizer.kinds import LAYERS, WEIGHTS
from tensorferry.quantizer.ranges import HEADROOM, rounding_noise
from tensorferry.quantizer.readers import Bounds, gate_of
from tensorferry.quantizer.regions import Region, can_be_rescaled, for_weights, region_from
from tensorferry.quantizer.running import channels_of
from tensorferry.quantizer.steps import MOST_WEIGHT
from tensorferry.quantizer.work import whole_work, widening_work, work_on

_STEPS = 255  # factors are multiples of 1/255, so that an int8 constant holds them exactly
_POWERS = (0.25, 0.5, 0.75, 1)  # of the factors that are tried; 1 equalizes fully
_NEGLIGIBLE = 0.1  # no channel is magnified once its noise is this share of an average one's
_PRICE = 0.03  # the share of the model's work that is worth spending to remove a squared error of 1
_WIDE_NOISE = (1.5 * HEADROOM / 128) ** 2  # of int16, as a share of that of int8


def equalize(body: Block, seen: Calibration) -> dict[Value, Bounds]:
    """Rescale the layers. Returns, for the input of each swish, the bounds beyond which its value no longer matters."""
    price, chosen, bounds = _PRICE * whole_work(body, seen.sizes), [], {}
    for op in body:
        if (
            op.kind in LAYERS
            and can_be_rescaled(op)
            and op.operands[WEIGHTS].use_count == 1
            and channels_of(op.result) > 1
        ):
            swish = _swish_of(op.result)
            if (region := region_from(op.result, swish)) and (factors := _best(region, swish, price, seen)).min() < 1:
                chosen.append((op, region, swish, factors))
    for op, region, swish, factors in chosen:
        for value in region.tensors:
            value.source = None  # it no longer equals the source's tensor
        _, position, axis = LAYERS[op.kind]
        set_constant(op, WEIGHTS, weights_of(op) / factors.reshape(-1, *[1] * (op.operands[WEIGHTS].rank - 1 - axis)))
        if (bias := kinds.bias_of(op)) is not None:
            set_constant(op, position, bias / factors)
        if swish:
            bounds[op.result] = seen.useful[op.result].low / factors, seen.useful[op.result].high / factors
            factors = _gate_on_true_values(swish, factors)
        for reader in region.readers:
            set_constant(reader, WEIGHTS, weights_of(reader) * for_weights(reader, factors))
    return bounds


def _swish_of(x: Value) -> Op | None:
    """A HARD_SWISH, or the LOGISTIC of x * sigmoid(x), if that is all that reads the tensor."""
    if len(x.users) == 1:
        return next((op for op in x.users if op.kind == "HARD_SWISH"), None)
    gate = next(filter(None, (gate_of(op, x) for op in x.users)), None)
    return gate if gate and len(x.users) == 2 and len(gate.result.users) == 1 else None


def _best(region: Region, swish: Op | None, price: float, seen: Calibration) -> Array:
    """The factors with the least cost in noise and work. Each is costed at int8 or int16, whichever is cheaper."""
    x, makers = region.tensors[0], [each.op for each in region.tensors if each.op]
    noise = np.sum([_noise(op.result, seen) for op in makers if op.kind not in kinds.MOVES], axis=0)
    widening = sum(widening_work(op, seen.sizes) for op in (*makers, *region.readers))
    is_hard = swish is not None and swish.kind == "HARD_SWISH"

    def cost(factors: Array) -> float:
        narrow = price * float(np.sum(noise * factors**2))
        wide = narrow * _WIDE_NOISE + widening
        weights = price * sum(_weight_noise(reader, factors, seen) for reader in region.readers)
        if swish is None or factors.min() == 1:
            return weights + min(narrow, wide)
        # Once a hard swish is no longer one table, int16 costs little more than int8.
        return weights + work_on(seen.sizes[x]) + (wide if is_hard else min(narrow, wide))

    reaches = np.abs(seen.extremes.of_channels(x).clip(*seen.useful[x])).max(axis=0)
    return min([np.ones(len(reaches), np.float32), *_options(reaches, noise)], key=cost)


def _noise(value: Value, seen: Calibration) -> Array:
    """The output error that each channel causes when it is rounded to int8."""
    return seen.sensitivity.to_int8(value) * rounding_noise(seen.extremes.range_of(value).within(seen.useful[value]))


def _options(reaches: Array, noise: Array) -> list[Array]:
    """The sets of factors to try. A channel with negligible noise is left alone: it may be louder on other data."""
    if not reaches.any():
        return []
    shares = reaches / reaches.max()
    enough = np.sqrt((_NEGLIGIBLE * np.mean(noise * shares**2) + 1e-30) / (noise + 1e-30))
    factors = np.maximum(shares, enough).clip(max=1)
    return [(np.ceil(factors**power * _STEPS).clip(1) / _STEPS).astype(np.float32) for power in _POWERS]


def _weight_noise(layer: Op, factors: Array, seen: Calibration) -> float:
    """Small factors make small weights, which a layer that mixes channels then rounds more coarsely."""
    weights, inputs = weights_of(layer), seen.inputs.get(layer.operands[WEIGHTS])
    if not (inputs and inputs.rows) or weights.shape[-1] != len(factors) or layer.kind == "DEPTHWISE_CONV_2D":
        return 0
    steps = (np.abs(weights) * factors).reshape(len(weights), -1).max(axis=1) / MOST_WEIGHT
    variance = np.sum(inputs.variances(len(factors)) / factors**2)
    return float(np.sum(seen.sensitivity.of_channels(layer.result) * steps**2) * variance / 12)


def _gate_on_true_values(swish: Op, factors: Array) -> Array:
    """Undo the factors before the swish's gate. Returns the factors that the next layers must multiply by."""
    x = swish.operands[0]
    with before(swish):
        restored = made("MUL", x, x, factors)
        if swish.kind == "LOGISTIC":
            swish.set_operands([restored])
            return factors
        replace(swish, made("MUL", x, x, made("ADD", x, restored, 3.0, fused_activation_function="RELU6")))
    return factors / np.float32(6)
