"""Integers behind a `dequantize`, for the ops that compute in floats."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tensorferry import ops as core
from tensorferry.ir import Builder, Op, Quantization, Value
from tensorferry.ir.types import i8, u8
from tensorferry.ops.definition import CORE_OPS, offer_sizes
from tensorferry.ops.quantization import dequantize
from tensorferry_importers.tflite.quantized.tensors import Encoded, is_quantized


def dequantized(x: Encoded) -> Value:
    scales, zero_points = x.scales, x.zero_points
    zero_points = np.broadcast_to(zero_points, scales.shape)
    return dequantize(x.value, scales=tuple(scales.tolist()), zero_points=tuple(zero_points.tolist()), axis=x.axis)


def hybrid_operands(op: Op, operands: list[Any]) -> list[Any]:
    """The operands with dequantized weights. LiteRT ignores their zero point, and old files declare int8 as uint8."""

    def floats(old: Value, new: Value) -> Value:
        assert old.type.quantization
        scales, _, axis = old.type.quantization
        integers = core.cast(new, to=i8) if new.element is u8 else new
        return dequantized(Encoded(integers, integers.type._replace(quantization=Quantization(scales, (0,), axis))))

    return [floats(old, new) if is_quantized(old.type) else new for old, new in zip(op.operands, operands)]


def spelled_out(floats: Value) -> Value:
    """The plain arithmetic of a `dequantize`. Of weights it makes a float constant."""
    assert floats.op and dequantize.decompose
    result: Value = dequantize.decompose(*floats.op.operands, **floats.op.attrs)
    return result


def ahead_of(op: Op) -> Builder:
    assert op.block
    return Builder(op.block, op, op.origin)


def _moved_axis(axis: int, move: Op) -> int | None:
    """Where a transpose or a reshape puts an axis, if it keeps that in one piece."""
    if move.name == core.transpose.name:
        return int(move.attrs["order"].index(axis))
    before, after = move.operands[0].static_shape, move.result.static_shape
    place = (math.prod(before[:axis]), before[axis])
    return next((at for at, size in enumerate(after) if (math.prod(after[:at]), size) == place), None)


def laid_out(floats: Value) -> list[Value]:
    """Move the transposes and reshapes that follow a `dequantize` in front of it, onto the integers.

    It returns the results of the old `dequantize` and of all the new ones.
    """
    forms = [floats]
    for form in forms:
        assert form.op
        integers, attrs = form.op.operands[0], form.op.attrs
        for move in [user for user in form.users if user.name in (core.transpose.name, core.reshape.name)]:
            axis = attrs["axis"] if attrs["axis"] is None else _moved_axis(attrs["axis"], move)
            if axis is None and attrs["axis"] is not None:
                continue
            with ahead_of(move):
                offer_sizes([integers])
                moved = CORE_OPS[move.name](integers, *move.operands[1:], **move.attrs)
                forms.append(dequantize.create([moved], attrs | {"axis": axis}))
            move.result.replace_with(forms[-1])
    return forms
