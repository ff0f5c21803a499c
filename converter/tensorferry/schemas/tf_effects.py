"""What TensorFlow's ops do beside computing their results."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache

from tensorferry.ir import Module, Op, Value
from tensorferry.ir.calls import functions_in
from tensorferry.ir.types import resource
from tensorferry.schemas.tf_ops import CALL_OPS, op_schema

_DIAGNOSTICS = frozenset({"Assert", "Print", "PrintV2", "CheckNumerics", "CheckNumericsV2", "DebugIdentityV2"})
READS = frozenset({
    "ReadVariableOp", "_ReadVariablesOp", "ResourceGather", "ResourceGatherNd", "VariableShape", "VarIsInitializedOp",
    "IsVariableInitialized", "DisableCopyOnRead",
})  # fmt: skip
# Each result of these is its first operand, or for a merge any operand.
FORWARDS = frozenset({
    "Identity", "Snapshot", "StopGradient", "PlaceholderWithDefault", "Switch", "Enter", "Exit", "NextIteration",
    "Merge", "RefIdentity", "RefSwitch", "RefEnter", "RefExit", "RefNextIteration", "RefMerge", "TPUReplicatedInput",
})  # fmt: skip
# These run their functions on their last operands.
BRANCHES = ("If", "StatelessIf", "Case", "StatelessCase")
LOOPS = ("While", "StatelessWhile")
CALLS = frozenset({*(name.removeprefix("tf.") for name in CALL_OPS), *BRANCHES, *LOOPS})
_WRITES = ("Assign", "Resource", "Apply", "SparseApply", "Scatter", "StridedSliceAssign", "CountUpTo")


def is_diagnostic(op: Op) -> bool:
    """Whether it only reports on the run, as an assert, a print or a summary does."""
    kind = op.kind
    return kind in _DIAGNOSTICS or ("Summary" in kind and op_schema(kind) is not None)


def has_effect(op: Op) -> bool:
    """Whether running it, apart from the functions that it calls, may change what a model gives, now or later."""
    kind = op.kind
    if kind in READS or kind in CALLS or kind in FORWARDS or is_diagnostic(op):
        return False
    schema = op_schema(kind)
    if schema is None or _reference_operands(kind):
        return True
    return schema.is_stateful and bool(op.operands) and "Random" not in kind


@cache
def _reference_operands(kind: str) -> tuple[int, ...]:
    schema = op_schema(kind)
    return tuple(at for at, arg in enumerate(schema.inputs) if arg.is_ref) if schema else ()


def written_operands(op: Op) -> list[Value]:
    """The handles and references that it may write through. What an unknown op does to a handle is not known."""
    kind = op.kind
    if kind in READS or kind in CALLS or kind in FORWARDS or kind == "IdentityN" or op.dialect != "tf":
        return []
    references = _reference_operands(kind)
    return [value for at, value in enumerate(op.operands) if at in references or value.type.element is resource]


def writes_variable(op: Op) -> bool:
    return op.kind.startswith(_WRITES) and bool(written_operands(op))


def written_values(module: Module) -> set[Value]:
    """All handles and references that may be written to, found by following each write back to its variable."""
    origins: dict[Value, list[Value]] = {}
    pending: list[Value] = []

    def link(values: Sequence[Value], sources: Sequence[Value]) -> None:
        for value, source in zip(values, sources):
            origins.setdefault(value, []).append(source)

    for op in module.walk():
        kind = op.kind
        if kind in FORWARDS:
            for result in op.results:
                origins.setdefault(result, []).extend(op.operands)
        elif kind == "IdentityN":
            link(op.results, op.operands)
        elif kind in CALLS:
            for name in functions_in(op.attrs.values()):
                if name in module.functions:
                    body = module.functions[name].body
                    link(body.arguments[::-1], op.operands[::-1])
                    link(op.results, body.results)
                    if kind in LOOPS:
                        link(op.results, op.operands)
                        link(body.arguments, op.results)
        else:
            pending += written_operands(op)
            for region in op.regions:
                link(op.results, region.results)
    written: set[Value] = set()
    while pending:
        if (value := pending.pop()) not in written:
            written.add(value)
            pending += origins.get(value, ())
    return written
