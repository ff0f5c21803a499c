"""What each op requires of its operands and attributes. TensorFlow's op table has all of that but the shapes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from tensorferry.ir import Element, Enum, FunctionRef, Op, ShapeAttr, TensorType
from tensorferry.ir.types import resource, unknown
from tensorferry.lowering.contracts import breach
from tensorferry.schemas.tf_ops import OpSchema, op_defs, op_schema
from tensorferry.schemas.tf_values import element_of_data_type, read_attribute

_CLASSES = {
    "bool": bool, "float": float, "func": FunctionRef, "int": int, "shape": ShapeAttr, "string": str | bytes,
    "tensor": np.ndarray, "type": Element,
}  # fmt: skip
_PER_AXIS = ("strides", "dilations", "ksize", "ksizes", "rates")
_SHAPES = {
    "1d+": "Bitcast DataFormatVecPermute",
    "1d+ any...": "_MklLayerNorm MatrixDiagV2 MatrixDiagV3",
    "1d+ one": "NthElement TopKV2",
    "1d": "InvertPermutation",
    "2d+ any...": """BatchMatMul BatchMatMulV2 BatchMatMulV3 BiasAdd Cholesky MatrixBandPart MatrixDeterminant
        MatrixDiagPart MatrixDiagPartV2 MatrixDiagPartV3 MatrixInverse""",
    "2d+ 2d+": "MatrixSolve MatrixTriangularSolve",
    "2d+ 1d+ any...": "MatrixSetDiag MatrixSetDiagV2 MatrixSetDiagV3",
    "2d 1d one": "InTopKV2",
    "2d*4 1d*4": "LSTMBlockCell",
    "3d+ one": "AdjustHue AdjustSaturation",
    "4d": "AvgPool ExtractImagePatches LRN MaxPool MaxPoolWithArgmax",
    "5d": "AvgPool3D MaxPool3D",
    "4d 3d": "Dilation2D",
    "4d 4d any...": "Conv2D DepthwiseConv2dNative _FusedConv2D _FusedDepthwiseConv2dNative",
    "5d 5d": "Conv3D",
    "1d 4d 4d": "Conv2DBackpropInput DepthwiseConv2dNativeBackpropInput",
    "[5] 5d 5d": "Conv3DBackpropInputV2",
    "4d [4,2] 4d": "FusedPadConv2D",
    "4d [2]": "ResizeArea ResizeBicubic ResizeBilinear ResizeNearestNeighbor",
    "4d [2]*3": "ScaleAndTranslate",
    "any4d [2,2]": "BatchToSpace SpaceToBatch",
    "any2d+ [k] [k,2]": "BatchToSpaceND SpaceToBatchND",
    "anyrd [r]": "Reverse Tile Transpose",
    "anyrd [r]*2": "Slice XlaDynamicSlice",
    "any [k]*3 any...": "StridedSlice TensorStridedSliceUpdate",
    "any 1d+ any...": """GatherNd ScatterNdNonAliasingAdd TensorScatterAdd TensorScatterMax TensorScatterMin
        TensorScatterSub TensorScatterUpdate""",
    "1d+ any 1d": "ScatterNd",
    "1d*2": "BroadcastArgs",
    "any1d+ any 1d": "TensorListSplit",
    "3d*2 any 1d 1d?": "CudnnRNN CudnnRNNV2 CudnnRNNV3",
    "2d*4 1d*2": "GRUBlockCell",
    "2d 2d": "SoftmaxCrossEntropyWithLogits",
    "4d [4]*2": "MaxPoolV2",
    "4d [2] [n,2]": "ExtractGlimpse ExtractGlimpseV2",
    "4d 2d [2] one?": "ImageProjectiveTransformV2 ImageProjectiveTransformV3",
    "one*3": "LinSpace Range",
    "any one": "TensorListResize",
    "[n,4] [n] one...": "NonMaxSuppressionV2 NonMaxSuppressionV3 NonMaxSuppressionV4 NonMaxSuppressionV5",
    "[n,2] [n] [2] 2d": "SparseTensorDenseMatMul",
    "any any1d+ any...": "RaggedTensorToTensor",
}


def flaw(op: Op, operands: Sequence[TensorType]) -> str | None:
    if (schema := op_schema(op.kind)) is None:
        return None
    attrs = schema.defaults | op.attrs
    shapes = (breach(each, operands) for each, kinds in _SHAPES.items() if op.kind in kinds.split())
    flaws = _in_attributes(op.kind, schema, attrs), _in_operands(op.kind, schema, attrs, operands), shapes
    if found := next((each for part in flaws for each in part if each), None):
        return found
    rank = next((len(each.shape) for each in operands if each.shape and len(each.shape) > 3), None)
    listed = (name for name in _PER_AXIS if isinstance(value := attrs.get(name), tuple) and len(value) != rank)
    return next((f"its {name} must list {rank} numbers" for name in listed if rank and op.kind != "Conv"), None)


def _in_attributes(kind: str, schema: OpSchema, attrs: dict[str, object]) -> Iterator[str]:
    implied = {name for arg in schema.inputs for name in (arg.type_attr, arg.number_attr, arg.type_list_attr)}
    for declared in op_defs()[kind].attr:
        name, value, is_list = declared.name, attrs.get(declared.name), declared.type.startswith("list(")
        if value is None and name not in implied:
            yield f"it lacks the attribute {name}"
        if value is None or isinstance(value, Enum):  # an Enum is a placeholder that the function's caller fills in
            continue
        entries = value if type(value) is tuple else (value,)
        wanted = _CLASSES[declared.type.removeprefix("list(").removesuffix(")")]
        if is_list != (type(value) is tuple) or not all(isinstance(each, wanted) for each in entries):
            yield f"its attribute {name} is not of type {declared.type}"
        size = len(entries) if is_list else value
        is_allowed = not declared.HasField("allowed_values") or set(entries) <= {
            *read_attribute(declared.allowed_values)
        }
        if not is_allowed or (declared.has_minimum and size < declared.minimum):
            yield f"its attribute {name} cannot be {value!r}"


def _in_operands(
    kind: str, schema: OpSchema, attrs: dict[str, object], operands: Sequence[TensorType]
) -> Iterator[str | None]:
    declared = [(arg, element) for arg in schema.inputs for element in arg.elements(attrs)]
    yield breach(f"any*{len(declared)}", operands)
    allowed = {each.name: [*map(element_of_data_type, each.allowed_values.list.type)] for each in op_defs()[kind].attr}
    for (arg, element), operand in zip(declared, operands):
        choices = allowed.get(arg.type_attr) if arg.type_attr else [element]
        may_be_frozen = arg.type_list_attr or element is resource  # a pass may have put a tensor in a handle's place
        if choices and not may_be_frozen and operand.element not in (*choices, unknown, resource):
            yield f"its operand {arg.name!r} cannot be of type {operand.element.label}"
