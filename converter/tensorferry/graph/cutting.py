"""Cutting a TensorFlow graph at tensors inside its functions, which is where TF2 keeps all of its computation."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from tensorferry.graph.inline import inline_separately
from tensorferry.graph.nodes import FLOW, with_called
from tensorferry.graph.prune import TABLE_INITIALIZERS
from tensorferry.interface.names import Endpoints
from tensorferry.interface.outputs import find_outputs
from tensorferry.interface.records import Inlined
from tensorferry.ir import Module, Op, Value
from tensorferry.ir.ordering import upstream
from tensorferry.schemas.tf_effects import writes_variable
from tensorferry.schemas.tf_ops import CALL_OPS, TABLE_UPDATES

_OTHER_WRITES = (*TABLE_INITIALIZERS, *TABLE_UPDATES, "tf.RngReadAndSkip")


def prepare_cut(module: Module, inputs: Sequence[str], outputs: Sequence[str]) -> None:
    """If a name is not found in `@main`, inline its calls, so that tensors inside of functions can be named."""
    ports = Endpoints(module)
    if all(map(ports.has_exactly, (*inputs, *outputs))):
        return
    open_calls(module, [port.value for port in ports.outputs])
    ports = Endpoints(module)
    fed = {port.value for port in ports.inputs_named(dict.fromkeys(inputs))}
    results = list(map(ports.output, outputs)) or ports.outputs or find_outputs(module, fed)
    _release_cut_off(module, [port.value for port in results], fed)


def open_calls(module: Module, outputs: Sequence[Value]) -> None:
    """Inline the calls that these need, or all calls if there are none. Other signatures would repeat the names."""
    needed = upstream(value.op for value in outputs if value.op)
    calls = [op for op in module.main.body.walk(*CALL_OPS) if op in needed or not outputs]
    module.attach(Inlined(module.attached(Inlined).calls | inline_separately(module, calls)))


def _release_cut_off(module: Module, results: Sequence[Value], fed: Collection[Value]) -> None:
    """A function ends by awaiting all its lookups and checks. Those that are cut off must not keep their inputs needed.

    Every change of state stays, and so does the order of all that stays.
    """
    ops = module.main.body.ops()
    if any(op.name in FLOW for op in ops):  # there, a control edge also says which branch a node is in
        return
    ends = [value.op for value in results if value.op and value not in fed]
    writes = [op for op in _needed(ends, fed, with_awaited=True) if any(map(_writes, with_called(module, op)))]
    staying = _needed([*ends, *writes], fed, with_awaited=False)
    stands_for: dict[Op, dict[Op, None]] = {}  # for each op, the nearest earlier ops that stay
    for op in ops if writes else ():
        before = op.awaits if op in staying else (*_sources(op, fed), *op.awaits)
        stands_for[op] = {
            near: None for each in before for near in ([each] if each in staying else stands_for.get(each, ()))
        }
    for op in staying:
        op.set_awaits(stands_for.get(op, ()))


def _writes(op: Op) -> bool:
    return writes_variable(op) or op.name in _OTHER_WRITES


def _sources(op: Op, fed: Collection[Value]) -> list[Op]:
    return [operand.op for operand in op.operands if operand.op and operand not in fed]


def _needed(ends: Sequence[Op], fed: Collection[Value], *, with_awaited: bool) -> set[Op]:
    found: set[Op] = set()
    pending = list(ends)
    while pending:
        if (op := pending.pop()) not in found:
            found.add(op)
            pending += [*_sources(op, fed), *(op.awaits if with_awaited else ())]
    return found
