"""The TOSA ops that an NPU cannot run. Its compiler has no CPU to leave them to, so one of them fails the model."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from tensorferry.errors import Unsupported
from tensorferry.ir import Module, Op
from tensorferry.ir.types import boolean, i8, i16, i32, i48
from tensorferry.npus import NPUS, Npu
from tensorferry.schemas.tosa import fits_level_8k
from tensorferry_exporters.shared.npu import CUT_OFF, block_ops, float_problem

_CONVOLUTIONS = ("conv2d", "conv3d", "depthwise_conv2d", "transpose_conv2d")
_MOST_ENTRIES = 1 << 16  # along one axis


def block_tosa_ops(module: Module, npu: Npu) -> None:
    # If a source op needs floats, report only that, since no other NPU would help.
    floats = {
        op.origin: error for op in module.walk() if op.origin and op.operands and (error := float_problem(op, npu))
    }

    def problem(op: Op) -> Unsupported | None:
        if op.name in ("tosa.const", "tosa.const_shape"):  # its readers are reported, unless it is an output
            return float_problem(op, npu) if op.result in module.main.body.results else None
        if op.dialect != "tosa":
            return Unsupported(f"{npu.title} takes only TOSA ops", "take it out of --disable")
        if error := float_problem(op, npu):
            return error
        if (lack := next(_lacks(op, npu), None)) is None:
            return None
        if op.origin in floats:
            return floats[op.origin]
        others = [each.name for each in NPUS.values() if next(_lacks(op, each), None) is None]
        return Unsupported(f"{npu.title} {lack}", f"use --for {others[0]}, or {CUT_OFF}" if others else CUT_OFF)

    block_ops(module, problem)
    if any(initial is not None and initial.any() for _, initial in module.variables.values()):
        module.note("some state does not start at zero, and Vela leaves it to your program to set its first values")


def _lacks(op: Op, npu: Npu) -> Iterator[str]:
    """Why the NPU cannot run the op. Each reason ends a sentence that starts with the NPU's name."""
    kind, values = op.kind, (*op.operands, *op.results)
    if op.regions:
        yield "has no branches, and no loops but those whose rounds can be counted while converting"
    if "select" not in npu.tosa_ops and any(value.element is boolean for value in values):
        yield "cannot compare, and has no bools"
    if kind not in npu.tosa_ops:
        yield f"lacks TOSA's {kind.upper()}, which this needs"
    if not fits_level_8k(op):
        yield "takes only the ranks and sizes of TOSA's level 8k"
    if (
        not npu.truncates
        and kind.endswith("_shift")
        and (op.result.element is not i32 or op.attrs.get("round") is False)
    ):
        yield "shifts only int32, and to the right only by a constant"
    if kind in _CONVOLUTIONS:
        yield from _convolution_lacks(op, npu)
    if kind == "matmul" and op.result.element is i48 and not npu.multiplies_int16_matrices:
        yield "multiplies two computed matrices only if they are int8"
    if kind == "argmax" and (most := npu.most_argmax_classes):
        x = op.operands[0]
        if x.element is not i8 or op.attrs["axis"] != x.rank - 1 or x.shape[-1] > most:
            yield f"finds the greatest of at most {most} values of 8 bits, along the last axis"
    if "pad" in op.attrs and (most := npu.most_padded_stride) and max(op.attrs["stride"]) > most:
        if any(op.attrs["pad"]) or max(op.attrs.get("dilation", (1,))) > 1 or kind in ("conv3d", "depthwise_conv2d"):
            yield f"takes a stride above {most} only in a pool or a CONV_2D, with no padding and no dilation"
    if kind == "avg_pool2d" and (most := npu.most_padded_pool_side):
        if any(op.attrs["pad"]) and max(op.attrs["kernel"]) > most:
            yield f"pads an average pool only up to a window of {most} by {most}"
    if kind in ("reduce_max", "reduce_min") and op.result.element is i32 and "select" not in npu.tosa_ops:
        yield "finds the extremes only of int8 and int16"
    if kind == "transpose" and not npu.transposes:
        sizes = sorted(op.result.static_shape)
        if max(sizes[-1], math.prod(sizes[2:])) > _MOST_ENTRIES:
            yield f"cannot transpose more than {_MOST_ENTRIES:,} entries along an axis"
    if kind == "reverse" and op.result.element not in (i8, i16) and not npu.truncates:
        yield "reverses only int8 and int16"


def _convolution_lacks(op: Op, npu: Npu) -> Iterator[str]:
    _, weights, bias = (each.constant for each in op.operands[:3])
    if weights is None or bias is None:
        if not npu.takes_computed_weights or op.kind in ("conv3d", "transpose_conv2d"):
            yield "needs the weights and the bias of this layer as constants"
    elif np.abs(bias, dtype=np.int64).max() >> 39:
        yield "takes a bias of at most 40 bits"
