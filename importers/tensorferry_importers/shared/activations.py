"""Activations, and the normalizations that have no statistics of their own."""

from __future__ import annotations

from functools import partial, reduce

from tensorferry import ops as core
from tensorferry.errors import Unsupported
from tensorferry.ir import Symbol, Value
from tensorferry.lowering.table import lowers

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
    """The loss and its gradient. The operands are broadcast before the softmax is taken."""
    if logits.rank < 2 or logits.shape[1] == 1:
        logits = core.add(logits, core.full(core.shape_of(labels), 0, like=labels))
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


@lowers("tf.LRN")
def lrn(x: Value, *, depth_radius: int, bias: float, alpha: float, beta: float) -> Value:
    """Divide each channel by a power of the summed squares of those around it."""
    x = core.with_rank(x, 4)
    channels = x.shape[3]
    radius = depth_radius if isinstance(channels, Symbol) else min(depth_radius, channels - 1)
    if not 0 <= 2 * radius < _WIDEST_RESPONSE:
        raise Unsupported(f"it sums {2 * radius + 1} channels")
    squares = core.pad_axis(core.square(x), 3, radius, radius)
    total = reduce(core.add, [core.narrow(squares, 3, start, channels) for start in range(2 * radius + 1)])
    return core.mul(x, core.pow_(core.add(core.mul(total, alpha), bias), -beta))


@lowers("tfl.LOCAL_RESPONSE_NORMALIZATION")
def local_response_normalization(x: Value, *, radius: int, bias: float, alpha: float, beta: float) -> Value:
    """As LiteRT's default kernel has it. Its reference kernel leaves out the last channel of each window."""
    return lrn(x, depth_radius=radius, bias=bias, alpha=alpha, beta=beta)
