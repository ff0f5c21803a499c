"""Joining the forward and the backward half of a recurrent layer into one bidirectional node."""

from __future__ import annotations

from collections.abc import Hashable

import numpy as np

from tensorferry.ir import Builder, Module, Op, Value, build
from tensorferry.ir.types import none
from tensorferry_exporters.onnx.nodes import constant, node, nodes

_SHARED = (0, 4)  # the input and the lengths. Every other operand has an axis for the direction.


def join_directions(module: Module) -> None:
    waiting: dict[Hashable, Op] = {}
    for op in list(module.walk("onnx.LSTM", "onnx.GRU", "onnx.RNN")):
        operands = [x if at in _SHARED else x.element for at, x in enumerate(op.operands)]
        key = op.name, op.block, *operands, *(item for item in op.attrs.items() if item[0] != "direction")
        first = waiting.pop(key, None)
        if not (first and first.attrs["direction"] != op.attrs["direction"] and _join(first, op)):
            waiting[key] = op


def _readers_between(first: Op, second: Op) -> list[Op] | None:
    """The ops up to `second` that need the results of `first`. It is None if `second` needs them itself."""
    readers, made, op = [], set(first.results), first
    while (op := op.next) is not second:
        if any(not made.isdisjoint(values) for values in (op.operands, *(each.captures() for each in op.regions))):
            readers.append(op)
            made.update(op.results)
    return readers if made.isdisjoint(second.operands) else None


def _stacked(forward: Value, backward: Value) -> Value:
    if forward.constant is None or backward.constant is None:
        return forward if forward.element is none else node("Concat", forward, backward, axis=0)
    return constant(np.concatenate([forward.constant, backward.constant]))


def _join(first: Op, second: Op) -> bool:
    if (readers := _readers_between(first, second)) is None:
        return False
    assert second.block
    forward, backward = (first, second) if first.attrs["direction"] == "forward" else (second, first)
    attrs = {name: value * 2 if isinstance(value, tuple) else value for name, value in first.attrs.items()}
    with Builder(second.block, before=second, origin=first.origin):
        pairs = enumerate(zip(forward.operands, backward.operands))
        operands = [pair[0] if at in _SHARED else _stacked(*pair) for at, pair in pairs]
        types = [result.type.with_shape(None) for result in first.results]
        both = build(first.name, operands, types, attrs | {"direction": "bidirectional"})
        for at, (result, *olds) in enumerate(zip(both.results, forward.results, backward.results)):
            for old, new in zip(olds, nodes("Split", result, [1, 1], gives=[None] * 2, axis=0 if at else 1)):
                new.type = old.type
                old.replace_with(new)
    for reader in readers:
        second.block.insert(reader.detach(), before=second)
    first.erase()
    second.erase()
    return True
