"""Ops that LiteRT has for int8 alone, or that are costly on int16, written with others."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping

from tensorferry.ir import Block, Op, Symbol, Value
from tensorferry.ir.types import f32
from tensorferry.lowering.walk import ACTIVATION
from tensorferry.quantizer import kinds
from tensorferry.quantizer.building import before, made, replace, set_constant, weights_of
from tensorferry.quantizer.integers import Plan
from tensorferry.quantizer.kinds import WEIGHTS
from tensorferry.quantizer.regions import Region, region_from
from tensorferry.quantizer.steps import Range
from tensorferry_exporters.tflite.table import constant, numbers, operator


class _Parts:
    """Builds the parts of one op, and notes how far the result of each can reach."""

    def __init__(self, op: Op, plan: Plan) -> None:
        self._op, self._wide, self._ranges = op, plan.wide, plan.wide_ranges
        self.reach = plan.wide_ranges[op.result].reach

    def reach_of(self, value: Value) -> float:
        return (self._ranges[value] if value.constant is None else Range.of(value.constant)).reach

    def __call__(self, kind: str, reach: float, *operands: Value | float, **options: object) -> Value:
        result = made(kind, self._op.result, *operands, **options)
        assert result.op
        self._wide.add(result.op)
        self._ranges[result] = Range(-reach, reach)
        return result


def _six_hard_swishes(part: _Parts, x: Value, times: int = 1) -> Value:
    return part("MUL", times * part.reach, x, part("ADD", 6, x, 3.0, fused_activation_function="RELU6"))


def _hard_swish(part: _Parts, x: Value) -> Value:
    return part("MUL", part.reach, _six_hard_swishes(part, x, 6), 1 / 6)


def _prelu(part: _Parts, x: Value, alpha: Value) -> Value:
    reach = part.reach_of(x)
    falling = part("MUL", part.reach, part("MINIMUM", reach, x, 0.0), alpha)
    return part("ADD", part.reach, part("RELU", part.reach, x), falling)


def _elu(part: _Parts, x: Value) -> Value:
    curve = part("EXP", 1, part("MINIMUM", part.reach_of(x), x, 0.0))
    return part("ADD", part.reach, part("RELU", part.reach, x), part("SUB", 1, curve, 1.0))


def _squared_difference(part: _Parts, a: Value, b: Value) -> Value:
    difference = part("SUB", math.sqrt(part.reach), a, b)
    return part("MUL", part.reach, difference, difference)


def _clamp(low: float) -> Callable[[_Parts, Value], Value]:
    return lambda part, x: part("MINIMUM", 1, part("MAXIMUM", part.reach_of(x), x, low), 1.0)


_RULES: Mapping[str, Callable[..., Value]] = {
    "ELU": _elu,
    "HARD_SWISH": _hard_swish,
    "PRELU": _prelu,
    "RELU_0_TO_1": _clamp(0.0),
    "RELU_N1_TO_1": _clamp(-1.0),
    "SQUARED_DIFFERENCE": _squared_difference,
}


def can_be_wide(op: Op) -> bool:
    return op.kind not in kinds.ONLY_INT8 or op.kind in _RULES


def widen(body: Block, plan: Plan) -> None:
    """Rewrite those of the wide ops that need it. The plan gains the new ops and their ranges."""
    for op in [op for op in body if op.kind in _RULES and op in plan.wide]:
        region = region_from(op.result) if op.kind == "HARD_SWISH" else None
        if region:
            _magnify(region, 6, plan)
        with before(op):
            part = _Parts(op, plan)
            result = _six_hard_swishes(part, op.operands[0]) if region else _RULES[op.kind](part, *op.operands)
        plan.ranges[result] = plan.ranges[op.result]
        replace(op, result)
    kernels: dict[Value, Value] = {}
    for op in body.walk("tfl.FULLY_CONNECTED") if plan.is_for_exact else ():
        if op in plan.wide and (sizes := op.result.type.known_sizes) is not None and sizes.count(None) <= 1:
            with before(op):
                _as_convolution(op, [-1 if size is None else size for size in sizes], kernels, plan)


def _as_convolution(dense: Op, sizes: list[int], kernels: dict[Value, Value], plan: Plan) -> None:
    """Replace an int16 dense layer by a 1x1 convolution.

    LiteRT rounds the dense layer in float64, which integer ops can imitate only roughly and slowly.
    """
    x, weights, *bias = dense.operands
    outputs, inputs = weights.static_shape
    if weights not in kernels:
        kernels[weights] = constant(weights_of(dense).reshape(outputs, 1, 1, inputs), f32)
        plan.scales |= {kernels[weights]: plan.scales[weights]} if weights in plan.scales else {}
    shape = 1, 1, Symbol() if -1 in sizes else math.prod(sizes) // outputs
    row = operator("RESHAPE", [x, numbers([1, 1, -1, inputs])], [x.type.with_shape((*shape, inputs))])
    options = {"padding": "VALID", "stride_h": 1, "stride_w": 1, ACTIVATION: dense.attrs.get(ACTIVATION, "NONE")}
    layer = operator(
        "CONV_2D", [row.result, kernels[weights], *bias], [x.type.with_shape((*shape, outputs))], **options
    )
    back = operator("RESHAPE", [layer.result, numbers(sizes)], [dense.result.type])
    plan.wide |= {row, layer, back}
    plan.wide_ranges[layer.result], plan.ranges[back.result] = plan.wide_ranges[dense.result], plan.ranges[dense.result]
    plan.wide_ranges[back.result] = plan.wide_ranges[dense.result]
    replace(dense, back.result)


def _magnify(region: Region, factor: float, plan: Plan) -> None:
    for value in region.tensors:
        value.source = None  # it no longer equals the source's tensor
        for ranges in plan.ranges, plan.wide_ranges:
            ranges[value] = Range(factor * ranges[value].low, factor * ranges[value].high)
    for layer in region.readers:
        old, new = layer.operands[WEIGHTS], set_constant(layer, WEIGHTS, weights_of(layer) / factor)
        if old in plan.scales:
            plan.scales[new] = plan.scales[old] / factor
