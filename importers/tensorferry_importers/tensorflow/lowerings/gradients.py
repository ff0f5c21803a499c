"""Gradients with respect to a layer's input, which a model holds to explain itself, as with Grad-CAM."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tensorferry import ops as core
from tensorferry.errors import Invalid, Unsupported
from tensorferry.ir import Size, Symbol, Value
from tensorferry.ir.types import f32, i32
from tensorferry.lowering.table import lowers
from tensorferry.ops.products import matrix_product
from tensorferry.ops.windows import same_pads
from tensorferry.rewrite.translator import source_op
from tensorferry_importers.shared.selection import true_positions
from tensorferry_importers.tensorflow.lowerings.shapes import strided_slice_update

_SELU_SCALE, _SELU_FLOOR = 1.0507009873554805, 1.7580993408473768


def _where(passes: Value, gradient: Value) -> Value:
    return core.mul(gradient, core.cast(passes, to=gradient.element))


# The gradient comes first for the activations. `x` is the function's operand, and `y` its result.
_FORMULAS: dict[str, Callable[[Value, Value], Value]] = {
    "ReluGrad": lambda g, x: _where(core.greater(x, 0), g),
    "Relu6Grad": lambda g, x: _where(core.logical_and(core.greater(x, 0), core.less(x, 6)), g),
    "EluGrad": lambda g, y: core.select(core.less(y, 0), core.mul(g, core.add(y, 1)), g),
    "SeluGrad": lambda g, y: core.mul(
        g, core.select(core.less(y, 0), core.add(y, _SELU_FLOOR), core.scalar(_SELU_SCALE, like=y))
    ),
    "SoftplusGrad": lambda g, x: core.mul(g, core.sigmoid(x)),
    "SoftsignGrad": lambda g, x: core.div(g, core.square(core.add(core.abs_(x), 1))),
    "SigmoidGrad": lambda y, g: core.mul(core.mul(g, y), core.sub(1, y)),
    "TanhGrad": lambda y, g: core.mul(g, core.sub(1, core.square(y))),
    "SqrtGrad": lambda y, g: core.div(core.mul(g, 0.5), y),
    "RsqrtGrad": lambda y, g: core.mul(core.mul(core.mul(g, y), core.square(y)), -0.5),
    "ReciprocalGrad": lambda y, g: core.neg(core.mul(g, core.square(y))),
}


@lowers(*(f"tf.{kind}" for kind in _FORMULAS), limits="not on complex numbers")
def elementwise_gradient(first: Value, second: Value) -> Value:
    if first.element.kind == "complex":
        raise Unsupported("it is not supported on complex numbers")
    return _FORMULAS[source_op().kind](first, second)


@lowers("tf.LeakyReluGrad")
def leaky_relu_gradient(gradient: Value, x: Value, *, alpha: float) -> Value:
    return core.select(core.greater(x, 0), gradient, core.mul(gradient, alpha))


def _channel_axis(x: Value, data_format: str) -> int:
    return core.axis_of(1 if data_format.startswith("NC") else -1, x.rank)


def _per_channel_sum(x: Value, channels: int) -> Value:
    return core.reduce_sum(x, axes=core.axes_of(set(range(x.rank)) - {channels}, x.rank))


@lowers("tf.BiasAddGrad")
def bias_gradient(gradient: Value, *, data_format: str) -> Value:
    return _per_channel_sum(gradient, _channel_axis(gradient, data_format))


@lowers("tf.FusedBatchNormGrad", "tf.FusedBatchNormGradV2", "tf.FusedBatchNormGradV3", limits="inference only")
def batch_norm_gradient(
    gradient: Value, x: Value, *statistics: Value, epsilon: float, data_format: str, is_training: bool
) -> list[Value]:
    if is_training:
        raise Unsupported("it is the gradient of a batch norm in training mode", "export the model with training=False")
    channels = _channel_axis(x, data_format)
    scale, mean, variance = (core.unsqueeze(each, axes=tuple(range(1, x.rank - channels))) for each in statistics[:3])
    wide, factor = core.cast(gradient, to=f32), core.rsqrt(core.add(variance, epsilon))
    normalized = core.mul(core.sub(core.cast(x, to=f32), mean), factor)
    sums = [_per_channel_sum(each, channels) for each in (core.mul(wide, normalized), wide)]
    return [core.cast(core.mul(wide, core.mul(scale, factor)), to=x.element), *sums, *[core.const([], f32)] * 2]


@lowers("tf.AvgPoolGrad", "tf.AvgPool3DGrad")
def average_pool_gradient(
    shape: Value, gradient: Value, *, ksize: Sequence[int], strides: Sequence[int], padding: str, data_format: str
) -> Value:
    """Along each axis, a matrix shares each gradient among the cells of its window."""
    sizes = core.entries(shape)
    gradient = core.with_rank(gradient, len(sizes))
    if not len(sizes) == len(ksize) == len(strides) or min(*ksize, *strides) < 1:
        raise Invalid(f"its window does not fit {gradient.type!r}")
    for axis, (size, cells, stride) in enumerate(zip(sizes, ksize, strides)):
        if (cells, stride) != (1, 1):
            before = same_pads(size, cells, stride)[0] if padding == "SAME" else 0
            starts = core.sub(core.mul(core.iota([gradient.shape[axis]]), stride), core.size_value(before, i32))
            offsets = core.sub(core.iota([size]), core.unsqueeze(starts, axes=(1,)))
            inside = core.cast(core.equal(core.clamp(offsets, low=0, high=cells - 1), offsets), to=gradient.element)
            shares = core.div(inside, core.reduce_sum(inside, axes=(1,), keep=True))
            gradient = core.move_axis(matrix_product(core.move_axis(gradient, axis, -1), shares), -1, axis)
    return gradient


@lowers("tf.StridedSliceGrad")
def strided_slice_gradient(
    shape: Value, begin: Value, end: Value, strides: Value, gradient: Value, **masks: int
) -> Value:
    return strided_slice_update(core.full(shape, 0, like=gradient), begin, end, strides, gradient, **masks)


@lowers("tf.ConcatOffset", limits="its axis must be a constant")
def concat_offset(axis: Value, *shapes: Value) -> list[Value]:
    """Where each part starts in the tensor that joins them."""
    rank, starts = len(core.entries(shapes[0])), []
    along = core.axis_of(core.integer(axis, "its axis"), rank)
    start: Size = 0
    for shape in shapes:
        starts.append(core.cast(core.vector(core.replaced((0,) * rank, along, start)), to=shape.element))
        start += core.entries(shape)[along]
    return starts


def _stretched_axes(own: Value, other: Value, is_only_summed: bool) -> Value:
    rank = max(len(core.entries(own)), len(core.entries(other)))
    mine, theirs = ((1,) * (rank - len(sizes)) + sizes for sizes in map(core.entries, (own, other)))
    unsure = [size for size, wanted in zip(mine, theirs) if isinstance(size, Symbol) and wanted not in (1, size)]
    if is_only_summed and not unsure:  # summing over one more axis of size 1, or one less, changes nothing
        return core.const([axis for axis in range(rank) if mine[axis] == 1 and theirs[axis] != 1], own.element)
    stretched = core.equal(core.vector(mine), 1)
    if own.shape == other.shape:
        stretched = core.logical_and(stretched, core.reduce_any(core.not_equal(own, other), axes=(0,)))
    return core.cast(true_positions(stretched), to=own.element)


def _only_shapes_a_sum(axes: Value) -> bool:
    sums = [user for user in axes.users if user.name == "tf.Sum" and user.operands[0] is not axes]
    readers = [reader for user in sums if not user.attrs.get("keep_dims") for reader in user.result.users]
    return len(sums) == len(axes.users) and all(reader.name == "tf.Reshape" for reader in readers)


@lowers("tf.BroadcastGradientArgs")
def broadcast_gradient_axes(first: Value, second: Value) -> list[Value]:
    """For each of two shapes, the axes over which the gradient of a broadcast has to be summed."""
    rows = zip((first, second), (second, first), source_op().results)
    return [_stretched_axes(own, other, _only_shapes_a_sum(result)) for own, other, result in rows]
