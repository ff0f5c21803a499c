"""Where a served model's parsing and decoding end, and the part that a target can express begins."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress

from tensorferry.errors import TensorferryError
from tensorferry.graph.cutting import open_calls
from tensorferry.graph.nodes import with_called
from tensorferry.graph.prune import tf_prune
from tensorferry.graph.shape_inference import tf_shape_inference
from tensorferry.interface.inputs import downstream
from tensorferry.interface.names import Endpoints
from tensorferry.interface.records import Signatures, Sizes
from tensorferry.ir import Module, Op, Value
from tensorferry.ir.types import string

DECODERS = ("Parse", "Decode")  # how the kinds of ops start that read serialized examples, images and sound


def starts_after_preprocessing(module: Module) -> Iterator[dict[str, Sizes | None]]:
    """Choices for --input, the earliest first. `module` has its interface set, and is used up.

    They are the results of the decoders, then the first tensors that are not text, then the first with fixed sizes.
    """
    module.attach(Signatures())
    open_calls(module, module.main.body.results)
    ports = Endpoints(module)
    names = {value: ports.short_name(value) for value in ports.tensors.values()}
    tf_prune.run(module)
    with suppress(TensorferryError):  # the shapes that the file records may do
        tf_shape_inference.run(module)
    ops = module.main.body.ops()
    decoders = {op for op in ops if any(each.kind.startswith(DECODERS) for each in with_called(module, op))}
    varying = decoders | downstream([*module.main.body.arguments, *(each for op in decoders for each in op.results)])
    on_text = {op for op in varying if op.results and any(each.element is string for each in op.operands)}
    start: list[Value] = []
    for removed, can_start in (
        (decoders, _is_tensor),
        (decoders | on_text, _is_numeric),
        (decoders | on_text, _is_sized),
    ):
        earlier, start = start, _first_after(ops, set(removed), can_start)
        if start and start != earlier and all(value in names and can_start(value) for value in start):
            yield {names[value]: value.type.known_sizes for value in start}


def _is_tensor(value: Value) -> bool:
    return value.element.kind != "opaque" and value.type.shape is not None


def _is_numeric(value: Value) -> bool:
    return _is_tensor(value) and value.element is not string


def _is_sized(value: Value) -> bool:
    return _is_numeric(value) and all(isinstance(size, int) for size in value.shape[1:])


def _first_after(ops: list[Op], removed: set[Op], can_start: Callable[[Value], bool]) -> list[Value]:
    """The results of the removed ops that the rest needs. An op that reads one that cannot be fed is removed too."""
    for op in ops[:-1]:
        if any(operand.op in removed and not can_start(operand) for operand in op.operands):
            removed.add(op)
    needed, pending = set(), list(ops[-1].operands)
    while pending:
        if (value := pending.pop()) not in needed:
            needed.add(value)
            pending += value.op.operands if value.op and value.op not in removed else ()
    return [result for op in ops if op in removed for result in op.results if result in needed]
