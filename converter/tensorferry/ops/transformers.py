"""The parts of a transformer that some targets have whole. Each decomposition is the fastest form for the others."""

from __future__ import annotations

from tensorferry import ops as core
from tensorferry.ir import Value
from tensorferry.ops.definition import composite, same_type_composite
from tensorferry.ops.products import transposed


@composite
def attention(query: Value, key: Value, value: Value, bias: Value | None = None, *, scale: float) -> Value:
    """softmax(query . key * scale + bias) . value, on tensors of [batch, heads, length, size].

    `key` and `value` may have fewer heads, and each then serves a run of those of `query`. `bias` has rank 4, and
    broadcasts to the scores. A mask is a bias that is zero or hugely negative.
    """
    heads, groups = int(query.shape[1]), int(key.shape[1])

    def regrouped(x: Value, count: int) -> Value:
        """The heads of a group are one after the other, so no key has to be copied."""
        if groups >= heads:
            return x
        return core.reshape(x, (x.shape[0], count, heads // count * query.shape[2], x.shape[3]))

    scores = core.matmul(regrouped(query, groups), transposed(key))
    scores = regrouped(scores if scale == 1 else core.mul(scores, scale), heads)
    weights = core.softmax(scores if bias is None else core.add(scores, bias), axis=3)
    return regrouped(core.matmul(regrouped(weights, groups), value), heads)


@same_type_composite
def rms_norm(x: Value, scale: Value, *, epsilon: float) -> Value:
    """Divide by the root mean square of the last axis. `scale` has one entry for each index of that axis."""
    # ONNX Runtime fuses this spelling, and no other.
    squares = core.mean(core.pow_(x, 2), axes=(x.rank - 1,), keep=True)
    return core.mul(core.div(x, core.sqrt(core.add(squares, epsilon))), scale)


@composite
def rotary(x: Value, cos: Value, sin: Value) -> Value:
    """Turn each pair of entries that lie half the last axis apart. The tables are half as wide, and broadcast."""
    last = x.rank - 1
    first, second = core.split(x, axis=last, sizes=(int(cos.shape[last]),) * 2)
    kept, crossed = core.concat(cos, cos, axis=last), core.concat(core.neg(sin), sin, axis=last)
    return core.add(core.mul(x, kept), core.mul(core.concat(second, first, axis=last), crossed))
