"""Finding the branch or loop that each op runs in. That is the innermost one that any of its inputs is in."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from tensorferry.errors import BadInput, Blocker, CannotConvert
from tensorferry.ir import Block, Op, TensorType, Value
from tensorferry.ir.ordering import BACK_EDGES, predecessors
from tensorferry.ir.types import i32
from tensorferry.limits import MAX_NESTING

_OPERAND_COUNTS = {"Switch": 2, "Enter": 1, "Exit": 1, "NextIteration": 1, "LoopCond": 1}


class Scope:
    """The ops that run together: the whole graph, one side of a branch, or a loop."""

    def __init__(self, parent: Scope | None = None) -> None:
        self.parent = parent
        self.depth: int = parent.depth + 1 if parent else 0
        self.ops: list[Op] = []
        if self.depth > MAX_NESTING:
            raise BadInput(f"calls, branches and loops are nested past the limit of {MAX_NESTING}")

    def is_within(self, other: Scope) -> bool:
        scope: Scope | None = self
        while scope and scope.depth > other.depth:
            scope = scope.parent
        return scope is other


class Side(Scope):
    def __init__(self, parent: Scope, branch: Branch) -> None:
        super().__init__(parent)
        self.branch = branch


class Branch:
    """All that one predicate decides within one scope. `sides` are in the order of a Switch's results: false, true."""

    def __init__(self, parent: Scope, predicate: Value) -> None:
        self.parent = parent
        self.predicate = predicate
        self.sides = (Side(parent, self), Side(parent, self))
        self.merges: list[Op] = []


class LoopVariable(NamedTuple):
    merge: Op
    initial: Value
    following: Value
    exits: list[Op]


class Frame(Scope):
    def __init__(self, parent: Scope) -> None:
        super().__init__(parent)
        self.variables: dict[Value, LoopVariable] = {}  # by the result of their Merge
        self.condition: Op | None = None


def refusal(op: Op, reason: str, hint: str = "") -> CannotConvert:
    kind, name = op.origin or (op.kind, "?")
    return CannotConvert("the graph's control flow cannot be followed", [Blocker(kind, (name,), reason, hint)])


def _behind_identities(value: Value) -> Value:
    while (op := value.defined_by("tf.Identity")) and op.operands:
        value = op.operands[0]
    return value


def constant_op(number: int, like: Op) -> Op:
    array = np.array(number, np.int32)
    return Op("tf.Const", (), [TensorType(i32, ())], {"dtype": i32, "value": array}, origin=like.origin)


