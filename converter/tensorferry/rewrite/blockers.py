"""Ops that could not be translated stay in the IR as markers, so that the walk goes on.

Only the markers that an output still depends on, once dead code is gone, stop a conversion. They are reported together.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from tensorferry.errors import BadInput, Blocker, CannotConvert, NotKnown, TensorferryError, Unsupported
from tensorferry.ir import Block, Module, Op, TensorType, Value, build

BLOCKED = "core.blocked"


class AssumedSizes(NamedTuple):
    """Inputs whose open sizes a target has filled in by itself. An op that does not fit them may well fit others."""

    shapes: tuple[str, ...] = ()  # each as "x=[1,1,3]"
    hint: str = ""


def mark_blocked(error: TensorferryError, operands: Iterable[Value], types: Iterable[TensorType]) -> Op:
    cause = "unknown" if isinstance(error, NotKnown) else "unsupported" if isinstance(error, Unsupported) else "invalid"
    return build(BLOCKED, operands, types, {"reason": error.reason, "hint": error.hint, "cause": cause})


def _own_faults(block: Block, tainted: set[Value], found: list[Op]) -> None:
    """Collect the markers to report. Skip those that only lack a fact because an earlier op was blocked."""
    for op in block.ops():
        follows = not tainted.isdisjoint(op.operands)
        if op.name == BLOCKED and (not follows or op.attrs["cause"] == "unsupported"):
            found.append(op)
        for region in op.regions:
            # What is blocked late in a loop's body reaches its start in the next round.
            if follows or any(marker.attrs["cause"] == "unsupported" for marker in region.walk(BLOCKED)):
                tainted.update(region.arguments)
            _own_faults(region, tainted, found)
            follows = follows or not tainted.isdisjoint(region.results)
        if follows or op.name == BLOCKED:
            tainted.update(op.results)


def is_blocked(module: Module) -> bool:
    return next(module.walk(BLOCKED), None) is not None


def find_blockers(module: Module) -> list[Blocker]:
    """Why the module cannot be written, with equal reasons grouped. A malformed node raises `BadInput`."""
    found: list[Op] = []
    if is_blocked(module):
        _own_faults(module.main.body, set(), found)
    assumed = module.attached(AssumedSizes)
    for op in found:
        if op.attrs["cause"] == "invalid" and assumed.shapes:
            reason = f"it is not valid with the assumed input {', '.join(assumed.shapes)}: {op.attrs['reason']}"
            op.attrs |= {"cause": "unknown", "reason": reason, "hint": assumed.hint}
        if op.attrs["cause"] == "invalid":
            kind, node = op.origin or ("op", "?")
            raise BadInput(f"{kind} {node!r} is not valid: {op.attrs['reason']}", op.attrs["hint"])
    return grouped((op.origin or ("op", "?"), op.attrs["reason"], op.attrs["hint"]) for op in found)


def grouped(problems: Iterable[tuple[tuple[str, str], str, str]]) -> list[Blocker]:
    """Each problem is an origin, a reason and a hint. Those that differ only in their node become one blocker."""
    groups: dict[tuple[str, str, str], dict[str, None]] = {}
    for (kind, node), reason, hint in problems:
        groups.setdefault((kind, reason, hint), {})[node] = None
    return [Blocker(kind, tuple(nodes), reason, hint) for (kind, reason, hint), nodes in groups.items()]


def refuse(what: str, blockers: list[Blocker], way_out: str = "") -> None:
    """Raise if there are any. `what` is the start of the sentence: "a.pb cannot be written as TOSA"."""
    if blockers:
        raise CannotConvert(f"{what}, for {len(blockers)} reason{'s' if len(blockers) > 1 else ''}", blockers, way_out)
