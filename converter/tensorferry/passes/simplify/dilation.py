"""TensorFlow writes a dilated convolution as a plain one between SpaceToBatchND and BatchToSpaceND."""

from __future__ import annotations

from typing import Any, NamedTuple

from tensorferry import ops as core
from tensorferry.ir import Op, Value
from tensorferry.ir.sizes import is_static
from tensorferry.ops.definition import CORE_OPS, offer_sizes, partial_of
from tensorferry.rewrite.constraints import has_one_use, splat_of
from tensorferry.rewrite.patterns import Match, pattern

_PER_CHANNEL = ("core.cast", "core.clamp", "core.rescale")  # a fused activation, or the end of a quantized layer
_RESHAPES = ("core.reshape", "core.squeeze", "core.unsqueeze")


class _Layer(NamedTuple):
    x: Value
    conv: Op
    attrs: dict[str, Any]  # of the dilated convolution
    unit_axes: tuple[int, ...]  # a 1-D convolution is written as a 2-D one, with an axis of size 1
    steps: list[Op]  # those between the convolution and the root


def _unit_axes(low: Value, high: Value) -> tuple[int, ...] | None:
    """The spatial axis that a reshape between the two adds, if that is all it does."""
    for axis in range(1, high.rank - 1):
        if high.shape == core.replaced(low.shape, axis, 1, *low.shape[axis : axis + 1]):
            return (axis,)
    return None


def _layer(root: Op) -> _Layer | None:
    value = root.operands[0]
    steps: list[Op] = []
    while (step := value.defined_by(*_PER_CHANNEL, *_RESHAPES)) and has_one_use(value):
        value = step.operands[0]
        steps.insert(0, step)
    conv = value.defined_by(core.conv.name)
    if conv is None or not has_one_use(value) or set(conv.attrs["strides"]) != {1}:
        return None
    widening = conv.operands[0].defined_by(*_RESHAPES)
    spreading = (widening or conv).operands[0].defined_by("core.space_to_batch")
    if spreading is None or spreading.attrs["block"] != root.attrs["block"]:
        return None
    unit_axes = _unit_axes(spreading.result, conv.operands[0]) if widening else ()
    reshapes = [_unit_axes(step.result, step.operands[0]) for step in steps if step.name in _RESHAPES]
    if unit_axes is None or reshapes != ([unit_axes] if widening else []):
        return None
    attrs = _dilated(spreading, conv, root, unit_axes)
    steps = [step for step in steps if step.name in _PER_CHANNEL]
    return _Layer(spreading.operands[0], conv, attrs, unit_axes, steps) if attrs else None


def _dilated(spreading: Op, conv: Op, root: Op, unit_axes: tuple[int, ...]) -> dict[str, Any] | None:
    """What only fills up the last block is cropped again, so the padding is known even where the sizes are open."""
    x, *added, fill = spreading.operands
    block = list(root.attrs["block"])
    if splat_of(fill) != (conv.attrs["zero_points"] or (0,))[0] or len(block) != x.rank - 2:
        return None
    known: list[Any] = [partial_of(amounts) for amounts in (*added, *root.operands[1:])]
    if any(amounts is None for amounts in known):
        return None
    before, after = ((pads - crops).tolist() for pads, crops in zip(known[:2], known[2:]))
    for axis in unit_axes:
        for sizes, neutral in ((block, 1), (before, 0), (after, 0)):
            sizes.insert(axis - 1, neutral)
    axes = zip(block, before, after, conv.attrs["padding"])
    padding = tuple((first + inner[0] * gap, last + inner[1] * gap) for gap, first, last, inner in axes)
    if not all(is_static(pair) and min(pair) >= 0 for pair in padding):
        return None
    dilations = tuple(gap * inner for gap, inner in zip(block, conv.attrs["dilations"]))
    return conv.attrs | {"padding": padding, "dilations": dilations}


@pattern(Match("core.batch_to_space"), provided=_layer)
def fuse_dilated_conv(root: Op) -> Value:
    """Make one dilated convolution of SpaceToBatchND, a convolution and BatchToSpaceND."""
    layer = _layer(root)
    assert layer
    offer_sizes([layer.x])
    result = core.conv.create((core.unsqueeze(layer.x, axes=layer.unit_axes), *layer.conv.operands[1:]), layer.attrs)
    for step in layer.steps:
        result = CORE_OPS[step.name].create((result,), dict(step.attrs))
    return core.squeeze(result, axes=layer.unit_axes)
