"""Finding the tensors that have to be fed."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from tensorferry.interface.names import Endpoint
from tensorferry.ir import Block, Op, Value

PLACEHOLDERS = ("tf.Placeholder", "tf.PlaceholderV2", "tf._Arg")
# The ends of input pipelines. Whoever deploys such a graph feeds their results.
READERS = frozenset({
    "tf.IteratorGetNext", "tf.IteratorGetNextSync", "tf.QueueDequeue", "tf.QueueDequeueV2", "tf.QueueDequeueMany",
    "tf.QueueDequeueManyV2", "tf.QueueDequeueUpTo", "tf.QueueDequeueUpToV2",
})  # fmt: skip


def find_inputs(block: Block, results: Iterable[Endpoint], fed: Collection[Value]) -> dict[Value, None]:
    """What these results need, in the graph's order. The search ends at the tensors in `fed`."""
    ops = block.ops()
    readers = [op for op in ops if op.name in READERS]
    piped = downstream(result for op in readers for result in op.results)
    ends = {*readers, *(op for op in ops if op.name in PLACEHOLDERS)}
    ends.update(op for op in piped if op.name == "tf.PlaceholderWithDefault")
    updates = _state_updates(ops)
    found: set[Value] = set()
    seen: set[Op] = set()
    pending: list[Op] = []

    def need(values: Iterable[Value]) -> None:
        for value in values:
            if value.op is None or value.op in ends or value in fed:
                found.add(value)
            else:
                pending.append(value.op)

    need(port.value for port in results)
    while pending:
        if (op := pending.pop()) in seen:
            continue
        seen.add(op)
        if op in ends:  # it is only awaited, but it cannot run unless it is fed
            need(op.results[:1])
            continue
        need(op.operands)
        for region in op.regions:
            need(region.captures())
        if op.awaits:
            pending += [other for other in op.awaits if not (other.results and other.result in fed)]
        if updates:
            pending += updates.pop(_state_of(op), ())
    in_order = (*block.arguments, *(result for op in ops for result in op.results))
    return dict.fromkeys(value for value in in_order if value in found)


def downstream(values: Iterable[Value]) -> set[Op]:
    """Every op that depends on one of these."""
    reached: set[Op] = set()
    pending = [user for value in values for user in value.users]
    while pending:
        if (op := pending.pop()) not in reached:
            reached.add(op)
            pending += [user for result in op.results for user in result.users]
    return reached


def _state_of(op: Op) -> str:
    if op.name == "tfl.ASSIGN_VARIABLE" and op.operands and op.operands[0].op:
        op = op.operands[0].op
    name = op.attrs.get("name") if op.name.endswith("_state") else op.attrs.get("shared_name")
    return str(name)


def _state_updates(ops: list[Op]) -> dict[str, list[Op]]:
    """The writes to each variable in a .tflite or core module. No edge leads to them, but later reads need them."""
    updates: dict[str, list[Op]] = {}
    for op in ops:
        if op.name in ("tfl.write_state", "core.write_state", "tfl.ASSIGN_VARIABLE"):
            updates.setdefault(_state_of(op), []).append(op)
    return updates
