"""Ops that move blocks between space and the channels or the batch."""

from __future__ import annotations

from collections.abc import Callable

from tensorferry import ops as core
from tensorferry.errors import Unsupported
from tensorferry.ir import Value
from tensorferry.lowering.table import lowers
from tensorferry.ops import blocks
from tensorferry.ops.definition import CoreOp
from tensorferry_importers.shared.slicing import paired


def _in_either_layout(op: Callable[..., Value]) -> Callable[..., Value]:
    def lowering(x: Value, *, block_size: int, data_format: str = "NHWC") -> Value:
        if data_format == "NHWC":
            return op(core.with_rank(x, 4), block=block_size)
        if data_format == "NCHW":
            return core.move_axis(op(core.transpose(x, order=(0, 2, 3, 1)), block=block_size), 3, 1)
        raise Unsupported(f"data_format={data_format!r} is not supported")

    return lowering


lowers("tf.SpaceToDepth", "tfl.SPACE_TO_DEPTH", limits="not NCHW_VECT_C")(_in_either_layout(blocks.space_to_depth))
lowers("tf.DepthToSpace", "tfl.DEPTH_TO_SPACE", limits="not NCHW_VECT_C")(_in_either_layout(blocks.depth_to_space))


def _by_blocks(op: CoreOp[..., Value], block: Value, *operands: core.Sizes) -> Value:
    """The block shape is an attribute of the core op. If it is not a constant, that op is decomposed instead."""
    assert op.decompose
    result: Value = (op.decompose if block.constant is None else op)(*operands, block=core.entries(block))
    return result


@lowers("tf.SpaceToBatchND", "tfl.SPACE_TO_BATCH_ND")
def space_to_batch_nd(x: Value, block: Value, amounts: Value) -> Value:
    return _by_blocks(blocks.space_to_batch, block, x, *paired(amounts), core.scalar(0, like=x))


@lowers("tf.BatchToSpaceND", "tfl.BATCH_TO_SPACE_ND")
def batch_to_space_nd(x: Value, block: Value, crops: Value) -> Value:
    return _by_blocks(blocks.batch_to_space, block, x, *paired(crops))


@lowers("tf.SpaceToBatch")
def space_to_batch(x: Value, amounts: Value, *, block_size: int) -> Value:
    return blocks.space_to_batch(x, *paired(amounts), core.scalar(0, like=x), block=(block_size,) * 2)


@lowers("tf.BatchToSpace")
def batch_to_space(x: Value, crops: Value, *, block_size: int) -> Value:
    return blocks.batch_to_space(x, *paired(crops), block=(block_size,) * 2)
