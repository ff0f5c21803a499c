"""Activations, and the normalizations that have no statistics of their own."""

from __future__ import annotations

from functools import partial, reduce

from tensorferry import ops as core
from tensorferry.errors import Unsupported
from tensorferry.ir import Symbol, Value
from tensorferry.lowering.table import lowers
from tensorferry.lowering.walk import lowering

_WIDEST_RESPONSE = 4096  # channels; each is an op of its own

lowers("tf.Relu", "tfl.RELU")(core.relu)
lowers("tf.Relu6", "tfl.RELU6")(partial(core.clamp, low=0, high=6))
lowers("tfl.RELU_0_TO_1")(partial(core.clamp, low=0, high=1))
lowers("tfl.RELU_N1_TO_1")(partial(core.clamp, low=-1, high=1))
lowers("tf.Elu", "tfl.ELU")(core.elu)
lowers("tf.Selu")(core.selu)
lowers("tf.Softplus")(core.softplus)
lowers("tfl.PRELU")(core.prelu)
lowers("tfl.HARD_SWISH")(core.hard_swish)


@lowers("tf.LeakyRelu", "tfl.LEAKY_RELU")
def leaky_relu(x: Value, *, alpha: float) -> Value:
    return core.leaky_relu(x, alpha=alpha)


@lowers("tfl.GELU")
def gelu(x: Value, *, approximate: bool) -> Value:
    return core.gelu(x, approximate=approximate)


@lowers("tf.Softsign")
def softsign(x: Value) -> Value:
    return core.div(x, core.add(core.abs_(x), 1))


@lowers("tf.Softmax", "tfl.SOFTMAX")
def softmax(x: Value, *, beta: float = 1.0) -> Value:
    return core.softmax(x if beta == 1 else core.mul(x, beta), axis=core.axis_of(-1, x.rank))


@lowers("tf.LogSoftmax", "tfl.LOG_SOFTMAX")
def log_softmax(x: Value) -> Value:
    return core.log_softmax(x, axis=core.axis_of(-1, x.rank))


@lowers("tf.SoftmaxCrossEntropyWithLogits")
def cross_entropy(logits: Value, labels: Value) -> list[Value]:
    """The loss and its gradient."""
    loss = core.reduce_sum(core.mul(labels, core.neg(core.log_softmax(logits, axis=1))), axes=(1,))
    return [loss, core.sub(core.softmax(logits, axis=1), labels)]


@lowers("tf.SparseSoftmaxCrossEntropyWithLogits")
def sparse_cross_entropy(logits: Value, labels: Value) -> list[Value]:
    loss = core.neg(core.gather(core.log_softmax(logits, axis=1), labels, axis=1, batch_dims=1))
    is_label = core.equal(core.unsqueeze(labels, axes=(1,)), core.iota([logits.shape[1]], element=labels.element))
    chances = core.softmax(logits, axis=1)
    return [loss, core.select(is_label, core.sub(chances, 1), chances)]


@lowers("tfl.L2_NORMALIZATION")
def l2_normalization(x: Value) -> Value:
    length = core.sqrt(core.reduce_sum(core.square(x), axes=(x.rank - 1,), keep=True))
    return core.div(x, core.maximum(length, 1e-6))


def _local_response(x: Value, before: int, after: int, bias: float, alpha: float, beta: float) -> Value:
    """Divide each channel by a power of the summed squares of those around it."""
    axis, channels = x.rank - 1, x.shape[-1]
    if not isinstance(channels, Symbol):
        before, after = min(before, channels - 1), min(after, channels - 1)
    if not 0 <= before + after < _WIDEST_RESPONSE:
        raise Unsupported(f"it sums {before + after + 1} channels")
    squares = core.pad_axis(core.square(x), axis, before, after)
    total = reduce(core.add, [core.narrow(squares, axis, start, channels) for start in range(before + after + 1)])
    return core.mul(x, core.pow_(core.add(core.mul(total, alpha), bias), -beta))


@lowers("tf.LRN")
def lrn(x: Value, *, depth_radius: int, bias: float, alpha: float, beta: float) -> Value:
    return _local_response(core.with_rank(x, 4), depth_radius, depth_radius, bias, alpha, beta)


@lowers("tfl.LOCAL_RESPONSE_NORMALIZATION", limits="as LiteRT's reference kernel, which omits the last channel")
def local_response_normalization(x: Value, *, radius: int, bias: float, alpha: float, beta: float) -> Value:
    lowering().module.note(
        "LOCAL_RESPONSE_NORMALIZATION follows LiteRT's reference kernel, which sums one channel fewer than its fast one"
    )
    return _local_response(x, radius, radius - 1, bias, alpha, beta)
