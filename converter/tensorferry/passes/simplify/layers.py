"""Folding what stands around a convolution or a dense layer into it. A batch norm arrives as a product and a sum."""

from __future__ import annotations

from typing import Any

from tensorferry import ops as core
from tensorferry.ir import Op, Value
from tensorferry.ops.definition import CORE_OPS
from tensorferry.passes.channels import folded, per_channel
from tensorferry.rewrite.builders import cloned
from tensorferry.rewrite.constraints import has_one_use, is_constant, is_float_constant, splat_of, static_at
from tensorferry.rewrite.patterns import Capture, Match, pattern


def _has_float_constants(layer: Op) -> bool:
    return all(map(is_float_constant, layer.operands[1:]))


LAYER = Match(
    (core.conv, core.conv_transpose, core.dense), where=[has_one_use, _has_float_constants, static_at(-1)], name="layer"
)
AMOUNT = Capture("amount", where=[is_float_constant])


def _channels(layer: Op, amount: Value) -> Any:
    return per_channel(amount, int(layer.result.shape[-1]), layer.result.rank)


def _fits(root: Op, layer: Op, amount: Value) -> bool:
    return _channels(layer, amount) is not None


def _taken_in(root: Op, layer: Op, amount: Value) -> Op:
    x, weights, *own = layer.operands
    scale, bias = folded(root.kind, _channels(layer, amount), core.constant(own[0]) if own else None)
    if scale is not None:
        weights = core.mul(weights, core.const(scale.reshape(-1, *[1] * (weights.rank - 1))))
    return cloned(layer, x, weights, *(() if bias is None else [core.const(bias)]))


@pattern(Match(core.add, LAYER, AMOUNT, any_order=True), Match(core.sub, LAYER, AMOUNT), provided=_fits)
def fold_bias(root: Op, layer: Op, amount: Value) -> Op:
    """Add a constant that follows a layer to the layer's bias."""
    return _taken_in(root, layer, amount)


@pattern(Match(core.mul, LAYER, AMOUNT, any_order=True), provided=_fits)
def fold_scale(root: Op, layer: Op, amount: Value) -> Op:
    """Multiply a layer's weights and bias by the constant that its result is multiplied by."""
    return _taken_in(root, layer, amount)


def _keeps_channels(root: Op, view: Op, amount: Value) -> bool:
    layer = view.operands[0].defined_by(core.conv.name, core.conv_transpose.name, core.dense.name)
    if layer is None or not (has_one_use(layer) and _has_float_constants(layer) and static_at(-1)(view)):
        return False
    return (
        view.result.shape[-1] == layer.result.shape[-1]
        and root.result.rank == view.result.rank
        and _fits(root, layer, amount)
    )


VIEW = Match((core.reshape, core.squeeze), where=[has_one_use], name="view")


@pattern(Match((core.add, core.mul), VIEW, AMOUNT, any_order=True), provided=_keeps_channels)
def apply_before_reshape(root: Op, view: Op, amount: Value) -> Op:
    """Bring a bias or a scale next to its layer, past the reshape that ends a 1-D convolution or a tensordot."""
    return cloned(view, CORE_OPS[root.name](view.operands[0], amount), *view.operands[1:])


def _pads_like_conv(root: Op, pad: Op) -> bool:
    _, before, after, fill = pad.operands
    if root.attrs["padding"] == "same" or not (is_constant(before) and is_constant(after)):
        return False
    zero_points = root.attrs["zero_points"]
    neutral = splat_of(fill) == (zero_points[0] if zero_points else 0)
    return neutral and not any(core.integers(amounts)[axis] for amounts in (before, after) for axis in (0, -1))


_PADDED, _WEIGHTS = Match(core.pad, name="pad"), Capture("weights")


@pattern(
    Match(core.conv, _PADDED, _WEIGHTS), Match(core.conv, _PADDED, _WEIGHTS, Capture("bias")), provided=_pads_like_conv
)
def fold_pad(root: Op, pad: Op) -> Op:
    """Let a convolution do the zero padding of its input itself. A pool cannot, since it leaves padding out."""
    x, before, after, _ = pad.operands
    added = zip(core.integers(before)[1:], core.integers(after)[1:], root.attrs["padding"])
    return cloned(root, x, *root.operands[1:], padding=tuple((a + own[0], b + own[1]) for a, b, own in added))
