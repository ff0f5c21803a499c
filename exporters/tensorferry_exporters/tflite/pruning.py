"""Removing the `tfl.*` ops, the subgraphs and the variables that no output depends on."""

from __future__ import annotations

from tensorferry.ir import Function, Module, Op
from tensorferry.ir.calls import functions_in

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


def prune_tflite(module: Module) -> None:
    """A write stays if what it writes is used by an op that stays. A call stays if anything in it does."""
    writes: dict[object, list[Op]] = {}
    callers: dict[str, list[Op]] = {}
    owners: dict[object, Function] = {function.body: function for function in module.functions.values()}
    for op in module.walk():
        if op.name in _WRITES:
            writes.setdefault(_state_of(op), []).append(op)
        elif op.attrs:
            for name in functions_in(op.attrs.values()):
                callers.setdefault(name, []).append(op)
    live: set[Op] = set()
    pending = [module.main.body.terminator, *writes.pop(None, ())]
    while pending:
        if (op := pending.pop()) in live:
            continue
        live.add(op)
        pending += [operand.op for operand in op.operands if operand.op is not None]
        if op.name in _HANDLES or op.name == "tfl.read_state":
            pending += writes.pop(_state_of(op), ())
        if callers:
            pending += [module.functions[name].body.terminator for name in _called_by(op, module)]
            pending += callers.get(owners[op.block].name, ()) if op.name != "func.return" else ()
    for function in list(module.functions.values()):
        if function.body.terminator not in live:
            del module.functions[function.name]
        for op in function.body.ops():
            if op not in live:
                op.erase()


def _called_by(op: Op, module: Module) -> list[str]:
    return [name for name in functions_in(op.attrs.values()) if name in module.functions]
