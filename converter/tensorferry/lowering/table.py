"""The tables of lowerings: one for ordinary tensors, and one of kernels for quantized ones."""

from __future__ import annotations

from tensorferry.rewrite.rules import Rules


def lowering_name(op_name: str) -> str:
    """What --disable calls it: TFMatMul for tf.MatMul, TFLConv2D for tfl.CONV_2D."""
    dialect, _, kind = op_name.partition(".")
    has_one_case = dialect != "tf" and (kind.isupper() or kind.islower())
    return dialect.upper() + (kind.title() if has_one_case else kind).replace("_", "")


lowers = Rules(lowering_name)

# A kernel gets each operand with its scale and zero point, and returns the stored integers of its results. The walk
# applies the fused activation. A kernel has the name of the op's float lowering, so --disable turns both off.
kernels = Rules(lowering_name)
