"""Removing the `tfl.*` ops, the subgraphs and the variables that no output depends on."""

from __future__ import annotations

from tensorferry.ir import Module, Op
from tensorferry.ir.calls import functions_in
from tensorferry.schemas.tflite import SIGNATURES

_HANDLES = ("tfl.VAR_HANDLE", "tfl.HASHTABLE")
_WRITES = ("tfl.ASSIGN_VARIABLE", "tfl.HASHTABLE_IMPORT", "tfl.write_state")


def is_removable(op: Op) -> bool:
    """Whether it can go once nothing uses its results."""
    return bool(op.results) and not functions_in(op.attrs.values())


def _state_of(op: Op) -> object:
    """What the op reads or writes, or None for a handle that comes from outside its subgraph."""
    if op.name.endswith("_state"):
        return op.attrs["name"]
    handle = op if op.name in _HANDLES else op.operands[0].defined_by(*_HANDLES) if op.operands else None
    return handle and tuple(map(handle.attrs.get, ("container", "shared_name", "table_id")))


def prune_tflite(module: Module, *, keep_writes: bool = False) -> None:
    """A write stays if an op that stays uses what it writes, or for `keep_writes`. A call stays if anything in it does.

    Any other op without results stays, since it can only be there for an effect.
    """
    writes: dict[object, list[Op]] = {}
    callers: dict[str, list[Op]] = {}
    entries = [each for each in module.functions.values() if each is module.main or SIGNATURES in each.attrs]
    pending = [function.body.terminator for function in entries]
    owners: dict[object, str] = {function.body: name for name, function in module.functions.items()}
    for op in module.walk():
        if op.name in _WRITES:
            writes.setdefault(None if keep_writes else _state_of(op), []).append(op)
        elif called := op.attrs and _called_by(op, module):
            for name in called:
                callers.setdefault(name, []).append(op)
        elif not op.results and op.dialect == "tfl":
            pending.append(op)
    live: set[Op] = set()
    pending += writes.pop(None, ())
    while pending:
        if (op := pending.pop()) in live:
            continue
        live.add(op)
        pending += [operand.op for operand in op.operands if operand.op is not None]
        pending += [inner for region in op.regions for inner in region.ops()]  # of a loop that is blocked
        if op.name in _HANDLES or op.name == "tfl.read_state":
            pending += writes.pop(_state_of(op), ())
        if len(module.functions) > 1:
            pending += [module.functions[name].body.terminator for name in _called_by(op, module)]
            pending += callers.pop(owners.get(op.block, ""), ()) if _has_effect(op) else ()
    for function in list(module.functions.values()):
        if function.body.terminator not in live:
            del module.functions[function.name]
        for op in function.body.ops():
            if op not in live:
                op.erase()


def _has_effect(op: Op) -> bool:
    """Whether the op may have a side effect, for which the calls of its subgraph must stay."""
    return op.name != "func.return" and (not op.results or bool(functions_in(op.attrs.values())))


def _called_by(op: Op, module: Module) -> list[str]:
    return [name for name in functions_in(op.attrs.values()) if name in module.functions]
