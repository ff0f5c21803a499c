"""Cutting a TensorFlow graph down to what its outputs need."""

from __future__ import annotations

from tensorferry.errors import BadInput
from tensorferry.graph.nodes import with_called
from tensorferry.ir import Block, Function, Module, Op
from tensorferry.ir.calls import functions_in
from tensorferry.ir.ordering import BACK_EDGES, predecessors, restore_order, upstream
from tensorferry.limits import MAX_NESTING
from tensorferry.rewrite.passes import graph_pass
from tensorferry.schemas.tf_effects import READS, has_effect, is_diagnostic, writes_variable
from tensorferry.schemas.tf_ops import TABLE_IMPORTS, VARIABLE_OPS
from tensorferry.schemas.tf_records import GraphExtras

STATIC_TABLES = ("tf.HashTable", "tf.HashTableV2")
TABLE_INITIALIZERS = (
    "tf.InitializeTable", "tf.InitializeTableV2", "tf.InitializeTableFromTextFile", "tf.InitializeTableFromTextFileV2",
    *TABLE_IMPORTS,
)  # fmt: skip
_GATES = ("Switch", "RefSwitch", "Enter", "RefEnter")  # a node after one of these may run never, or many times
_PASS_THROUGH = ("tf.Print", "tf.CheckNumerics", "tf.CheckNumericsV2")


@graph_pass(
    before="""
        func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
          %loss = "tf.Square"(%x) {T = f32} : (tensor<2xf32>) -> tensor<2xf32>
          %seen = "tf.Print"(%x, %loss) {T = f32, U = [f32]} : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
          return %seen : tensor<2xf32>
        }""",
    after="""
        func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
          %seen = "tf.Identity"(%x) {T = f32} : (tensor<2xf32>) -> tensor<2xf32>
          return %seen : tensor<2xf32>
        }""",
    needed=True,
)
def tf_prune(module: Module, *, keep_control_edges: bool = False) -> None:
    """Remove the nodes and functions that no output needs: savers, optimizers, summaries, asserts and prints.

    A variable update that an output awaits stays. So does the initializer of a static table, which every reader of the
    table then awaits. A control edge that orders no effect goes, unless `keep-control-edges` spares those of `@main`.
    """
    module.attach(module.attached(GraphExtras)._replace(unread_functions={}, gradients=b""))
    _await_table_initializers(module)
    functions = _sweep(module)
    if any(op.awaits for function in functions for op in function.body.ops()):
        ordered = any(writes_variable(op) for op in module.walk())
        effectful: set[str] = set()
        for function in functions:
            if _drop_idle_waits(function.body, effectful, ordered, keep_control_edges and function is module.main):
                effectful.add(function.name)
        _sweep(module)


def _sweep(module: Module) -> list[Function]:
    """Remove what is dead. Give the functions that are left, each after those that it calls."""
    done: dict[str, Function] = {}

    def visit(function: Function, callers: tuple[str, ...]) -> None:
        if function.name in callers:
            raise BadInput(f"function {function.name!r} calls itself", "a recursive function cannot be converted")
        if len(callers) > MAX_NESTING:
            raise BadInput(f"calls, branches and loops are nested past the limit of {MAX_NESTING}")
        _remove_dead(function.body)
        for op in function.body.walk():
            for name in functions_in(op.attrs.values()):
                if name in module.functions and name not in done:
                    visit(module.functions[name], (*callers, function.name))
        done[function.name] = function

    visit(module.main, ())
    module.functions = {name: function for name, function in module.functions.items() if name in done}
    return list(done.values())


def _remove_dead(block: Block) -> None:
    live: set[Op] = set()
    pending = [op for op in block.ops() if not op.results and not op.name.startswith("tf.")]  # the terminator is one
    while pending:
        if (op := pending.pop()) not in live:
            live.add(op)
            if op.name in _PASS_THROUGH:
                op.name = "tf.Identity"
                op.attrs = {name: op.attrs[name] for name in ("T", "device") if name in op.attrs}
                op.set_operands(op.operands[:1])
            pending += predecessors(op)
            for region in op.regions:
                pending += region.ops()
    for op in block.ops():
        if op not in live:
            op.erase()


def _drop_idle_waits(block: Block, effectful: set[str], ordered: bool, only_checks: bool) -> bool:
    """Drop each control edge that leads to no effect and into no branch or loop. Tell if the block has an effect.

    If variables are written at all (`ordered`), the time of a read matters too. With `only_checks`, just the
    edges to asserts and the like are dropped.
    """
    matter: set[Op] = set()
    found = False
    for op in block.ops():
        if op.awaits:
            op.set_awaits(
                other
                for other in op.awaits
                if other in matter or other.name in BACK_EDGES or (only_checks and not _is_check(other))
            )
        kind = op.kind
        acts = (
            (op.dialect != "func" and has_effect(op))
            or (ordered and (kind in READS or op.name in VARIABLE_OPS))
            or not effectful.isdisjoint(functions_in(op.attrs.values()))
        )
        found = found or acts
        before = _guarded_condition(op) or predecessors(op)
        # The start of an inlined call may wait for an argument, which a write in the caller comes before.
        is_start = ordered and kind == "IdentityN" and any(operand.op is None for operand in op.operands)
        if acts or is_start or kind in _GATES or not matter.isdisjoint(before):
            matter.add(op)
    return found


def _is_check(op: Op) -> bool:
    return is_diagnostic(op) or (op.origin is not None and "/AssertGuard/" in op.origin.name)


def _guarded_condition(op: Op) -> list[Op]:
    """TF1 wraps an Assert in a cond of its own. The end of that cond matters only as much as the condition does."""
    if op.name != "tf.Merge" or not op.origin or not op.origin.name.endswith("/AssertGuard/Merge"):
        return []
    step: Op | None = op
    for _ in range(3):  # the branch's result, its pivot, and the Switch
        step = step.operands[0].op if step and step.operands else None
    condition = step.operands[-1].op if step and step.name == "tf.Switch" and step.operands else None
    return [condition] if condition else []


def _await_table_initializers(module: Module) -> None:
    body = module.main.body
    tables = [op for op in body.ops() if op.name in STATIC_TABLES]
    needed = upstream([body.terminator]) if tables else set()
    for table in filter(needed.__contains__, tables):
        initializers = [user for user in table.result.users if user not in needed and _initializes_table(module, user)]
        earlier = upstream(initializers)
        for user in table.result.users:
            if user not in earlier:
                user.set_awaits((*user.awaits, *initializers[:1]))
    if tables:
        restore_order(body)


def _initializes_table(module: Module, op: Op) -> bool:
    return any(each.name in TABLE_INITIALIZERS for each in with_called(module, op))
