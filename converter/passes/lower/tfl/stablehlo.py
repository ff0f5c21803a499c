"""The StableHLO builtins that are more than another name for a LiteRT op, and DILATE."""

from __future__ import annotations

from collections.abc import Sequence

from tensorferry import ops as core
from tensorferry.ir import Value
from tensorferry.ir.sizes import larger
from tensorferry.ir.types import boolean
from tensorferry.ops.shapes import merged
from tensorferry.passes.lower.table import lowers


@lowers("tfl.STABLEHLO_AND")
def and_(x: Value, y: Value) -> Value:
    return core.logical_and(x, y) if x.element is boolean else core.bitwise_and(x, y)


@lowers("tfl.STABLEHLO_SHIFT_LEFT")
def shift_left(x: Value, y: Value) -> Value:
    """A shift by the whole width or more leaves nothing."""
    amount = core.clamp(y, low=0, high=y.element.bits - 1)
    return core.select(core.equal(amount, y), core.shift_left(x, amount), core.scalar(0, like=x))


def _spread(x: Value, gaps: Sequence[int], fill: Value) -> Value:
    """Put as many fill values between neighbours as `gaps` says for each axis."""
    for axis, gap in enumerate(gaps):
        if gap:
            zeros = (0,) * (x.rank + 1)
            padded = core.pad(core.unsqueeze(x, axes=(axis + 1,)), zeros, core.replaced(zeros, axis + 1, gap), fill)
            x = core.narrow(merged(padded, axis, axis + 2), axis, 0, larger(x.shape[axis] * (gap + 1) - gap, 0))
    return x


@lowers("tfl.DILATE")
def dilate(x: Value, dilations: Value, fill: Value) -> Value:
    return _spread(x, [step - 1 for step in core.integers(dilations, "its dilations")], core.reshape(fill, ()))


@lowers("tfl.STABLEHLO_PAD")
def pad(
    x: Value,
    fill: Value,
    *,
    edge_padding_low: Sequence[int],
    edge_padding_high: Sequence[int],
    interior_padding: Sequence[int],
) -> Value:
    """A negative amount cuts entries off."""
    fill = core.reshape(fill, ())
    x = _spread(x, interior_padding, fill)
    counts = [size + low + high for size, low, high in zip(x.shape, edge_padding_low, edge_padding_high, strict=True)]
    x = core.pad(x, [max(low, 0) for low in edge_padding_low], [max(high, 0) for high in edge_padding_high], fill)
    return core.slice_(x, [max(-low, 0) for low in edge_padding_low], counts, axes=tuple(range(x.rank)))
