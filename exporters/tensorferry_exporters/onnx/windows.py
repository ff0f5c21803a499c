"""Padding, as convolutions and pools state it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tensorferry import ops as core
from tensorferry.ir import Op, Value
from tensorferry.ops.windows import Padding, no_padding, pad_amounts, padded_image, spans
from tensorferry_exporters.onnx.table import legalizes


def padding_attributes(padding: Padding) -> dict[str, Any]:
    if padding == "same":
        return {"auto_pad": "SAME_UPPER"}
    return {"pads": tuple(amount for side in zip(*padding) for amount in side)}


def padded(x: Value, reach: Sequence[int], strides: Sequence[int], padding: Padding, fill: float) -> Value:
    """`x` with the padding of a window that reaches this far."""
    return padded_image(x, pad_amounts(x.shape[1:-1], reach, strides, padding), fill)


def lacks_auto_pad(op: Op) -> bool:
    """ONNX Runtime's SAME takes no dilation, and shifts a window that is shorter than its stride."""
    window = op.attrs.get("window") or op.operands[1].shape[1:-1]
    return op.attrs["padding"] == "same" and (
        max(op.attrs.get("dilations", [1])) > 1
        or any(size < stride for size, stride in zip(window, op.attrs["strides"]))
    )


@legalizes(core.conv, where=[lacks_auto_pad], expands=True)
def conv_after_padding(x: Value, weights: Value, bias: Value | None = None, **attrs: Any) -> Value:
    zero = attrs["zero_points"][0] if attrs["zero_points"] else 0
    x = padded(x, spans(weights.shape[1:-1], attrs["dilations"]), attrs["strides"], "same", zero)
    attrs["padding"] = no_padding(x.rank - 2)
    return core.conv(x, weights, bias, **attrs)
