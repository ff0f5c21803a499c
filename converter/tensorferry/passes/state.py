"""Turning reads and writes of variables into plain values."""

from __future__ import annotations

from tensorferry.errors import Unsupported
from tensorferry.ir import Block, Builder, Module, Op, TensorType, Value
from tensorferry.ops.control import IF, READ_STATE, WRITE_STATE, read_state, write_state
from tensorferry.passes.dead_code import dead_code
from tensorferry.rewrite.blockers import mark_blocked
from tensorferry.rewrite.passes import graph_pass


@graph_pass(
    before="""
        func.func @main(%x: tensor<f32>) -> tensor<f32> {
          "core.write_state"(%x) {name = "last"} : (tensor<f32>) -> ()
          %y = "core.read_state"() {name = "last"} : () -> tensor<f32>
          return %y : tensor<f32>
        }""",
    after="""
        func.func @main(%x: tensor<f32>) -> tensor<f32> {
          return %x : tensor<f32>
        }""",
    needed=True,
)
def thread_state(module: Module) -> None:
    """Read each variable once, at the start of `@main`, and write it once, at the end.

    In between it is a value, which branches and loops carry. State that no output depends on is dropped.
    """
    body = module.main.body
    accesses = list(body.walk(READ_STATE, WRITE_STATE))
    if not accesses:
        return
    types = {op.attrs["name"]: (*op.results, *op.operands)[0].type for op in accesses}
    types = {name: module.variables[name].type if name in module.variables else type for name, type in types.items()}
    origins = {op.attrs["name"]: op.origin for op in reversed(accesses)}
    ops = body.ops()
    with Builder(body, before=ops[0]):
        first = {name: read_state(name, type) for name, type in types.items()}
    last = _threaded(ops, dict(first))
    with Builder(body, before=body.terminator):
        for name, value in last.items():
            if value is not first[name]:
                write_state(name, value)
    dead_code(module)
    for name, value in first.items():
        if value.op and value.users and name in module.variables and module.variables[name].initial is None:
            error = Unsupported(f"it reads the variable {name!r}, which has no initial value")
            with Builder(body, before=value.op, origin=origins[name]):
                value.replace_with(mark_blocked(error, (), [value.type]).result)


def _threaded(ops: list[Op], state: dict[str, Value]) -> dict[str, Value]:
    """Take the reads and writes out of these ops. `state` has the values before them, and becomes those after."""
    for op in ops:
        if op.name == READ_STATE:
            op.result.source = None  # the value that takes its place equals it only from here on
            op.result.replace_with(state[op.attrs["name"]])
            op.erase()
        elif op.name == WRITE_STATE:
            state[op.attrs["name"]] = op.operands[0]
            op.erase()
        elif op.regions:
            (_thread_branch if op.name == IF else _thread_loop)(op, state)
    return state


def _written(block: Block) -> list[str]:
    return list(dict.fromkeys(write.attrs["name"] for write in block.walk(WRITE_STATE)))


def _also_yield(block: Block, values: list[Value]) -> None:
    block.terminator.set_operands([*block.results, *values])


def _new_result(op: Op, type: TensorType) -> Value:
    op.results.append(Value(type, op))
    return op.results[-1]


def _thread_branch(op: Op, state: dict[str, Value]) -> None:
    then, otherwise = (_threaded(region.ops(), dict(state)) for region in op.regions)
    changed = [name for name in state if then[name] is not otherwise[name]]
    for region, after in zip(op.regions, (then, otherwise)):
        _also_yield(region, [after[name] for name in changed])
    state.update(then)
    state.update({name: _new_result(op, then[name].type.widened(otherwise[name].type)) for name in changed})


def _thread_loop(op: Op, state: dict[str, Value]) -> None:
    test, body = op.regions
    if _written(test):
        with Builder(test, before=test.terminator, origin=op.origin):
            error = Unsupported("its condition assigns to a variable")
            test.terminator.set_operands(mark_blocked(error, (), [test.results[0].type]).results)
    types = {name: state[name].type for name in _written(body)}
    for write in body.walk(WRITE_STATE):
        types[write.attrs["name"]] = types[write.attrs["name"]].widened(write.operands[0].type)
    op.set_operands([*op.operands, *(state[name] for name in types)])
    for region in (test, body):
        arguments = {name: Value(type) for name, type in types.items()}
        region.arguments += arguments.values()
        after = _threaded(region.ops(), state | arguments)
    _also_yield(body, [after[name] for name in types])
    state.update({name: _new_result(op, type) for name, type in types.items()})
