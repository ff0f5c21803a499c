"""Putting the bodies of called functions in the place of their calls."""

from __future__ import annotations

from collections.abc import Container, Iterable, Sequence

from tensorferry.errors import BadInput
from tensorferry.graph.nodes import FLOW, node_name, placement, rename
from tensorferry.graph.prune import STATIC_TABLES
from tensorferry.ir import Builder, Function, Module, Op, SourceTensor, Value
from tensorferry.ir.calls import check_inlined_size, functions_in
from tensorferry.ir.ordering import predecessors
from tensorferry.ir.types import resource, unknown
from tensorferry.limits import MAX_NESTING
from tensorferry.rewrite.builders import tf_op
from tensorferry.rewrite.passes import graph_pass
from tensorferry.schemas.tf_effects import writes_variable
from tensorferry.schemas.tf_ops import CALL_OPS

_KEPT_WHOLE = ("_noinline", "_XlaMustCompile")


@graph_pass(
    before="""
        func.func @main(%x: tensor<f32>) -> tensor<f32> {
          %y = "tf.PartitionedCall"(%x) {f = @f, Tin = [f32], Tout = [f32]} : (tensor<f32>) -> tensor<f32>
          return %y : tensor<f32>
        }
        func.func @f(%x: tensor<f32>) -> tensor<f32> {
          %y = "tf.Exp"(%x) {T = f32} : (tensor<f32>) -> tensor<f32>
          return %y : tensor<f32>
        }""",
    after="""
        func.func @main(%x: tensor<f32>) -> tensor<f32> {
          %y = "tf.Exp"(%x) {T = f32} : (tensor<f32>) -> tensor<f32>
          return %y : tensor<f32>
        }""",
)
def tf_inline(module: Module, *, compiled: bool = False) -> None:
    """Inline function calls. A node of a body is named after the call and itself, as `call/node`.

    A function that is marked `_noinline`, or that XLA must compile, stays a call unless `compiled` is set.
    """
    check_inlined_size(module)
    inliner = _Inliner(module, compiled)
    inliner.function(module.main, 0)
    module.functions = {name: function for name, function in module.functions.items() if name in inliner.needed}


def inline_separately(module: Module, calls: Iterable[Op]) -> frozenset[str]:
    """Inline these calls of `@main` and the calls in them, and give their names.

    Each of their results keeps its name, and does not need the others, so the graph can be cut anywhere.
    """
    check_inlined_size(module)
    inliner, names = _Inliner(module, compiled=True, separates=True), set()
    has_flow = any(op.name in FLOW for op in module.main.body.ops())
    pending = [(op, 0) for op in calls]
    while pending:
        op, level = pending.pop()
        _check_nesting(level)
        if callee := inliner.callee(op):
            names.add(node_name(op))
            pending += [(made, level + 1) for made in inliner.expand(op, callee, has_flow)]
    return frozenset(names)


def _check_nesting(level: int) -> None:
    if level > MAX_NESTING:
        raise BadInput(f"calls are nested past the limit of {MAX_NESTING}, or a function calls itself")


def _end_separately(call: Op, results: Sequence[Value], ends: Sequence[Op]) -> None:
    copies = []
    for position, (old, new) in enumerate(zip(call.results, results)):
        copy = rename(tf_op("Identity", new), f"{node_name(call)}_result_{position}" if position else node_name(call))
        copy.set_awaits(ends)
        copy.result.type = old.type
        old.replace_with(copy.result)
        copies.append(copy)
    call.redirect_waiters(*ends, *copies)


def _hold_back(call: Op, inputs: Container[Value]) -> list[Op]:
    """Delay the call's variables until its other operands are ready. Return the ops that its end must wait for.

    A call starts when all operands are there, used or not. That may be what keeps a write alive, or a read after it.
    """
    tensors = [each for each in call.operands if each.element is not resource]
    computed = [each for each in tensors if each.constant is None and each not in inputs]
    if not computed:
        return []
    start = rename(tf_op("IdentityN", computed), f"{node_name(call)}/start")
    for position, operand in enumerate(call.operands):
        if operand.element is resource and not operand.defined_by(*STATIC_TABLES):
            gate = rename(tf_op("Identity", operand), f"{node_name(call)}/variable")
            gate.set_awaits([start])
            call.set_operand(position, gate.result)
    return [start]


class _Inliner:
    def __init__(self, module: Module, compiled: bool, separates: bool = False) -> None:
        self.module = module
        self.separates = separates
        self.compiled = compiled
        self.needed: set[str] = set()
        self.has_writes = any(map(writes_variable, module.walk()))

    def function(self, function: Function, depth: int) -> None:
        self.needed.add(function.name)
        has_flow = any(op.name in FLOW for op in function.body.ops())
        pending = [(op, depth) for op in reversed(list(function.body.walk()))]
        while pending:
            op, level = pending.pop()
            _check_nesting(level)
            if callee := self.callee(op):
                pending += [(made, level + 1) for made in reversed(self.expand(op, callee, has_flow))]
                continue
            for name in functions_in(op.attrs.values()):
                if name in self.module.functions and name not in self.needed:
                    self.function(self.module.functions[name], level + 1)

    def callee(self, op: Op) -> Function | None:
        callee = self.module.functions.get(op.attrs["f"].name) if op.name in CALL_OPS and "f" in op.attrs else None
        if callee is None or op.attrs["f"].attrs or any(each.element is unknown for each in callee.body.arguments):
            return None  # a template, whose types depend on attributes
        if (len(op.operands), len(op.results)) != (len(callee.body.arguments), len(callee.body.results)):
            raise BadInput(f"the call {node_name(op)!r} does not fit the function {callee.name!r}")
        is_compiled = any(attrs.get(mark) for attrs in (op.attrs, callee.attrs) for mark in _KEPT_WHOLE)
        return callee if self.compiled or not is_compiled else None

    def expand(self, call: Op, callee: Function, has_flow: bool) -> list[Op]:
        block, prefix, place = call.block, node_name(call), placement(call)
        assert block is not None
        *ops, end = (body := callee.body.clone()).ops()
        free = {op for op in ops if op.name == "tf.Const" and not op.awaits and not has_flow}  # these can still fold
        first = [op for op in ops if op not in free and free.issuperset(predecessors(op))]
        with Builder(block, call, call.origin):
            # In a TF1 branch or loop, nodes that read nothing belong there only by a control edge.
            start = [tf_op("Identity", call.operands[0])] if has_flow and call.operands else []
            for anchor in start:
                rename(anchor, f"{prefix}/input")
            for op in first if start or call.awaits else ():
                op.set_awaits((*call.awaits, *start))
            held = _hold_back(call, self.module.main.body.arguments) if self.has_writes else []
            ends = [*call.awaits, *end.awaits, *held]
            for argument, operand in zip(body.arguments, call.operands):
                argument.replace_with(operand)
            for op in ops:
                block.insert(rename(op.detach(), f"{prefix}/{node_name(op)}"), call)
                op.attrs = place | op.attrs if place else op.attrs
                for result in op.results:
                    result.source = result.source and SourceTensor(f"{prefix}/{result.source.name}")
            if self.separates:
                _end_separately(call, end.operands, ends)
            elif ends or call.awaited_by:  # something must stand for "the call has ended"
                done = tf_op("IdentityN", end.operands, **place) if end.operands else tf_op("NoOp", **place)
                done.set_awaits(ends)
                call.replace_with(done)
            else:
                for old, new in zip(call.results, end.operands):
                    old.replace_with(new)
        end.erase()
        call.erase()
        return ops
