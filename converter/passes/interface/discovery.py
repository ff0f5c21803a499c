"""Finding the inputs and outputs of a graph that does not declare them."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable

from tensorferry.errors import BadInput
from tensorferry.ir import Block, Module, Op, Value
from tensorferry.ir.types import resource, variant
from tensorferry.passes.interface.names import Port

_PLACEHOLDERS = ("tf.Placeholder", "tf.PlaceholderV2")
# The ends of input pipelines. Whoever deploys such a graph feeds their results.
_READERS = frozenset(
    f"tf.{kind}"
    for kind in (
        "IteratorGetNext", "IteratorGetNextSync", "QueueDequeue", "QueueDequeueV2", "QueueDequeueMany",
        "QueueDequeueManyV2", "QueueDequeueUpTo", "QueueDequeueUpToV2",
    )
)  # fmt: skip
_LOSSES = ("tf.SoftmaxCrossEntropyWithLogits", "tf.SparseSoftmaxCrossEntropyWithLogits")
_GRADIENTS = re.compile(r"(?:^|/)(?:gradients(?:_\d+)?|gradient_tape)/")
# Nodes that TensorFlow's own Python leaves unread: savers, and the spare ends of conds, loops and shape checks.
_SPARE_NAMES = re.compile(r"^save(?:_\d+)?/|/(?:switch_[tf]|pred_id)$|(?:^|/)report_uninitialized")


def find_inputs(block: Block, results: Iterable[Port], fed: Collection[Value]) -> dict[Value, None]:
    """The tensors that must be fed for these results, in the graph's order. The search ends at those in `fed`."""
    ops = block.ops()
    piped = _downstream(result for op in ops if op.name in _READERS for result in op.results)
    found: set[Value] = set()
    seen: set[Op] = set()
    values = [port.value for port in results]
    pending: list[Op] = []
    while values or pending:
        if values:
            value = values.pop()
            op = value.op
            if op is None or value in fed or _is_input(op, piped):
                found.add(value)
                continue
        else:
            op = pending.pop()
            if _is_input(op, piped) or (len(op.results) == 1 and op.result in fed):
                values += op.results[:1]
                continue
        if op not in seen:
            seen.add(op)
            values += op.operands
            pending += op.awaits
            values += [value for region in op.regions for value in region.captures()]
    in_order = (*block.arguments, *(result for op in ops for result in op.results))
    return dict.fromkeys(value for value in in_order if value in found)


def _is_input(op: Op, piped: set[Op]) -> bool:
    return op.name in _PLACEHOLDERS or op.name in _READERS or (op.name == "tf.PlaceholderWithDefault" and op in piped)


def _downstream(values: Iterable[Value]) -> set[Op]:
    reached: set[Op] = set()
    pending = [user for value in values for user in value.users]
    while pending:
        if (op := pending.pop()) not in reached:
            reached.add(op)
            pending += [user for result in op.results for user in result.users]
    return reached


def find_outputs(module: Module, fed: Collection[Value]) -> list[Port]:
    """The tensors that nothing reads and that depend on an input, once the machinery of training is set aside."""
    if isinstance(undecided := module.carried.get("signature"), BadInput):
        raise undecided
    body = module.main.body
    ops = body.ops()[:-1]
    gradients = {op for op in ops if op.origin and _GRADIENTS.search(op.origin.name)}
    aside = gradients | {op for op in ops if _is_machinery(op)}
    aside |= _downstream(result for op in gradients for result in op.results)
    ends = [
        op
        for op in ops
        if op not in aside and op.name not in _PLACEHOLDERS and not _only_serves(op, aside, bool(gradients))
        and not any(result in fed for result in op.results)
    ]  # fmt: skip
    sources = [
        result for op in ops if _is_input(op, set()) or op.name == "tf.PlaceholderWithDefault" for result in op.results
    ]
    live = _downstream([*body.arguments, *sources, *fed])
    ends = [op for op in ends if op in live] or ends
    ends = [op for op in ends if op.kind != "Exit"] or ends  # a loop has one for each variable, wanted or not
    candidates = [
        Port.of(result)
        for op in ends
        for result in (op.results[:1] if op.kind.startswith("FusedBatchNorm") or op.kind == "Merge" else op.results)
        if result.element not in (resource, variant)
    ]
    if gradients and any(
        op.kind.startswith(("Apply", "ResourceApply", "SparseApply", "ResourceSparseApply")) for op in ops
    ):
        logits = [Port.of(op.operands[0]) for op in ops if op.name in _LOSSES and op.operands]
        raise _ambiguous(
            "this is a training graph, so its outputs cannot be told from its losses and metrics",
            [*candidates, *logits],
        )
    if not candidates:
        raise _ambiguous("no output was found in the graph", [Port.of(op.result) for op in ops[::-1] if op.results])
    return candidates


def _ambiguous(reason: str, candidates: list[Port]) -> BadInput:
    names = [repr(name) for name in dict.fromkeys(port.name for port in candidates)]
    listed = f"; candidates are {', '.join(names[:12])}{', ...' if len(names) > 12 else ''}" if names else ""
    return BadInput(reason, f"name each output with --output{listed}")


def _is_machinery(op: Op) -> bool:
    """Whether it saves, logs, checks or updates, rather than computes something for the user."""
    from tensorferry.passes.effects import is_diagnostic, writes_variable

    if not op.results or (op.name not in ("tf.Print", "tf.CheckNumerics") and is_diagnostic(op)) or writes_variable(op):
        return True
    return bool(op.origin and _SPARE_NAMES.search(op.origin.name))


def _only_serves(op: Op, aside: set[Op], is_training: bool) -> bool:
    """Whether it is a step on the way to something else. In training, a loss is read by its gradients alone."""
    users = [user for result in op.results for user in result.users]
    if users:
        return not (is_training and aside.issuperset(users))
    if op.kind in ("Shape", "Rank", "Size") and op.origin and re.search(rf"/{op.kind}(?:_\d+)?$", op.origin.name):
        return True  # a library function has measured a tensor, and then found the answer in its static shape
    return bool(op.awaited_by) or op.kind in ("Switch", "RefSwitch", "Enter", "RefEnter", "NextIteration")
