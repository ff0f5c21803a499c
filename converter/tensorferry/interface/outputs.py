"""Finding the outputs of a TensorFlow graph that does not declare them."""

from __future__ import annotations

import re
from collections.abc import Collection

from tensorferry.errors import BadInput
from tensorferry.interface.inputs import PLACEHOLDERS, READERS, downstream
from tensorferry.interface.names import Endpoint
from tensorferry.ir import Module, Op, Value
from tensorferry.ir.types import resource, variant
from tensorferry.schemas.tf_effects import is_diagnostic, writes_variable

_MOST_OUTPUTS = 64
_LOSSES = ("tf.SoftmaxCrossEntropyWithLogits", "tf.SparseSoftmaxCrossEntropyWithLogits")
_GRADIENTS = re.compile(r"(?:^|/)(?:gradients(?:_\d+)?|gradient_tape)/")
# What TensorFlow's own tools leave unread: savers, asserts, the spare ends of conds, sizes that were then found in a
# static shape, and the nodes that the quantize_nodes transform has bypassed.
_SPARE = re.compile(
    r"^save(?:_\d+)?/|(?:^|/)report_uninitialized|/AssertGuard/"
    r"|/(?:switch_[tf]|pred_id|(?:Shape|Rank|Size)(?:_\d+)?)$|_eightbit/"
)
_SPARE_OPS = (
    "Switch", "RefSwitch", "Enter", "RefEnter", "NextIteration", "VarIsInitializedOp", "IsVariableInitialized",
)  # fmt: skip


def find_outputs(module: Module, fed: Collection[Value]) -> list[Endpoint]:
    """The tensors that nothing reads and that depend on an input, once the machinery of training is set aside."""
    body = module.main.body
    ops = body.ops()[:-1]
    if returned := [op.operands[0] for op in ops if op.name == "tf._Retval" and op.operands]:
        return list(map(Endpoint.of, returned))
    backward = {op for op in ops if _GRADIENTS.search(_name(op))}
    backward |= downstream(result for op in backward for result in op.results)
    if not any(map(writes_variable, backward)):  # gradients that update nothing are what the model is for
        backward = set()

    sources = [op for op in ops if op.name in (*PLACEHOLDERS, "tf.PlaceholderWithDefault") or op.name in READERS]
    ends = [op for op in ops if _is_end(op, backward) and not any(result in fed for result in op.results)]
    live = downstream([*body.arguments, *fed, *(result for op in sources for result in op.results)])
    ends = [op for op in ends if op in live] or ends
    ends = [op for op in ends if backward or not op.awaited_by] or ends
    ends = [op for op in ends if op.kind != "Exit"] or ends  # a loop has one for each variable, wanted or not
    candidates = [Endpoint.of(result) for op in ends for result in _offered(op)]
    if backward:
        logits = [Endpoint.of(op.operands[0]) for op in ops if op.name in _LOSSES and op.operands]
        raise _ambiguous("this is a training graph, whose outputs cannot be told from its metrics", candidates + logits)
    if len(candidates) > _MOST_OUTPUTS:
        raise _ambiguous(f"{len(candidates)} tensors are read by nothing, and not all can be outputs", candidates[::-1])
    if not candidates:
        raise _ambiguous("no output was found in the graph", [Endpoint.of(op.result) for op in ops[::-1] if op.results])
    return candidates


def _name(op: Op) -> str:
    return op.origin.name if op.origin else ""


def _is_logging(op: Op) -> bool:
    return is_diagnostic(op) and not op.kind.startswith(("Print", "CheckNumerics"))  # those hand a tensor on


def _is_end(op: Op, backward: set[Op]) -> bool:
    users = [user for result in op.results for user in result.users]
    if not all(user in backward for user in users) or op in backward:
        return False
    if op.name in PLACEHOLDERS or op.kind in _SPARE_OPS or _SPARE.search(_name(op)):
        return False
    return not _is_logging(op) and not writes_variable(op)


def _offered(op: Op) -> list[Value]:
    """The results that someone could have made the op for."""
    results = op.results[:1] if op.kind.startswith("FusedBatchNorm") or op.kind == "Merge" else op.results
    return [result for result in results if result.element not in (resource, variant)]


def _ambiguous(reason: str, candidates: list[Endpoint]) -> BadInput:
    names = [repr(name) for name in dict.fromkeys(port.name for port in candidates)]
    listed = f"; candidates are {', '.join(names[:12])}{', ...' if len(names) > 12 else ''}" if names else ""
    return BadInput(reason, f"name each output with --output{listed}")
