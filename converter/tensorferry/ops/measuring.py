"""Between sizes and values: the ops that compute an open size when the model runs."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from itertools import groupby

import numpy as np

from tensorferry.errors import NotKnown
from tensorferry.ir import Element, Size, Symbol, TensorType, Value, build
from tensorferry.ir.builder import current
from tensorferry.ir.sizes import OPEN_SIZE_HINT, is_static, product
from tensorferry.ir.types import i64
from tensorferry.ops.complex import parts
from tensorferry.ops.definition import CORE_OPS, CoreOp, const
from tensorferry.ops.elementwise import cast
from tensorferry.ops.shapes import concat, reshape, shape_of, slice_


@shape_of.shortcut
def _known_shape(x: Value) -> Value | None:
    if x.type.shape is None:
        return None
    if x.type.is_static:
        return const(x.shape, i64)
    builder = current()
    measured: Value | None = builder.recall(("shape", x))
    if measured is None:
        alike = parts(x).real if x.element.kind == "complex" else x  # measuring a complex tensor would keep it alive
        measured = builder.known["shape", x] = build(shape_of.name, [alike], [TensorType(i64, (x.rank,))]).result
        measured.partial = np.array(x.shape, object)
    return measured


def vector(sizes: Sequence[Size]) -> Value:
    """The sizes as a 1-D int64 tensor: a constant if none is open."""
    if is_static(sizes):
        return const(sizes, i64)
    builder, key = current(), tuple(sizes)
    value: Value | None = builder.recall(key)
    if value is None:
        if len(sizes) == 1:
            value = _measured(sizes[0])
        else:
            pieces: list[Value] = []
            for is_open, group in groupby(sizes, lambda size: isinstance(size, Symbol)):
                run = list(group)
                pieces += [vector([size]) for size in run] if is_open else [vector(run)]
            value = concat(*pieces, axis=0)
        builder.known[key] = value
    value = cast(value, to=i64)
    if value.constant is None:
        value.partial = np.array(sizes, object)
    return value


CoreOp.vector = staticmethod(vector)


def size_value(size: Size, element: Element = i64) -> Value:
    """The size as a tensor of rank 0."""
    return cast(reshape(vector([size]), ()), to=element) if isinstance(size, Symbol) else const(size, element)


def entry_count(x: Value) -> Size:
    """How many entries `x` has, also where its rank is not known."""
    return product(reshape(x, [-1]).shape if x.type.shape is None else x.shape)


def _measured(size: Size) -> Value:
    assert isinstance(size, Symbol)
    if witness := current().recall(size):
        how, value, position = witness
        listed = shape_of(value) if how == "axis" else reshape(value, [-1])
        return slice_(cast(listed, to=i64), [position], [1], axes=(0,))
    if not size.operands:
        raise NotKnown("it needs a size that is open", OPEN_SIZE_HINT)
    operands = [operand for operand in size.operands if operand != 1 or size.operator != "mul"]
    result: Value = reduce(CORE_OPS[f"core.{size.operator}"], [vector([operand]) for operand in operands])
    return result
