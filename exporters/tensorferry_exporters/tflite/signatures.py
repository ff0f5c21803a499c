"""Several signatures in one file. Each is converted by itself, and they share their equal weights."""

from __future__ import annotations

from collections.abc import Callable

from tensorferry.errors import TensorferryError
from tensorferry.interface import set_interface
from tensorferry.interface.records import Signature, Signatures
from tensorferry.ir import FunctionRef, Module
from tensorferry.rewrite.blockers import find_blockers
from tensorferry.schemas.tflite import SIGNATURE

ONE_WITH_STATE = "signatures that are converted one by one cannot share variables"


def keep_signatures(module: Module) -> bool:
    """With no choice made, a model that has several signatures keeps them all."""
    signatures = module.attached(Signatures)
    if len(signatures.offered) > 1:
        module.attach(signatures._replace(are_all_kept=True))
    elif signatures.undecided and module.dialect == "tfl":  # `@main` is its first subgraph, and the others come along
        module.attach(Signatures())
        set_interface(module)
    else:
        return False
    return True


def convert_each_signature(module: Module, convert: Callable[[Module], None]) -> None:
    """The chosen signature must convert, and comes first. Any other that cannot is left out, and a note says why."""
    offered, chosen = module.attached(Signatures).offered, module.attached(Signatures).first
    assert chosen
    whole = module.clone()
    keeps_state = _choose(module, chosen)
    convert(module)
    for signature in offered.values():
        if signature is not chosen:
            part = whole.clone()
            try:
                if _choose(part, signature) or keeps_state:
                    leave_out(module, signature.name, ONE_WITH_STATE)
                else:
                    convert(part)
                    add_signature(module, part)
            except TensorferryError as error:
                leave_out(module, signature.name, error.reason)
    note_signatures(module)


def _choose(module: Module, signature: Signature) -> bool:
    """Give the module the interface of one signature, and tell whether that changes any variable."""
    from tensorferry.graph.freeze import tf_freeze_variables  # which needs protobuf
    from tensorferry.graph.prune import tf_prune

    module.attach(Signatures({signature.name: signature}, signature))
    set_interface(module)
    tf_prune(module)
    tf_freeze_variables(frozen := module.clone())
    return bool(frozen.variables)


def leave_out(module: Module, key: str, reason: str) -> None:
    module.note(f"the signature {key!r} is left out: {reason}. Convert it by itself with --signature")


def add_signature(module: Module, part: Module) -> None:
    """Take over the functions of a module that is in `tfl.*` ops, unless something blocks it."""
    key = part.main.attrs[SIGNATURE]
    if blockers := find_blockers(part):
        return leave_out(module, key, f"{blockers[0].op} {blockers[0].nodes[0]!r}: {blockers[0].reason}")
    for op in part.walk():
        called = {option: each.name for option, each in op.attrs.items() if type(each) is FunctionRef}
        op.attrs |= {option: FunctionRef(f"{key}/{name}") for option, name in called.items()}
    for function in part.functions.values():
        function.name = f"{key}/{function.name}"
        module.functions[function.name] = function
    module.variables |= part.variables


def note_signatures(module: Module) -> None:
    keys = [key for function in module.functions.values() if (key := function.attrs.get(SIGNATURE))]
    if len(keys) > 1:
        listed = ", ".join(map(repr, keys))
        module.note(f"the signatures {listed} are kept; the summary is of {keys[0]!r}")
