"""Ops that compute nothing: they pass their operands on, or only report on them."""

from __future__ import annotations

from tensorferry import ops as core
from tensorferry.errors import Unsupported
from tensorferry.ir import ShapeAttr, Value
from tensorferry.lowering.state import Item, tensor
from tensorferry.lowering.table import lowers
from tensorferry.lowering.walk import lowering
from tensorferry.rewrite.translator import source_op


@lowers("tf.Identity", "tf.RefIdentity", "tf.IdentityN", "tf.StopGradient")
def identity(*operands: Item) -> list[Item]:
    """TensorFlow shares the operand's memory, so the identity of a reference variable sees later assignments."""
    return [lowering().values[operand] for operand in source_op().operands]


@lowers(
    "tf.Snapshot", "tf.DeepCopy", "tf.Copy", "tf.CopyHost", "tf.GuaranteeConst", "tf.PreventGradient",
    "tf.CheckNumerics", "tf.CheckNumericsV2", "tf.Print", "tf.DebugIdentity", "tf.DebugIdentityV2",
    "tf.DebugIdentityV3", "tf.DebugGradientIdentity", "tf.DebugGradientRefIdentity", "tf.XlaClusterOutput",
    "tf.XlaSharding", "tf.CopyToMesh", "tf.Relayout", "tf.RelayoutLike",
)  # fmt: skip
def first_operand(x: Item, *others: Item, **ignored: object) -> list[Item]:
    return [x]


@lowers("tf.XlaOptimizationBarrier")
def all_operands(*operands: Item) -> list[Item]:
    return list(operands)


@lowers("tf.TPUReplicatedInput", "tf.TPUReplicatedOutput", limits="one replica")
def replicated(x: Item, *others: Item, **ignored: object) -> list[Item]:
    if others or len(source_op().results) > 1:
        raise Unsupported("it runs on several replicas")
    return [x]


@lowers("tf.NoOp", "tf.ControlTrigger", "tf.Assert", "tf.PrintV2", "tf.TPUReplicateMetadata")
def nothing(*operands: Item, **ignored: object) -> None:
    """A converted model neither prints nor stops at a failed assertion."""


@lowers("tf.EnsureShape")
def ensure_shape(x: Item, *, shape: ShapeAttr) -> Item:
    return x if shape.sizes is None or not isinstance(x, Value) else core.assume_shape(x, shape=shape.sizes)


@lowers("tf.PlaceholderWithDefault")
def placeholder_with_default(default: Item, **ignored: object) -> list[Item]:
    trial = lowering().fixed.get(source_op())
    return [default if trial is None else core.scalar(trial, like=tensor(default))]


@lowers("tf.Placeholder", "tf.PlaceholderV2", limits="only as an input of the model")
def unfed_placeholder(**ignored: object) -> Value:
    raise Unsupported(
        "the outputs need it, but it is not an input", "add it with --input, or give it a value with --fix"
    )
