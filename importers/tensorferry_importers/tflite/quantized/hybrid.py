"""Dynamic-range ops: float tensors, int8 weights, and an input that is quantized anew for each product.

Such an op first gets its float lowering, on dequantized weights. Each product with those is then done in integers.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from tensorferry import ops as core
from tensorferry.ir import Op, Value
from tensorferry.ir.types import f32, i8, i32
from tensorferry.ops.definition import CORE_OPS, offer_sizes
from tensorferry.ops.windows import no_padding, pad_amounts, padded_image, spans
from tensorferry_importers.tflite.quantized.tensors import Encoding
from tensorferry_importers.tflite.quantized.weights import ahead_of, laid_out, spelled_out

_PRODUCTS = (core.conv.name, core.conv_transpose.name, core.dense.name, core.matmul.name)


def is_asymmetric(op: Op) -> bool:
    """Whether the input gets a zero point. Convolutions have no option for that."""
    if op.name == "tfl.CONV_2D":
        x, weights = op.operands[:2]
        is_grouped = x.type.shape is not None and x.shape[-1] != weights.shape[-1]
        return is_grouped or len(set(Encoding(weights.type).scales.tolist())) > 1
    return bool(op.attrs.get("asymmetric_quantize_inputs", "CONV" in op.name))


def _symmetric(x: Value, axes: tuple[int, ...]) -> tuple[Value, Value, None]:
    reach = core.reduce_max(core.abs_(x), axes=axes, keep=True)
    reach = core.select(core.equal(reach, 0), core.scalar(127, f32), reach)
    return core.round_half_away(core.mul(x, core.div(127, reach))), core.div(reach, 127), None


def _asymmetric(x: Value, axes: tuple[int, ...]) -> tuple[Value, Value, Value]:
    low = core.minimum(core.reduce_min(x, axes=axes, keep=True), 0)
    reach = core.sub(core.maximum(core.reduce_max(x, axes=axes, keep=True), 0), low)
    reach = core.select(core.equal(reach, 0), core.scalar(255, f32), reach)
    scale, zero_point = core.div(reach, 255), core.round_half_away(core.sub(-128, core.mul(core.div(low, reach), 255)))
    steps = core.round_half_away(core.add(zero_point, core.mul(x, core.reciprocal(scale))))
    return core.clamp(steps, low=-128, high=127), scale, zero_point


def _without_padding(x: Value, weights: Value, attrs: dict[str, Any]) -> tuple[Value, dict[str, Any]]:
    """Pad a convolution's input before it is quantized, since its zero point is known only when the model runs."""
    pads = pad_amounts(
        x.shape[1:-1], spans(weights.shape[1:-1], attrs["dilations"]), attrs["strides"], attrs["padding"]
    )
    return padded_image(x, pads, 0), attrs | {"padding": no_padding(x.rank - 2)}


def _integer_product(product: Op, weights: Value, scales: tuple[float, ...], asymmetric: bool) -> Value:
    x, _, *bias = product.operands
    multiply, attrs = CORE_OPS[product.name], product.attrs | {"zero_points": (0, 0)}
    if asymmetric and multiply is core.conv:
        x, attrs = _without_padding(x, weights, attrs)
    axes = (x.rank - 1,) if multiply in (core.dense, core.matmul) else tuple(range(1, x.rank))
    steps, scale, zero_point = (_asymmetric if asymmetric else _symmetric)(x, axes)
    sums = multiply(core.cast(steps, to=i8), weights, **attrs)
    if zero_point and multiply is core.conv_transpose:  # which weights reach a cell depends on its place
        sums = core.sub(sums, multiply(core.broadcast_to(core.cast(zero_point, to=i8), x.shape), weights, **attrs))
    elif zero_point:
        inputs = (weights.rank - 2,) if multiply is core.matmul else tuple(range(1, weights.rank))
        totals = core.reduce_sum(core.cast(weights, to=i32), axes=inputs, keep=multiply is core.matmul)
        sums = core.sub(sums, core.mul(core.cast(zero_point, to=i32), totals))
    # The `abs` changes nothing. It keeps ONNX Runtime from a fusion that takes one scale for all rows.
    result = core.mul(core.cast(sums, to=f32), core.abs_(core.mul(scale, core.const(np.squeeze(scales), f32))))
    return core.add(result, bias[0]) if bias else result


def multiply_in_integers(weights: Value, asymmetric: bool) -> None:
    """Replace the products with these dequantized weights. Whatever else reads them gets floats, as in LiteRT."""
    if weights.op is None or weights.op.block is None:  # they were part of a guess at a loop's types
        return
    for form in laid_out(weights):
        assert form.op
        for user in list(form.users):
            outputs = form.rank - 1 if user.name == core.matmul.name else 0
            if user.name in _PRODUCTS and user.operands[1] is form and form.op.attrs["axis"] in (None, outputs):
                with ahead_of(user):
                    offer_sizes(user.operands)
                    result = _integer_product(user, form.op.operands[0], form.op.attrs["scales"], asymmetric)
                user.result.replace_with(result)
                user.erase()
        if any(user.is_used for user in form.users):
            with ahead_of(form.op):
                form.replace_with(spelled_out(form))
