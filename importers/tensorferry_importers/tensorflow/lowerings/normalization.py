"""Biases and batch normalization."""

from __future__ import annotations

from tensorferry import ops as core
from tensorferry.ir import Value
from tensorferry.ir.sizes import larger, product
from tensorferry.lowering.table import lowers
from tensorferry_importers.shared._windows import channels_last, in_format
from tensorferry_importers.tensorflow.lowerings._batch_norm import normalized


@lowers("tf.BiasAdd", "tf.BiasAddV1")
def bias_add(x: Value, bias: Value, *, data_format: str = "NHWC") -> Value:
    return in_format(core.add(channels_last(x, data_format), bias), data_format)


@lowers("tf.FusedBatchNorm", "tf.FusedBatchNormV2", "tf.FusedBatchNormV3")
def fused_batch_norm(
    x: Value,
    scale: Value,
    offset: Value,
    mean: Value,
    variance: Value,
    *,
    epsilon: float,
    exponential_avg_factor: float,
    data_format: str,
    is_training: bool,
) -> list[Value]:
    """The results after the first are the statistics to keep, and then scratch space for the gradient."""
    x = channels_last(x if x.type.shape else core.with_rank(x, len(data_format)), data_format)
    kept = [mean, variance]
    if is_training:
        axes, wide = tuple(range(x.rank - 1)), core.cast(x, to=scale.element)
        mean = core.mean(wide, axes=axes)
        centred = core.sub(wide, mean)
        variance = core.mean(core.square(centred), axes=axes)
        count = product(x.shape[:-1])
        bessel = core.div(core.size_value(count, scale.element), core.size_value(larger(count - 1, 1), scale.element))
        news = [mean, core.mul(variance, bessel)]
        kept = [_moved(old, new, exponential_avg_factor) for old, new in zip(kept, news)]
        y = core.add(core.mul(centred, core.mul(core.rsqrt(core.add(variance, epsilon)), scale)), offset)
        y = core.cast(y, to=x.element)
    else:
        y = normalized(x, scale, offset, mean, variance, epsilon)
    return [in_format(y, data_format), *kept, mean, variance, core.scalar(0, like=scale)]


def _moved(old: Value, new: Value, share: float) -> Value:
    return new if share == 1 else core.add(core.mul(old, 1 - share), core.mul(new, share))


@lowers("tf.BatchNormWithGlobalNormalization")
def global_batch_norm(
    x: Value,
    mean: Value,
    variance: Value,
    offset: Value,
    scale: Value,
    *,
    variance_epsilon: float,
    scale_after_normalization: bool,
) -> Value:
    scale = scale if scale_after_normalization else core.scalar(1, like=scale)
    return normalized(x, scale, offset, mean, variance, variance_epsilon)


@lowers("tf.L2Loss")
def l2_loss(x: Value) -> Value:
    return core.mul(core.reduce_sum(core.square(x), axes=tuple(range(x.rank))), 0.5)
