"""Patterns around simulated quantization."""

from __future__ import annotations

from tensorferry import ops as core
from tensorferry.ir import Op, Value
from tensorferry.ops.definition import CORE_OPS, offer_sizes
from tensorferry.rewrite.constraints import splat_of
from tensorferry.rewrite.patterns import Match, pattern


def _pads_an_image_with_zeros(root: Op, pad: Op) -> bool:
    _, *amounts, fill = pad.operands
    only_convolved = all(user.name == core.conv.name and user.operands[0] is root.result for user in root.result.users)
    is_spatial = all(each.constant is not None and not each.constant[[0, -1]].any() for each in amounts)
    return only_convolved and is_spatial and root.attrs["zero_points"] == (splat_of(fill),)


@pattern(Match("core.dequantize", Match(core.pad, name="pad")), provided=_pads_an_image_with_zeros)
def pad_after_dequantize(root: Op, pad: Op) -> Value:
    """Bring the padding of a quantized image next to its convolution, which can then do it itself."""
    x, before, after, _ = pad.operands
    offer_sizes([x])
    floats = CORE_OPS[root.name](x, **root.attrs)
    return core.pad(floats, before, after, core.scalar(0, like=floats))
