"""The TensorFlow ops that are known to touch nothing outside the process: no file, no socket, no Python."""

from __future__ import annotations

import re

from tensorferry.errors import TensorferryError
from tensorferry.schemas.stablehlo import printed_module

# A name stands for all of its versions, such as Gather and GatherV2. What is not here is not run.
_OPS = """
Abs AccumulateN Acos Acosh Add AddN AdjustContrast AdjustContrastv2 AdjustHue AdjustSaturation All Angle Any ApproxTopK
ApproximateEqual ArgMax ArgMin AsString Asin Asinh Assert Assign AssignAdd AssignAddVariableOp AssignSub
AssignSubVariableOp AssignVariableOp Atan Atan2 Atanh AudioSpectrogram AudioSummary AvgPool AvgPool3D AvgPoolGrad
BatchMatMul BatchNormWithGlobalNormalization BatchToSpace BatchToSpaceND Betainc BiasAdd BiasAddGrad Bincount Bitcast
BitwiseAnd BitwiseOr BitwiseXor BlockLSTM BroadcastArgs BroadcastGradientArgs BroadcastTo Bucketize CTCBeamSearchDecoder
CTCGreedyDecoder CTCLoss Case Cast Ceil CheckNumerics Cholesky ClipByValue CombinedNonMaxSuppression Complex ComplexAbs
Concat ConcatOffset Conj ConjugateTranspose Const ControlTrigger Conv Conv2D Conv2DBackpropFilter Conv2DBackpropInput
Conv3D Conv3DBackpropFilter Conv3DBackpropInput Cos Cosh CountUpTo CropAndResize Cross Cumprod Cumsum
CumulativeLogsumexp DataFormatDimMap DataFormatVecPermute Dawsn DecodeBase64 DecodeBmp DecodeCSV DecodeGif DecodeImage
DecodeJpeg DecodePaddedRaw DecodePng DecodeRaw DecodeWav DeepCopy DenseBincount DenseToDenseSetOperation
DenseToSparseSetOperation DepthToSpace DepthwiseConv2dNative DepthwiseConv2dNativeBackpropFilter
DepthwiseConv2dNativeBackpropInput Dequantize DestroyResourceOp DestroyTemporaryVariable DeviceIndex Diag DiagPart
Digamma Dilation2D DisableCopyOnRead Div DivNoNan DrawBoundingBoxes DynamicPartition DynamicStitch EditDistance Eig
Einsum Elu EluGrad Empty EmptyTensorList EncodeBase64 EncodeJpeg EncodePng EncodeWav EnsureShape Enter Equal Erf Erfc
Erfinv EuclideanNorm Exit Exp ExpandDims Expint Expm1 ExtractGlimpse ExtractImagePatches ExtractVolumePatches FakeParam
Fill Fingerprint Floor FloorDiv FloorMod For FractionalAvgPool FractionalMaxPool FresnelCos FresnelSin FusedBatchNorm
FusedPadConv2D FusedResizeAndPadConv2D GRUBlockCell Gather GatherNd Greater GreaterEqual GuaranteeConst HSVToRGB
HashTable HistogramFixedWidth HistogramSummary HostConst Identity IdentityN If Igamma Igammac Imag
ImageProjectiveTransform ImageSummary InTopK InitializeTable InplaceAdd InplaceSub InplaceUpdate Inv Invert
InvertPermutation IsFinite IsInf IsNan IsVariableInitialized L2Loss LRN LSTMBlockCell LeakyRelu LeakyReluGrad LeftShift
Less LessEqual Lgamma LinSpace ListDiff Log Log1p LogMatrixDeterminant LogSoftmax LogicalAnd LogicalNot LogicalOr
LoopCond LowerBound Lu MatMul Max MaxPool MaxPool3D MaxPoolGrad MaxPoolWithArgmax Maximum Mean Merge MergeSummary Mfcc
Min Minimum MirrorPad Mod Mul MulNoNan Multinomial MutableDenseHashTable MutableHashTable MutableHashTableOfTensors
Ndtri Neg NextAfter NextIteration NoOp NonMaxSuppression NonMaxSuppressionWithOverlaps NotEqual NthElement OneHot
OnesLike OptionalFromValue OptionalGetValue OptionalHasValue OptionalNone Pack Pad ParallelDynamicStitch ParseExample
ParseSequenceExample ParseSingleExample ParseSingleSequenceExample ParseTensor PartitionedCall Placeholder
PlaceholderWithDefault Polygamma PopulationCount Pow PreventGradient Print Prod Qr RGBToHSV RandomGamma RandomPoisson
RandomShuffle RandomStandardNormal RandomUniform RandomUniformInt Range Rank ReadVariableOp Real RealDiv Reciprocal
ReduceJoin RefEnter RefExit RefIdentity RefMerge RefNextIteration RefSelect RefSwitch RegexFullMatch RegexReplace Relu
Relu6 Relu6Grad ReluGrad RequantizationRange Requantize Reshape ResizeArea ResizeBicubic ResizeBilinear
ResizeNearestNeighbor ResourceCountUpTo ResourceGather ResourceGatherNd ResourceStridedSliceAssign Reverse
ReverseSequence RightShift Rint RngReadAndSkip Roll Round Rsqrt RsqrtGrad ScalarSummary ScaleAndTranslate Select
SelfAdjointEig Selu SerializeTensor SetSize Shape ShapeN Sigmoid SigmoidGrad Sign Sin Sinh Size Slice Snapshot Softmax
SoftmaxCrossEntropyWithLogits Softplus Softsign SpaceToBatch SpaceToBatchND SpaceToDepth SparseAdd SparseBincount
SparseConcat SparseCross SparseCrossHashed SparseFillEmptyRows SparseMatMul SparseReduceMax SparseReduceSum
SparseReorder SparseReshape SparseSlice SparseSoftmax SparseSoftmaxCrossEntropyWithLogits SparseSplit
SparseTensorDenseAdd SparseTensorDenseMatMul SparseToDense Spence Split SplitV Sqrt SqrtGrad Square SquaredDifference
Squeeze Stack StackClose StackPop StackPush StatefulPartitionedCall StatelessCase StatelessIf StatelessMultinomial
StatelessTruncatedNormal StatelessWhile StaticRegexFullMatch StaticRegexReplace StopGradient StridedSlice
StridedSliceAssign StridedSliceGrad StringFormat StringJoin StringLength StringLower StringNGrams StringSplit
StringStrip StringToHashBucket StringToHashBucketFast StringToHashBucketStrong StringToNumber StringUpper Sub Substr Sum
Svd Switch Tan Tanh TanhGrad TemporaryVariable TensorStridedSliceUpdate Tile ToBool TopK Transpose TruncateDiv
TruncateMod TruncatedNormal Unique UniqueWithCounts Unpack UnravelIndex UpperBound VarHandleOp VarIsInitializedOp
Variable VariableShape Where While Xdivy XlaClusterOutput Xlog1py Xlogy ZerosLike
Zeta _FusedBatchNormEx _FusedConv2D _FusedDepthwiseConv2dNative _FusedMatMul _MklLayerNorm _MklSwish
"""
_NAMES = frozenset(_OPS.split())
_FAMILIES = re.compile(
    r"Bessel[IJKY][01]e?|I?R?FFT([23N]D)?|FakeQuantWithMinMax\w+|Quantize\w*|Uniform(Quantize|Dequantize|Requantize)\w*"
    r"|LookupTable(Export|Find|Import|Insert|Remove|Size)|(Resource|Tensor)?Scatter(Nd)?(Add|Div|Max|Min|Mul|Sub|Update)?"
    r"|(Sparse|Unsorted)?Segment\w+|Matrix\w+|Ragged\w+|Stateless(Random\w+|Shuffle)|Tensor(Array|List)\w*|Unicode\w+"
    r"|Xla(BroadcastHelper|Conv|Dot|Dynamic(Update)?Slice|Einsum|Gather|If|(KeyValue|Variadic)?Sort|OptimizationBarrier)"
    r"|Xla(Pad|(Variadic)?Reduce|ReducePrecision|ReduceWindow|Scatter|Sharding|While)"
)


# In a StableHLO module only these ops reach outside, and a custom call unless it is one that just computes.
_TRANSFERS = re.compile(r'"stablehlo\.(?:infeed|outfeed|send|recv)"')
_CUSTOM_CALL = re.compile(r'\bcall_target_name = "(.*?)"')
_COMPUTING_CALLS = re.compile(
    r"shape_assertion|Sharding|LayoutConstraint|annotate_device_placement|ApproxTopK|lapack_\w+"
    r"|(mhlo|stablehlo|xla\.sdy)\.\w+"
)


def is_harmless_module(bytecode: bytes) -> bool:
    """Whether the module of an XlaCallModule only computes. JAX can put calls to Python in it."""
    try:
        text = printed_module(bytecode).text
    except TensorferryError:
        return False
    return not _TRANSFERS.search(text) and all(map(_COMPUTING_CALLS.fullmatch, _CUSTOM_CALL.findall(text)))


def is_harmless(op: str) -> bool:
    family = re.sub(r"V\d$", "", op)
    return family in _NAMES or _FAMILIES.fullmatch(family) is not None
