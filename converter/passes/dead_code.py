"""Dead code, in every dialect whose only effects are on the module's variables."""

from __future__ import annotations

from tensorferry.ir import Block, Module, Op
from tensorferry.rewrite.passes import graph_pass

_READS = ("core.read_state", "tosa.variable_read")
_WRITES = ("core.write_state", "tosa.variable_write")


def is_pure(op: Op) -> bool:
    """Whether an op that is not TensorFlow's does nothing but compute its results."""
    return bool(op.results) and not op.regions and op.name not in _READS and not op.name.startswith(("tf.", "tfl."))


@graph_pass(
    before="""
        func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
          %unused = "core.exp"(%x) : (tensor<2xf32>) -> tensor<2xf32>
          "core.write_state"(%unused) {name = "never_read"} : (tensor<2xf32>) -> ()
          return %x : tensor<2xf32>
        }""",
    after="""
        func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
          return %x : tensor<2xf32>
        }""",
)
def dead_code(module: Module) -> None:
    """Remove the ops and the state that no output depends on. It is for lowered modules; see `tf-prune` for graphs."""
    writes: dict[str, list[Op]] = {}
    if module.variables:
        for op in module.walk(*_WRITES):
            writes.setdefault(op.attrs["name"], []).append(op)
    live: set[Op] = set()
    read: set[str] = set()
    pending = [function.body.terminator for function in module.functions.values()]
    while pending:
        op = pending.pop()
        if op in live:
            continue
        live.add(op)
        for operand in op.operands:
            if operand.op is not None:
                pending.append(operand.op)
        for region in op.regions:
            pending.append(region.terminator)
        if op.block is not None and op.block.parent is not None:
            pending.append(op.block.parent)
        if op.name in _READS:
            read.add(op.attrs["name"])
            pending += writes.pop(op.attrs["name"], ())
    for function in module.functions.values():
        _sweep(function.body, live)
    module.variables = {name: variable for name, variable in module.variables.items() if name in read}


def _sweep(block: Block, live: set[Op]) -> None:
    for op in block.ops():
        if op not in live:
            op.erase()
        else:
            for region in op.regions:
                _sweep(region, live)
