"""Branches whose condition is a constant, as it is after --fix."""

from __future__ import annotations

from tensorferry.graph.nodes import node_name, placement, rename
from tensorferry.ir import Array, Block, Builder, Module, Op, Value
from tensorferry.ir.ordering import BACK_EDGES
from tensorferry.rewrite.builders import scalar_constant, tf_op
from tensorferry.rewrite.passes import graph_pass

CHOICES = ("tf.If", "tf.StatelessIf", "tf.Case", "tf.StatelessCase")
_COPIES = ("tf.Identity", "tf.Switch", "tf.Enter")


@graph_pass(
    before="""
        func.func @main(%x: tensor<f32>) -> tensor<f32> {
          %p = "tf.Const"() {dtype = i1, value = dense<false> : tensor<i1>} : () -> tensor<i1>
          %no, %yes = "tf.Switch"(%x, %p) {T = f32} : (tensor<f32>, tensor<i1>) -> (tensor<f32>, tensor<f32>)
          %exp = "tf.Exp"(%yes) {T = f32} : (tensor<f32>) -> tensor<f32>
          %y, %at = "tf.Merge"(%no, %exp) {T = f32, N = 2} : (tensor<f32>, tensor<f32>) -> (tensor<f32>, tensor<i32>)
          return %y : tensor<f32>
        }""",
    after="""
        func.func @main(%x: tensor<f32>) -> tensor<f32> {
          %p = "tf.Const"() {dtype = i1, value = dense<false> : tensor<i1>} : () -> tensor<i1>
          %no = "tf.Identity"(%x) {T = f32} : (tensor<f32>) -> tensor<f32>
          %y = "tf.Identity"(%no) {T = f32} : (tensor<f32>) -> tensor<f32>
          return %y : tensor<f32>
        }""",
)
def tf_fold_branches(module: Module) -> None:
    """Keep only the branch that a constant chooses. An If or a Case becomes a call, and a Switch an Identity."""
    for op in module.walk(*CHOICES):
        if (condition := _known(op.operands[0])) is not None:
            _call_branch(op, int(condition))
    for function in module.functions.values():
        _fold_switches(function.body)


def _known(value: Value) -> Array | None:
    """The integer or bool scalar constant that this value is a copy of, if there is one."""
    while op := value.defined_by(*_COPIES):
        value = op.operands[0]
    array = value.constant
    return array if array is not None and not array.ndim and array.dtype.kind in "bi" else None


def _waits_of(condition: Value) -> list[Op]:
    """The control inputs that keep a node in its TF1 branch or loop once it no longer reads this condition."""
    op = condition.op
    while op and op.name == "tf.Identity" and not op.awaits:
        op = op.operands[0].op
    return [] if op and op.name == "tf.Const" and not op.awaits else list(filter(None, [condition.op]))


def _call_branch(op: Op, choice: int) -> None:
    if "branches" in op.attrs:
        branch = op.attrs["branches"][choice if 0 <= choice < len(op.attrs["branches"]) else -1]
    else:
        branch = op.attrs["then_branch" if choice else "else_branch"]
    condition, *arguments = op.operands
    types = {"Tin": tuple(each.element for each in arguments), "Tout": tuple(each.element for each in op.results)}
    op.name = "tf.PartitionedCall" if op.kind.startswith("Stateless") else "tf.StatefulPartitionedCall"
    op.attrs = {"f": branch, **types, **placement(op)}
    op.set_awaits((*op.awaits, *_waits_of(condition)))
    op.set_operands(arguments)


def _fold_switches(block: Block) -> None:
    conditions = {op: _known(op.operands[1]) for op in block.walk("tf.Switch") if op.block is block}
    taken = {op: int(condition) for op, condition in conditions.items() if condition is not None}
    if not taken:
        return
    ops, dead = block.ops(), _never_run(block, taken)
    merges = [op for op in ops if op.name == "tf.Merge" and op not in dead and not dead.isdisjoint(op.operands)]
    live = {merge: [at for at, each in enumerate(merge.operands) if each not in dead] for merge in merges}
    merged = {each for op in ops if op.name == "tf.RefMerge" and op not in dead for each in op.operands}
    is_ordinary = dead.isdisjoint(merged) and all(len(positions) == 1 for positions in live.values())
    if not is_ordinary or ops[-1] in dead or any(op.regions for op in ops):
        return
    for op in ops:
        if op in dead:
            continue
        op.set_awaits(each for each in op.awaits if each not in dead and not _is_spent_pivot(each))
        if op in taken:
            _forward(op, op.results[taken[op]], op.operands[0], _waits_of(op.operands[1]))
        elif op in live:
            _forward_merge(op, live[op][0])
    for op in ops:
        if op in dead or op in taken or op in live:
            op.erase()


def _is_spent_pivot(op: Op) -> bool:
    """Whether it is a copy of a constant condition, which always runs. A branch's constants need not wait for it."""
    return op.name == "tf.Identity" and _known(op.result) is not None and not _waits_of(op.result)


def _never_run(block: Block, taken: dict[Op, int]) -> set[Op | Value]:
    """The dead nodes and tensors. A Merge is dead if all that enters it is, and any other node if anything is."""
    dead: set[Op | Value] = {op.results[1 - side] for op, side in taken.items()}
    for op in block.ops():
        if op.name in ("tf.Merge", "tf.RefMerge"):
            is_dead = all(each in dead or each.defined_by(*BACK_EDGES) for each in op.operands)
        else:
            is_dead = op.name != "tf.ControlTrigger" and not dead.isdisjoint((*op.operands, *op.awaits))
        if is_dead:
            dead.update((op, *op.results))
    return dead


def _forward(op: Op, result: Value, operand: Value, waits: list[Op]) -> Op:
    assert op.block is not None
    with Builder(op.block, op, op.origin):
        copy = tf_op("Identity", operand, **placement(op))
    copy.set_awaits((*op.awaits, *waits))
    copy.result.type = result.type
    result.replace_with(copy.result)
    op.redirect_waiters(copy)
    return copy if result is op.results[0] else rename(copy, f"{node_name(op)}/1")


def _forward_merge(merge: Op, position: int) -> None:
    assert merge.block is not None
    copy = _forward(merge, merge.result, merge.operands[position], [])
    if merge.results[1].users:
        with Builder(merge.block, merge, merge.origin):
            index = scalar_constant(position)
        assert index.op is not None
        rename(index.op, f"{node_name(merge)}/1").set_awaits([copy])
        merge.results[1].replace_with(index)