class Scopes:
    """One forward walk. If it may `prune`, what a Switch on a constant never reaches is erased."""

    def __init__(self, block: Block, prune: bool) -> None:
        self.block = block
        self.prune = prune
        self.root = Scope()
        self.branches: dict[tuple[Scope, Value], Branch] = {}
        self.frames: dict[tuple[Scope, str], Frame] = {}
        self.identities: list[Op] = []
        self._scope_of: dict[Op, Scope] = {}
        self._frame_names: dict[Op | None, str] = {}
        self._dead: set[Op] = set()
        *ops, end = block.ops()
        self._back_edges = {op for op in ops if op.name in BACK_EDGES}
        for op in ops:
            self._visit(op)
        self._finish(end)

    def make_identity(self, op: Op, operand: Value) -> Op:
        op.name, op.attrs = "tf.Identity", {}
        op.set_operands([operand])
        del op.results[1:]
        self.identities.append(op)
        return op

    def _place(self, op: Op, scope: Scope) -> None:
        self._scope_of[op] = scope
        scope.ops.append(op)

    def _innermost(self, op: Op, inputs: Iterable[Op | None]) -> Scope:
        found = self.root
        for each in inputs:
            scope = self._scope_of.get(each, self.root) if each else self.root
            if scope is not found and not found.is_within(scope):
                if not scope.is_within(found):
                    raise refusal(op, "its inputs come from different branches or loops")
                found = scope
        return found

    def _visit(self, op: Op) -> None:
        kind = op.kind.removeprefix("Ref") if op.dialect == "tf" else ""
        if len(op.operands) != _OPERAND_COUNTS.get(kind, len(op.operands)):
            raise BadInput(f"{op!r} has {len(op.operands)} inputs, not {_OPERAND_COUNTS[kind]}")
        if kind == "Merge":
            return self._merge(op)
        inputs = predecessors(op)
        if not self._dead.isdisjoint(inputs):
            return self._dead.add(op)
        scope = self._innermost(op, inputs)
        if kind == "Switch":
            return self._switch(op, scope)
        if kind == "Enter":  # it stays outside, and the loop's Merge leads in
            self._frame_names[op] = op.attrs.get("frame_name", "")
            op.results[0].source = None
            self.make_identity(op, op.operands[0])
        elif kind in ("Exit", "LoopCond", "NextIteration"):
            scope = self._loop_op(op, kind, scope)
        return self._place(op, scope)

    def _loop_op(self, op: Op, kind: str, frame: Scope) -> Scope:
        if not isinstance(frame, Frame) or not frame.parent:
            raise refusal(op, "it is not directly inside a loop")
        if kind == "LoopCond":
            frame.condition = op
        elif kind == "NextIteration":
            self.make_identity(op, op.operands[0])
        else:
            value = op.operands[0]
            while value not in frame.variables:
                if not (identity := value.defined_by("tf.Identity")):
                    raise refusal(op, "it does not read one of its loop's variables")
                value = identity.operands[0]
            frame.variables[value].exits.append(op)
            return frame.parent
        return frame

    def _switch(self, op: Op, scope: Scope) -> None:
        data, predicate = op.operands[0], _behind_identities(op.operands[1])
        results = op.results
        op.results = [Value(data.type, op)]
        self._place(self.make_identity(op, data), scope)
        sides: tuple[Scope | None, Scope | None]
        if predicate.defined_by("tf.LoopCond"):
            sides = (scope, scope)
        elif self.prune and predicate.constant is not None and predicate.constant.size == 1:
            sides = (None, scope) if predicate.constant.item() else (scope, None)
        else:
            sides = (self.branches.get((scope, predicate)) or self._new_branch(scope, predicate)).sides
        for result, side in zip(results, sides):
            outlet = result.op = self.block.insert(Op("", origin=op.origin), op.next)
            outlet.results, result.source = [result], None
            self.make_identity(outlet, op.result)
            if side is None:
                self._dead.add(outlet)
            else:
                self._place(outlet, side)

    def _new_branch(self, scope: Scope, predicate: Value) -> Branch:
        branch = self.branches[scope, predicate] = Branch(scope, predicate)
        return branch

    def _merge(self, op: Op) -> None:
        op.set_awaits(each for each in op.awaits if each not in self._dead)
        is_back = [each.op in self._back_edges for each in op.operands]
        live = [at for at, each in enumerate(op.operands) if each.op not in self._dead and not is_back[at]]
        if not live:
            return self._dead.add(op)
        first = op.operands[live[0]]
        scope = self._innermost(op, [first.op])
        if any(is_back):
            return self._loop_merge(op, scope, first, op.operands[is_back.index(True)])
        if len(live) == 1:
            scope = self._innermost(op, [first.op, *op.awaits])
            if op.results[1:] and op.results[1].users:
                self._place(index := self.block.insert(constant_op(live[0], op), op), scope)
                op.results[1].replace_with(index.result)
            return self._place(self.make_identity(op, first), scope)
        sides = {self._innermost(op, [each.op]) for each in op.operands}
        if not isinstance(scope, Side) or len(op.operands) != 2 or sides != set(scope.branch.sides):
            raise refusal(op, "its inputs are not the two sides of one condition")
        op.set_awaits(each for each in op.awaits if self._scope_of.get(each) not in sides)
        scope.branch.merges.append(op)
        return self._place(op, scope.branch.parent)

    def _loop_merge(self, op: Op, outer: Scope, initial: Value, following: Value) -> None:
        if initial.op not in self._frame_names or len(op.operands) != 2 or any(each.users for each in op.results[1:]):
            raise refusal(op, "it does not join the start of a loop with the end of its body")
        key = (outer, self._frame_names[initial.op])
        frame = self.frames[key] = self.frames.get(key) or Frame(outer)
        frame.variables[op.result] = LoopVariable(op, initial, following, [])
        self._place(op, frame)

    def _finish(self, end: Op) -> None:
        for result in end.operands:
            if result.op and self._scope_of.get(result.op) is not self.root:
                reason = "it is an output, but it is in a branch that is not taken, or inside a loop"
                raise refusal(result.op, reason, "choose a tensor after the branch or the loop with --output")
        for frame in self.frames.values():
            for variable in frame.variables.values():
                if frame.condition is None or variable.following.op in self._dead:
                    raise refusal(variable.merge, "its loop has no condition, or never reaches its next round")
        end.set_awaits(each for each in end.awaits if self._scope_of.get(each) is self.root)
        for op in self._dead:
            op.erase()
