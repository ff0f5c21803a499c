"""The two products of attention, and the heads of their operands."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress

from tensorferry import ops as core
from tensorferry.errors import NotKnown
from tensorferry.ir import Op, Shape, Size, Value
from tensorferry.ir.sizes import product
from tensorferry.ir.types import f32
from tensorferry.ops.products import transposed
from tensorferry.ops.transformers import attention
from tensorferry.passes.recognise_transformers.frames import NotAttention
from tensorferry.passes.recognise_transformers.scores import Weights, steps_back
from tensorferry.rewrite.constraints import splat_of


def replace_if_attention(last: Op) -> None:
    for side, operand in enumerate(last.operands if last.name == core.matmul.name else ()):
        after = steps_back(operand, core.softmax.name) if operand.element is f32 else None
        if after and (before := steps_back(after[0].scores, core.matmul.name)):
            with suppress(NotAttention, NotKnown):  # what was built up to there is dead code
                first = before[0].op
                return _replace(first, Weights(first, before[1:], after[0].op, after[1:]), last, is_turned=side == 1)


def _replace(first: Op, weights: Weights, last: Op, is_turned: bool) -> None:
    """If the last product `is_turned`, it has the weights on the right, and gives the transposed result."""
    (query, key), frame = first.operands, weights.frame
    shown, value = (transposed(each) for each in last.operands[::-1]) if is_turned else last.operands
    rows = [axis for axis in frame.order if axis != frame.keys]
    if rows != sorted(rows) or not frame.has_keys_on(last.operands[is_turned], shown.rank - 1 - is_turned):
        raise NotAttention
    if len(frame.shape) < 3 or any(0 in each.shape for each in (query, key, value)):
        raise NotAttention
    # Two open sizes that are broadcast give a third, so sizes can be compared only where some axes are regrouped.
    if frame.shape == first.result.shape and shown.rank == len(frame.shape) == 4 and frame.axes is not None:
        if [size == 1 for size in shown.shape] != [size == 1 for size in frame.shape]:
            raise NotAttention
        result = _attended(query, key, value, weights, lambda x: x)
    elif shown.shape[:-1] == query.shape[:-1]:
        result = _attended_in_groups(query, key, value, weights)
    else:
        raise NotAttention
    result = transposed(result) if is_turned else result
    result.type = last.result.type
    last.result.replace_with(result)


def _attended(query: Value, key: Value, value: Value, weights: Weights, arranged: Callable[[Value], Value]) -> Value:
    if not query.rank == key.rank == value.rank == 4 or key.shape[1] != value.shape[1]:
        raise NotAttention
    if int(query.shape[1]) % int(key.shape[1]):
        raise NotAttention
    key = transposed(key)
    if (few := _unrepeated(key, 1)) and (shared := _unrepeated(value, 1)) and few.shape[1] == shared.shape[1]:
        key, value = few, shared
    result = attention(query, key, value, weights.bias and arranged(weights.bias), scale=weights.scale)
    return core.mul(result, arranged(weights.kept_rows)) if weights.kept_rows else result


def _attended_in_groups(query: Value, key: Value, value: Value, weights: Weights) -> Value:
    """The heads may share an axis with the batch or with the length, or have several axes or none."""
    frame, shape = weights.frame.shape[:-1], query.shape
    own = next((at for at in range(1, len(frame)) if product(frame[at:]) == shape[-2]), None)
    if own is None or product(frame) != product(shape[:-1]):
        raise NotAttention
    # Of the axes that the rows of the product were split into, the longest is taken for the length.
    time = max(range(own, len(frame)), key=lambda at: (frame[at] if isinstance(frame[at], int) else math.inf, at))
    heads = core.replaced(frame, time)[1:]

    def arranged(x: Value) -> Value:
        x = core.move_axis(x, time, -2)
        if x.shape[1:-2] != heads and product(x.shape[1:-2]) != 1:
            raise NotAttention
        return core.reshape(x, (x.shape[0], product(x.shape[1:-2]), *x.shape[-2:]))

    key, value = (_grouped(each, shape[:-2], frame[0]) for each in (key, value))
    result = _attended(arranged(core.reshape(query, (*frame, shape[-1]))), key, value, weights, arranged)
    apart = core.reshape(result, (frame[0], *heads, frame[time], value.shape[-1]))
    return core.reshape(core.move_axis(apart, -2, time), (*shape[:-1], value.shape[-1]))


def _grouped(x: Value, leading: Shape, batch: Size) -> Value:
    """Keys or values with one axis for their heads. They may be broadcast over the last of the `leading` sizes."""
    own = x.shape[:-2]
    if not any(own == leading[:count] + (1,) * (len(leading) - count) for count in range(len(leading) + 1)):
        raise NotAttention
    groups = int(product(own) // batch)
    if groups * batch != product(own):
        raise NotAttention
    return core.reshape(x, (batch, groups, *x.shape[-2:]))


def _unrepeated(x: Value, axis: int) -> Value | None:
    """The tensor that has each of its heads on `axis` once, if `x` has each several times in a row."""
    if op := x.defined_by(core.transpose.name):
        few = _unrepeated(op.operands[0], op.attrs["order"][axis])
        return few and core.transpose(few, **op.attrs)
    if (op := x.defined_by(core.mul.name)) and splat_of(op.operands[1]) is not None and op.operands[0].type == x.type:
        few = _unrepeated(op.operands[0], axis)
        return few and core.mul(few, splat_of(op.operands[1]))
    view = x.defined_by(core.reshape.name)
    spread = view and view.operands[0].defined_by(core.tile.name, core.broadcast_to.name)
    if not spread or spread.result.type.shape is None:
        return None
    single, apart = spread.operands[0], spread.result.shape
    if len(apart) != x.rank + 1 or single.type.shape != core.replaced(apart, axis + 1, 1):
        return None
    if x.shape != (*apart[:axis], apart[axis] * apart[axis + 1], *apart[axis + 2 :]):
        return None
    return core.squeeze(single, axes=(axis + 1,))
