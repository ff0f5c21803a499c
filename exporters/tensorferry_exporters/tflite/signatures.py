"""Several signatures in one file. Each is converted by itself, and they share their equal weights."""

from __future__ import annotations

from collections.abc import Callable

from tensorferry.errors import TensorferryError
from tensorferry.interface import set_interface
from tensorferry.interface.names import Endpoints
from tensorferry.interface.records import Signature, Signatures
from tensorferry.ir import FunctionRef, Module
from tensorferry.pipeline import prune
from tensorferry.rewrite.blockers import find_blockers
from tensorferry.schemas.tflite import SIGNATURES
from tensorferry_exporters.tflite.twins import are_twins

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
    first, *others = _with_their_twins(module)
    whole = module.clone() if others else module
    _choose(module, first[0])
    keeps_state = bool(others) and _changes_variables(module)
    convert(module)
    module.main.attrs[SIGNATURES] = tuple(each.name for each in first)
    for twins in others:
        part = whole.clone()
        try:
            _choose(part, twins[0])
            if keeps_state or _changes_variables(part):
                leave_out(module, twins[0].name, ONE_WITH_STATE)
            else:
                convert(part)
                part.main.attrs[SIGNATURES] = tuple(each.name for each in twins)
                add_signature(module, part)
        except TensorferryError as error:
            leave_out(module, twins[0].name, error.reason)
    note_signatures(module)


def _with_their_twins(module: Module) -> list[list[Signature]]:
    """The signatures, grouped by what they compute."""
    signatures, tensors = module.attached(Signatures), Endpoints(module).tensors
    groups: list[list[Signature]] = []
    for signature in sorted(signatures.offered.values(), key=lambda each: each is not signatures.first):
        twins = next((group for group in groups if are_twins(module, tensors, group[0], signature)), None)
        if twins is None:
            groups.append([signature])
        else:
            twins.append(signature)
    return groups


def _choose(module: Module, signature: Signature) -> None:
    module.attach(Signatures({signature.name: signature}, signature))
    set_interface(module)


def _changes_variables(module: Module) -> bool:
    from tensorferry.graph.freeze import tf_freeze_variables  # which needs protobuf

    prune(module)
    tf_freeze_variables(frozen := module.clone())
    return bool(frozen.variables)


def leave_out(module: Module, key: str, reason: str) -> None:
    module.note(f"the signature {key!r} is left out: {reason}. Convert it by itself with --signature")


def add_signature(module: Module, part: Module) -> None:
    """Take over the functions of a module that is in `tfl.*` ops, unless something blocks it."""
    key = part.main.attrs[SIGNATURES][0]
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
    keys = [key for function in module.functions.values() for key in function.attrs.get(SIGNATURES, ())]
    if len(keys) > 1:
        listed = ", ".join(map(repr, keys))
        module.note(f"the signatures {listed} are kept; the summary is of {keys[0]!r}")
