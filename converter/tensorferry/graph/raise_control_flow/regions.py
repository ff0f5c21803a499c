"""Moving the ops of each scope into a region, from the innermost out.

Until all are built, an op with regions awaits every outer op that they refer to. So it is ordered like any other op.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from tensorferry.graph.raise_control_flow.scopes import Branch, Frame, Scope, Scopes, constant_op
from tensorferry.ir import Block, Op, Origin, TensorType, Value
from tensorferry.ir.ordering import place_in_order, predecessors
from tensorferry.rewrite.driver import erase_unused

YIELD = "tf.Yield"


def build_regions(block: Block, scopes: Scopes) -> None:
    end = block.terminator
    nested: list[tuple[int, Branch | Frame]] = [(frame.depth, frame) for frame in scopes.frames.values()]
    nested += [(branch.sides[0].depth, branch) for branch in scopes.branches.values()]
    for _, each in sorted(nested, key=lambda entry: -entry[0]):
        if isinstance(each, Frame):
            _raise_loop(each, scopes)
        else:
            _raise_branch(each, scopes)
    _sorted_into(block, scopes.root.ops).insert(end.detach())
    for op in block.walk("tf.IfRegion", "tf.WhileRegion"):
        op.set_awaits(())


def _sorted_into(block: Block, ops: Iterable[Op]) -> Block:
    place_in_order(block, [op.detach() for op in ops])
    return block


def _add(op: Op, scope: Scope, scopes: Scopes) -> None:
    inside = dict.fromkeys(inner for region in op.regions for inner in region.ops())
    op.set_awaits(each for inner in inside for each in predecessors(inner) if each not in inside)
    scope.ops.append(scopes.block.insert(op))


def _origin(kind: str, member: Op) -> Origin:
    """TensorFlow puts the nodes of a branch or a loop in a name scope, which is what users know it by."""
    name = member.origin.name if member.origin else ""
    return Origin(kind, name.rpartition("/")[0] or name)


def _raise_branch(branch: Branch, scopes: Scopes) -> None:
    """One predicate, such as `is_training`, may steer many conditions. Each connected part is one of them."""
    side_of: dict[Op, int] = {}
    for position, side in enumerate(branch.sides):
        for op in _sorted_into(Block(), side.ops).ops():
            if op.name in ("tf.Identity", "tf.Const") and side_of.keys().isdisjoint(predecessors(op)):
                branch.parent.ops.append(op)  # it costs nothing, and would connect parts that only share a Switch
                for result in op.results:
                    result.source = None
            else:
                side_of[op] = position
    sides = [set(side.ops) for side in branch.sides]
    for part in _connected_parts(side_of, branch.merges):
        merges = [op for op in part if op not in side_of]
        regions = []
        for position in (1, 0):
            region = _sorted_into(Block(), [op for op in part if side_of.get(op) == position])
            chosen = [0 if merge.operands[0].op in sides[position] else 1 for merge in merges]
            results = [merge.operands[at] for merge, at in zip(merges, chosen)]
            results += [region.insert(constant_op(at, op)).result for op, at in zip(merges, chosen) if _tells_index(op)]
            region.insert(Op(YIELD, results))
            regions.append(region)
        indices = [merge.results[1] for merge in merges if _tells_index(merge)]
        types = [value.type for value in (*(merge.result for merge in merges), *indices)]
        raised = Op("tf.IfRegion", [branch.predicate], types, {}, regions, _origin("cond", part[0]))
        _add(raised, branch.parent, scopes)
        for index, result in zip(indices, raised.results[len(merges) :]):
            index.replace_with(result)
        for merge, result in zip(merges, raised.results):
            scopes.make_identity(merge, result)


def _tells_index(merge: Op) -> bool:
    return any(result.users for result in merge.results[1:])


def _connected_parts(inner: Iterable[Op], merges: Sequence[Op]) -> list[list[Op]]:
    """The ops of a branch and its Merges, grouped by the edges inside the branch."""
    neighbours: dict[Op, list[Op]] = {op: [] for op in inner}
    edges = [(op, each) for op in (*neighbours, *merges) for each in predecessors(op) if each in neighbours]
    neighbours = {merge: [] for merge in merges} | neighbours
    for a, b in edges:
        neighbours[a].append(b)
        neighbours[b].append(a)
    parts: dict[Op, list[Op]] = {}
    leader: dict[Op, Op] = {}
    for op in neighbours:
        pending = [op]
        while pending:
            if (reached := pending.pop()) not in leader:
                leader[reached] = op
                pending += neighbours[reached]
        parts.setdefault(leader[op], []).append(op)
    return list(parts.values())


def _raise_loop(frame: Frame, scopes: Scopes) -> None:
    """The body may read what the condition computes, so it takes every op, and the condition gets copies."""
    assert frame.parent and frame.condition
    variables = list(frame.variables.values())
    types: list[TensorType] = [variable.merge.result.type for variable in variables]
    body, test = Block(types), Block(types)
    for variable, argument in zip(variables, body.arguments):
        scopes.make_identity(variable.merge, argument)
    _sorted_into(body, frame.ops).insert(Op(YIELD, [variable.following for variable in variables]))

    needed, mapping = {frame.condition}, dict(zip(body.arguments, test.arguments))
    for op in reversed(body.ops()):
        if op in needed:
            needed.update(predecessors(op))
    for op in body.ops():
        if op in needed and op is not frame.condition:
            _copy_into(test, op, mapping)
    verdict = frame.condition.operands[0]
    test.insert(Op(YIELD, [mapping.get(verdict, verdict)]))

    initial = [variable.initial for variable in variables]
    raised = Op("tf.WhileRegion", initial, types, {}, [test, body], _origin("while", frame.condition))
    _add(raised, frame.parent, scopes)
    for variable, result in zip(variables, raised.results):
        for exit in variable.exits:
            exit.set_awaits(each for each in exit.awaits if each.block is not body)
            scopes.make_identity(exit, result)
    if scopes.prune:
        erase_unused([frame.condition], lambda op: op in needed and op.block is body)


def _copy_into(block: Block, op: Op, mapping: dict[Value, Value]) -> None:
    """The order of the block stands in for control edges."""
    if op.name == "tf.Identity":
        mapping[op.result] = mapping.get(op.operands[0], op.operands[0])
        return
    copy = block.insert(op.clone(mapping))
    for each in (copy, *(inner for region in copy.regions for inner in region.walk())):
        each.set_awaits(())
