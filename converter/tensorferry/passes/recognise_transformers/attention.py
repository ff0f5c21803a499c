"""The two products of attention, and the heads of their operands."""

from __future__ import annotations

from contextlib import suppress

from tensorferry import ops as core
from tensorferry.errors import NotKnown
from tensorferry.ir import Op, Shape, Size, Value
from tensorferry.ir.sizes import product
from tensorferry.ir.types import f32
from tensorferry.ops.products import transposed
from tensorferry.ops.transformers import attention
from tensorferry.passes.recognise_transformers.scores import NotAttention, Scores, Step, is_view, steps_back
from tensorferry.rewrite.constraints import splat_of


def replace_if_attention(last: Op) -> None:
    if last.name != core.matmul.name or last.result.element is not f32:
        return
    after = steps_back(last.operands[0], core.softmax.name)
    if after and after[0].op.attrs["axis"] == after[0].scores.rank - 1:
        if before := steps_back(after[0].scores, core.matmul.name):
            with suppress(NotAttention, NotKnown):  # what was built up to there is dead code
                _replace(last, before, after[1:])


def _replace(last: Op, before: list[Step], after: list[Step]) -> None:
    (query, key), (weights, value) = before[0].op.operands, last.operands
    scores = Scores(before)
    factors = [scores.kept_rows(step) for step in after if not is_view(step)]
    frame, shape = scores.frame.shape, query.shape
    if len(frame) < 3 or any(0 in each.shape for each in (query, key, value)):
        raise NotAttention
    heads = int(product(frame[1:-2]))
    if any(map(is_view, (*before[1:], *after))) or len(frame) != 4:
        if product(frame[:-1]) != product(shape[:-1]) or weights.shape[:-1] != shape[:-1]:
            raise NotAttention
        key, value = (_grouped(each, shape[:-2], frame[0]) for each in (key, value))
        query = core.reshape(query, (frame[0], heads, frame[-2], shape[-1]))
    if not query.rank == key.rank == value.rank == 4 or query.shape[1] != heads:
        raise NotAttention
    if key.shape[1] != value.shape[1] or heads % int(key.shape[1]):
        raise NotAttention
    key = transposed(key)
    if (few := _unrepeated(key, 1)) and (shared := _unrepeated(value, 1)) and few.shape[1] == shared.shape[1]:
        key, value = few, shared
    result = attention(query, key, value, scores.bias and _with_heads(scores.bias, frame), scale=scores.scale)
    for factor in factors:
        result = core.mul(result, _with_heads(factor, frame))
    if query.shape != shape:
        result = core.reshape(result, (*shape[:-1], value.shape[-1]))
    result.type = last.result.type
    last.result.replace_with(result)


def _grouped(x: Value, leading: Shape, batch: Size) -> Value:
    """Keys or values with one axis for their heads. They may be broadcast over the last of the `leading` sizes."""
    own = x.shape[:-2]
    if not any(own == leading[:count] + (1,) * (len(leading) - count) for count in range(len(leading) + 1)):
        raise NotAttention
    groups = int(product(own) // batch)
    if groups * batch != product(own):
        raise NotAttention
    return core.reshape(x, (batch, groups, *x.shape[-2:]))


def _with_heads(x: Value, frame: Shape) -> Value:
    """A tensor that broadcasts to scores of the shape `frame`, with one axis for the heads."""
    x = core.unsqueeze(x, axes=tuple(range(len(frame) - x.rank)))
    if x.rank == 4:
        return x
    if x.shape[1:-2] != frame[1:-2] and product(x.shape[1:-2]) != 1:
        raise NotAttention
    return core.reshape(x, (x.shape[0], product(x.shape[1:-2]), *x.shape[-2:]))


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
