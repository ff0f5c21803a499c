"""The table of lowerings."""

from __future__ import annotations

from functools import cache

from tensorferry.rewrite.passes import import_all
from tensorferry.rewrite.rules import Rules


def lowering_name(op_name: str) -> str:
    """What --disable calls it: TFMatMul for tf.MatMul, TFLConv2D for tfl.CONV_2D."""
    dialect, _, kind = op_name.partition(".")
    return dialect.upper() + (kind.title() if kind.isupper() and dialect == "tfl" else kind).replace("_", "")


lowers = Rules(lowering_name)


@cache
def load_lowerings(dialect: str) -> None:
    import_all("tensorferry_importers.shared")
    import_all(f"tensorferry_importers.{ {'tf': 'tensorflow', 'tfl': 'tflite'}[dialect] }.lowerings")
