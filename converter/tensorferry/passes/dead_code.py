"""Dead code, in every dialect whose only effects are on the module's variables."""

from __future__ import annotations

from itertools import compress

from tensorferry.ir import Block, Module, Op, Value
from tensorferry.rewrite.passes import graph_pass

_READS = ("core.read_state", "tfl.read_state", "tosa.variable_read")
_STRUCTURED = ("core.if", "core.while")
_WRITES = ("core.write_state", "tfl.write_state", "tosa.variable_write")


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
    needed=True,
)
def dead_code(module: Module) -> None:
    """Remove the ops and the state that no output depends on. It is for lowered modules; see `tf-prune` for graphs."""
    writes: dict[str, list[Op]] = {}
    if module.variables:
        for op in module.walk(*_WRITES):
            writes.setdefault(op.attrs["name"], []).append(op)
    live: set[Op | Value] = set()
    read: set[str] = set()
    pending: list[Op | Value] = [function.body.terminator for function in module.functions.values()]
    passed_on: dict[Value, list[Value]] = {}  # what each result and argument of a core branch or loop is made from
    while pending:
        item = pending.pop()
        if item in live:
            continue
        live.add(item)
        if isinstance(item, Value):
            pending += passed_on.get(item, ())
            if item.op is not None:
                pending.append(item.op)
            continue
        if item.name in _STRUCTURED:
            pending += _decided_by(item, passed_on, live)
        else:
            pending += item.operands
            pending += [region.terminator for region in item.regions]
        if item.block is not None and item.block.parent is not None:
            pending.append(item.block.parent)
        if item.name in _READS:
            read.add(item.attrs["name"])
            pending += writes.pop(item.attrs["name"], ())
    for function in module.functions.values():
        _sweep(function.body, live)
    module.variables = {name: variable for name, variable in module.variables.items() if name in read}


def _decided_by(op: Op, passed_on: dict[Value, list[Value]], live: set[Op | Value]) -> list[Value]:
    """What a live branch or loop needs so far: its condition, and the sources of the values that are live already."""
    first, second = op.regions
    if op.name == "core.if":
        needed, rows = list(op.operands), zip(op.results, first.results, second.results)
        sources = {result: [a, b] for result, a, b in rows}
    else:
        needed, sources = list(first.results), {}
        for *own, initial, following in zip(op.results, first.arguments, second.arguments, op.operands, second.results):
            sources |= {value: [*own, initial, following] for value in own}
    passed_on |= sources
    return needed + [source for value in sources if value in live for source in sources[value]]


def _drop_dead_results(op: Op, live: set[Op | Value]) -> None:
    keep = [result in live for result in op.results]
    op.results = list(compress(op.results, keep))
    live.update(region.terminator for region in op.regions)
    for region in op.regions:
        region.arguments = list(compress(region.arguments, keep))
    first, second = (region.terminator for region in op.regions)
    for user in (first if op.name == "core.if" else op), second:
        user.set_operands(compress(user.operands, keep))


def _sweep(block: Block, live: set[Op | Value]) -> None:
    for op in block.ops():
        if op not in live:
            op.erase()
        elif op.regions:
            if op.name in _STRUCTURED:
                _drop_dead_results(op, live)
            for region in op.regions:
                _sweep(region, live)
