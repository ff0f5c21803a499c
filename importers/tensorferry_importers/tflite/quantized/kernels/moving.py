"""Ops that move or pick stored integers. Their ordinary lowerings do the work."""

from __future__ import annotations

from typing import Any

import numpy as np

from tensorferry import ops as core
from tensorferry.errors import Unsupported
from tensorferry.ir import Op, TensorType, Value
from tensorferry.ir.types import f32, i8, i16, u8
from tensorferry.ops.blocks import space_to_batch
from tensorferry.ops.fixed_point import table
from tensorferry.ops.quantization import along
from tensorferry.rewrite.translator import result_type
from tensorferry_importers.shared.slicing import paired
from tensorferry_importers.tflite.quantized.table import kernels, lowered
from tensorferry_importers.tflite.quantized.tensors import UNSIGNED_SHIFT, Encoded, Encoding, nearest, output, values

_UNCHANGED = (
    "tfl.ARG_MAX", "tfl.ARG_MIN", "tfl.BATCH_TO_SPACE_ND", "tfl.BROADCAST_TO", "tfl.DEPTH_TO_SPACE",
    "tfl.DYNAMIC_UPDATE_SLICE", "tfl.EXPAND_DIMS", "tfl.GATHER", "tfl.GATHER_ND", "tfl.MATRIX_SET_DIAG", "tfl.MAXIMUM",
    "tfl.MAX_POOL_2D", "tfl.MINIMUM", "tfl.MIRROR_PAD", "tfl.PACK", "tfl.REDUCE_MAX", "tfl.REDUCE_MIN", "tfl.RESHAPE",
    "tfl.RESIZE_NEAREST_NEIGHBOR", "tfl.REVERSE_SEQUENCE", "tfl.REVERSE_V2", "tfl.SELECT", "tfl.SELECT_V2", "tfl.SLICE",
    "tfl.SPACE_TO_DEPTH", "tfl.SPLIT", "tfl.SPLIT_V", "tfl.SQUEEZE", "tfl.STRIDED_SLICE", "tfl.TILE", "tfl.TOPK_V2",
    "tfl.TRANSPOSE", "tfl.UNPACK",
)  # fmt: skip
_ONLY_MOVE = frozenset((*_UNCHANGED, "tfl.EMBEDDING_LOOKUP", "tfl.PAD", "tfl.PADV2", "tfl.SPACE_TO_BATCH_ND"))


def only_moves(op: Op) -> bool:
    if op.name == "tfl.CONCATENATION":
        return all(_is_copied(part.type, op.result.type) for part in op.operands)
    return op.name in _ONLY_MOVE


def _is_copied(part: TensorType, joined: TensorType) -> bool:
    """LiteRT joins int16 as it is stored, whatever the scales."""
    return part.quantization == joined.quantization or part.element is i16


@kernels(*_UNCHANGED)
def unchanged(*operands: Encoded | None, **options: object) -> Any:
    return lowered(*values(operands))


def _real_zero(x: Encoded) -> Value:
    return core.scalar(Encoding(result_type(), shifts_unsigned=bool(x.shift)).zero_point, like=x.value)


@kernels("tfl.PAD", "tfl.PADV2")
def pad(x: Encoded, amounts: Encoded, fill: Encoded | None = None) -> Any:
    return lowered(x.value, amounts.value, fill.value if fill else _real_zero(x))


@kernels("tfl.SPACE_TO_BATCH_ND")
def space_to_batch_nd(x: Encoded, block: Encoded, amounts: Encoded) -> Value:
    sizes = core.integers(block.value, "its block shape")
    return space_to_batch(x.value, *paired(amounts.value), _real_zero(x), block=sizes)


def _requantized(x: Encoded, result: Encoding) -> Value:
    if _is_copied(x.type, result.type):
        return x.value
    if x.type.element is not u8:
        raise Unsupported(f"it joins {x.type.element!r} tensors of different scales, which LiteRT does only for uint8")
    ratio = np.float32(x.scale) * (1 / np.float32(result.scale))
    steps = nearest(np.arange(256, dtype=np.float32) * ratio + (UNSIGNED_SHIFT - x.zero_point) * ratio)
    return table(x.value, core.const(np.clip(steps + result.zero_point, *i8.bounds), i8))


@kernels("tfl.CONCATENATION")
def concatenation(*parts: Encoded, **options: object) -> Any:
    return lowered(*(_requantized(part, output()) for part in parts))


@kernels("tfl.EMBEDDING_LOOKUP")
def embedding_lookup(indices: Encoded, rows: Encoded) -> Value:
    """For a float result, LiteRT reads the rows as int8 with no zero point."""
    if not result_type().element.is_float:
        return core.gather(rows.value, indices.value, axis=0)
    if rows.axis:
        raise Unsupported("its table is quantized along another axis than the first")
    integers = core.bitwise_xor(rows.value, UNSIGNED_SHIFT) if rows.shift else core.cast(rows.value, to=i8)
    scales = core.const(along(rows.scales, rows.axis, rows.value))
    picked = core.cast(core.gather(integers, indices.value, axis=0), to=f32)
    floats = core.mul(picked, scales if rows.axis is None else core.gather(scales, indices.value, axis=0))
    return core.cast(floats, to=result_type().element)
