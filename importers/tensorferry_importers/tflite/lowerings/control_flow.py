"""Calls, branches, loops and variables of a .tflite model."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from tensorferry import ops as core
from tensorferry.errors import Unsupported
from tensorferry.ir import Block, Builder, FunctionRef, Value, Variable
from tensorferry.lowering.flow import branch, loop
from tensorferry.lowering.state import Handle, Item, tensor
from tensorferry.lowering.table import lowers
from tensorferry.lowering.walk import lowering
from tensorferry.ops.control import WRITE_STATE
from tensorferry.rewrite.blockers import BLOCKED


@lowers("tfl.IF")
def if_(
    condition: Value, *arguments: Item, then_subgraph_index: FunctionRef, else_subgraph_index: FunctionRef
) -> Sequence[Item]:
    call = lowering().call
    then, otherwise = partial(call, then_subgraph_index), partial(call, else_subgraph_index)
    return branch(core.reshape(condition, ()), then, otherwise, arguments)


@lowers("tfl.WHILE", "tfl.STABLEHLO_WHILE")
def while_(*initial: Item, cond_subgraph_index: FunctionRef, body_subgraph_index: FunctionRef) -> Sequence[Item]:
    call = lowering().call
    return loop(
        initial,
        lambda items: core.reshape(tensor(call(cond_subgraph_index, items)[0]), ()),
        partial(call, body_subgraph_index),
    )


@lowers("tfl.CALL_ONCE", limits="it must assign constants")
def call_once(*, init_subgraph_index: FunctionRef) -> None:
    """What it assigns becomes the initial values of the variables."""
    state, scratch = lowering().state, Block()
    written = set(state.was_written)
    with Builder(scratch, nested=True):
        lowering().call(init_subgraph_index, ())
    state.was_written = written
    for write in scratch.walk(WRITE_STATE):
        name, value = write.attrs["name"], write.operands[0]
        if value.constant is not None and write.block is scratch:
            state.variables[name] = Variable(value.type, value.constant)
        elif marker := value.defined_by(BLOCKED):
            state.mark_unknown(Handle(name), Unsupported(marker.attrs["reason"], marker.attrs["hint"]))
        else:
            state.mark_unknown(
                Handle(name), Unsupported("it initializes a variable with a value that is not a constant")
            )


@lowers("tfl.VAR_HANDLE")
def var_handle(*, container: str = "", shared_name: str = "") -> Handle:
    return Handle(f"{container}/{shared_name}" if container else shared_name)


@lowers("tfl.READ_VARIABLE")
def read_variable(variable: Handle) -> Value:
    return lowering().state.read(variable)


@lowers("tfl.ASSIGN_VARIABLE")
def assign_variable(variable: Handle, value: Value) -> None:
    lowering().state.write(variable, value)
