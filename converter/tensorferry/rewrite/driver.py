"""The worklist that runs patterns. It looks again only at the ops next to a rewrite, so it takes linear time."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable

from tensorferry.errors import BadInput
from tensorferry.ir import Builder, Module, Op, Value
from tensorferry.ops.definition import offer_sizes
from tensorferry.rewrite.patterns import Captured, Pattern, call_with
from tensorferry.toolkit import Toolkit

_MOST_REWRITES_PER_OP = 32


def apply_patterns(module: Module, patterns: Iterable[Pattern], is_removable: Callable[[Op], bool]) -> Counter[str]:
    """Rewrite until no pattern matches, and count how often each did. Removable ops that this leaves unused go too."""
    by_root: dict[str, list[Pattern]] = {}
    for each in patterns:
        if each.name not in module.attached(Toolkit).disabled:
            for kind in each.root_kinds:
                by_root.setdefault(kind, []).append(each)
    counts: Counter[str] = Counter()
    worklist = list(module.walk(*by_root))[::-1] if by_root else []
    waiting, budget = set(worklist), _MOST_REWRITES_PER_OP * (len(worklist) + 1)
    while worklist:
        waiting.remove(op := worklist.pop())
        for each in by_root[op.name] if op.block is not None else ():
            captured = each.match(op)
            if captured is None:
                continue
            counts[each.name] += 1
            if (budget := budget - 1) < 0:
                raise BadInput(f"the pattern {each.name} keeps rewriting its own result")
            for touched in reversed(_rewrite(each, op, captured, is_removable)):
                if touched.name in by_root and touched not in waiting:
                    waiting.add(touched)
                    worklist.append(touched)
            break
    return counts


def _rewrite(pattern: Pattern, root: Op, captured: Captured, is_removable: Callable[[Op], bool]) -> list[Op]:
    """Replace the root, and give the ops that may match now."""
    assert root.block is not None
    earlier, touched = root.previous, []
    with Builder(root.block, root, root.origin):
        offer_sizes([*root.operands, *(value for value in captured.values() if isinstance(value, Value))])
        replacement = call_with(pattern.rewrite, root, captured)
    while (earlier := earlier.next) is not root:
        touched.append(earlier)
    made = list(touched)
    touched += [user for result in root.results for user in result.users]
    if isinstance(replacement, Op):
        root.replace_with(replacement)
    else:
        values = [replacement] if isinstance(replacement, Value) else replacement
        for old, new in zip(root.results, values, strict=True):
            old.replace_with(new)
    return touched + erase_unused([*made, root], lambda op: op is root or is_removable(op))


def erase_unused(ops: list[Op], is_removable: Callable[[Op], bool]) -> list[Op]:
    """Erase those of `ops` that nothing uses, and then what only they used. Return the ops that became sole users."""
    alone: list[Op] = []
    while ops:
        op = ops.pop()
        if op.block is not None and not op.is_used and is_removable(op):
            operands = op.operands
            op.erase()
            for operand in operands:
                if operand.op is not None:
                    ops.append(operand.op)
                if len(operand.users) == 1:
                    alone += operand.users
    return alone
