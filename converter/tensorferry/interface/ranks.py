"""The shape of an input that declares none, from the ops that read it.

Old versions of TensorFlow dropped a Placeholder's whole shape if any of its sizes was open.
"""

from __future__ import annotations

from tensorferry.interface.records import Sizes
from tensorferry.ir import FunctionRef, Module, Op, Value
from tensorferry.ir.types import boolean
from tensorferry.schemas.tf_ops import CALL_OPS

# The first result of each of these has the shape of its first operand.
_ALIKE = frozenset({
    "Abs", "BiasAdd", "Cast", "CheckNumerics", "ClipByValue", "Elu", "Enter", "Exp", "FakeQuantWithMinMaxArgs",
    "FakeQuantWithMinMaxVars", "Floor", "Identity", "LeakyRelu", "Log", "Log1p", "LogicalNot", "Merge", "Neg",
    "PlaceholderWithDefault", "Relu", "Relu6", "ReverseV2", "Round", "Rsqrt", "Sigmoid", "Snapshot", "Softmax", "Sqrt",
    "Square", "StopGradient", "Switch", "Tanh",
})  # fmt: skip
_BROADCASTING = frozenset({"Add", "AddV2", "Div", "Maximum", "Minimum", "Mul", "Pow", "RealDiv", "Sub"})
# These take an image and keep its channels, so an op after them may tell how many there are.
_KEEPING_CHANNELS = frozenset({
    "AvgPool", "CropAndResize", "FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3", "LRN", "MaxPool", "MaxPoolV2",
    "ResizeArea", "ResizeBicubic", "ResizeBilinear", "ResizeNearestNeighbor",
})  # fmt: skip
_RANKS = dict.fromkeys(("DepthToSpace", "ExtractImagePatches", "SpaceToDepth", *_KEEPING_CHANNELS), 4) | {
    "AvgPool3D": 5, "AudioSpectrogram": 2, "Conv2D": 4, "Conv3D": 5, "DepthwiseConv2dNative": 4,
    "MatMul": 2, "MaxPool3D": 5,
}  # fmt: skip
_RANK_FROM_SECOND_OPERAND = ("MirrorPad", "Pad", "PadV2", "Slice", "Tile", "Transpose")  # which has a row for each axis


def shape_from_readers(module: Module, input: Value) -> Sizes | None:
    """The rank from the first reader that needs a certain rank, and the channels if a layer's weights tell them."""
    found: Sizes | None = None
    reached = {input: 0}  # the tensors that are shaped like the input, but for this many new leading axes
    pending = [input]
    for value in pending:
        for op in value.users:
            at, added = op.operands.index(value), reached[value]
            if (sizes := _needed_by(op, at)) is not None and len(sizes) >= added:
                if any(sizes) and (found is None or len(found) == len(sizes) - added):
                    return sizes[added:]
                found = sizes[added:] if found is None else found
            for later, more in _shaped_alike(module, op, at):
                if later not in reached:
                    reached[later] = added + more
                    pending.append(later)
    return found


def _needed_by(op: Op, position: int) -> Sizes | None:
    kind, second = op.kind, _stored_shape(op.operands[1]) if len(op.operands) > 1 else None
    if (kind, position) in (("Switch", 1), ("If", 0), ("StatelessIf", 0)):
        return () if op.operands[position].element is boolean else None
    if position:
        return None
    if kind in _RANK_FROM_SECOND_OPERAND:
        return (None,) * second[0] if second and second[0] <= 8 else None
    if kind not in _RANKS:
        return None
    layout = str(op.attrs.get("data_format", ""))
    sizes: list[int | None] = [None] * (len(layout) or _RANKS[kind])
    if second and len(second) == len(sizes) and kind == "MatMul":
        sizes[0 if op.attrs.get("transpose_a") else 1] = second[1 if op.attrs.get("transpose_b") else 0]
    elif second and len(second) == len(sizes) > 3 and "Conv" in kind:
        sizes[layout.find("C")] = second[-2]
    return tuple(sizes)


def _shaped_alike(module: Module, op: Op, position: int) -> list[tuple[Value, int]]:
    kind, callee = op.kind, op.attrs.get("f")
    if op.name in CALL_OPS and isinstance(callee, FunctionRef) and callee.name in module.functions:
        return [(argument, 0) for argument in module.functions[callee.name].body.arguments[position : position + 1]]
    if kind in _BROADCASTING and len(op.operands) == 2:
        # The result has the input's shape only if the other operand is a scalar or has one value for each channel.
        other = _stored_shape(op.operands[1 - position])
        return [(op.result, 0)] if other is not None and sum(size != 1 for size in other) <= 1 else []
    if position == 0 and kind == "ExpandDims" and (axis := op.operands[-1].constant) is not None and not axis.any():
        return [(op.result, 1)]
    if position == 0 and (kind in _ALIKE or kind in _KEEPING_CHANNELS):
        return [(result, 0) for result in op.results[: 2 if kind == "Switch" else 1]]
    return []


def _stored_shape(value: Value) -> tuple[int, ...] | None:
    """The fixed shape of the constant or the variable that this value is read from, if it is."""
    while (op := value.defined_by("tf.Identity", "tf.ReadVariableOp", "tf.Switch", "tf.Enter")) and op.operands:
        value = op.operands[0]
    if (array := value.constant) is not None:
        return tuple(array.shape)
    variable = value.defined_by("tf.VariableV2", "tf.VarHandleOp")
    sizes: tuple[int, ...] | None = getattr(variable.attrs.get("shape"), "sizes", None) if variable else None
    return sizes if sizes is not None and -1 not in sizes else None
