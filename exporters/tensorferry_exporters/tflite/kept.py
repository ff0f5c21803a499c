"""A .tflite source stays in its own ops. Only Flex ops are replaced, and what new sizes have made constant."""

from __future__ import annotations

from tensorferry.errors import Unsupported
from tensorferry.interface.records import FedTensors
from tensorferry.ir import Builder, Module, Op
from tensorferry.rewrite.blockers import BLOCKED, mark_blocked
from tensorferry.schemas.tflite import SIGNATURES, LiteFile, StoredForms
from tensorferry_exporters.tflite.flex import replace_flex_ops
from tensorferry_exporters.tflite.pruning import prune_tflite
from tensorferry_exporters.tflite.resizing import follow_new_sizes
from tensorferry_exporters.tflite.signatures import note_signatures


def keep_own_ops(module: Module) -> None:
    file = module.attached(LiteFile)
    module.attach(forms := file.stored_forms())
    if file.signatures:
        module.main.attrs[SIGNATURES] = file.signatures
    others = file.others()
    prune_tflite(module, keep_writes=bool(others))
    has_flex_ops = not all(_are_all_own(each) for each in (module, others) if each)
    if has_flex_ops or module.attached(FedTensors).fixed or not _has_the_files_sizes(module, file):
        follow_new_sizes(module)
    if has_flex_ops:
        replace_flex_ops(module, others)
    elif others:  # in their old order, since a custom op may know a subgraph by its place
        functions = others.functions | module.functions
        module.functions = {name: functions[name] for name in sorted(functions, key=lambda name: (len(name), name))}
        module.variables = others.variables | module.variables
    _drop_idle_densify(module, forms)
    prune_tflite(module)
    _gather_blockers(module)
    note_signatures(module)


def _are_all_own(module: Module) -> bool:
    return all(op.dialect in ("tfl", "func") or op.name == BLOCKED for op in module.walk())


def _has_the_files_sizes(module: Module, file: LiteFile) -> bool:
    return all(file.input_sizes.get(name, ()) == value.type.known_sizes for name, value in module.main.inputs)


def _drop_idle_densify(module: Module, forms: StoredForms) -> None:
    """Weights that come from IR text are dense already."""
    for op in module.walk("tfl.DENSIFY"):
        if (source := op.operands[0].source) is None or source.name not in forms.constants:
            op.result.replace_with(op.operands[0])


def _gather_blockers(module: Module) -> None:
    """Mark in `@main` whatever cannot be written, in any subgraph."""
    main = module.main.body
    found: list[tuple[Op, Unsupported]] = []
    for op in module.walk():
        if op.name.startswith("tfl.BuiltinOperator_"):
            found.append((op, Unsupported("it is an op of a newer LiteRT, whose options cannot be copied")))
        elif op.name == BLOCKED and op.block is not main and op.block and not op.block.parent:
            found.append((op, Unsupported(op.attrs["reason"], op.attrs["hint"])))
    for op, error in found:
        with Builder(main, before=main.terminator, origin=op.origin):
            mark_blocked(error, (), ())
