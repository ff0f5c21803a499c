"""What makes a module a graph that a session can run as it is: named outputs, and variables that set themselves up."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tensorferry.graph.nodes import node_name
from tensorferry.graph.prune import STATIC_TABLES, TABLE_INITIALIZERS
from tensorferry.interface.records import Signatures
from tensorferry.ir import Builder, Element, Module, Op, Origin, Value
from tensorferry.rewrite.builders import tf_constant, tf_op
from tensorferry.schemas.tf_ops import VARIABLE_OPS, Arg, op_schema
from tensorferry.schemas.tf_records import GraphExtras


def keeps_node_names(module: Module) -> bool:
    """Whether the outputs are named after tensors of the graph, and not after the keys of a signature."""
    return module.attached(GraphExtras).stands_alone or module.attached(Signatures).are_all_kept


def spell_out_types(module: Module) -> None:
    """IR text from TensorFlow leaves out the attributes that types imply, such as T. A GraphDef needs them."""
    for op in module.walk() if module.dialect is None else ():
        if op.dialect == "tf" and (schema := op_schema(op.kind)):
            for declared, values in (schema.inputs, op.operands), (schema.outputs, op.results):
                op.attrs = _implied(declared, [value.element for value in values]) | op.attrs


def _implied(declared: Sequence[Arg], elements: list[Element]) -> dict[str, Any]:
    lists = [arg for arg in declared if arg.number_attr or arg.type_list_attr]
    length, rest = divmod(len(elements) - len(declared) + len(lists), len(lists) or 1)
    implied: dict[str, Any] = {}
    for arg in declared if length >= 0 and not rest else ():
        own, elements = (elements[:length], elements[length:]) if arg in lists else (elements[:1], elements[1:])
        implied |= {arg.type_list_attr: tuple(own), arg.number_attr: len(own)}
        implied |= {arg.type_attr: own[0]} if own else {}
    implied.pop("", None)
    return implied


def name_outputs(module: Module) -> None:
    """End the graph with an Identity for each output. From a GraphDef, only where the output's own node is gone."""
    body = module.main.body
    end, results = body.terminator, list(body.results)
    nodes: dict[tuple[str, int], dict[int, int]] = {}
    for position, (name, _) in enumerate(module.main.outputs):
        node, colon, number = name.rpartition(":")
        if not keeps_node_names(module):
            nodes[name.removesuffix(":0"), position] = {0: position}
        else:
            node, number = (node, number) if colon and number.isdecimal() else (name, "0")
            nodes.setdefault((node, -1), {})[int(number)] = position
    inputs = {argument: name.removesuffix(":0") for name, argument in module.main.inputs}
    for (name, position), fetched in nodes.items():
        in_place = all(
            inputs.get(results[at]) == name or _is(results[at], name, index) for index, at in fetched.items()
        )
        if position < 0 and in_place and not end.awaits:
            continue
        # Results that nobody fetches only hold the places before the others.
        values = [results[fetched.get(index, max(fetched.values()))] for index in range(max(fetched) + 1)]
        with Builder(body, end, Origin("Identity", name)):
            named = tf_op("Identity", *values) if len(values) == 1 else tf_op("IdentityN", values)
        named.set_awaits(end.awaits)
        for index, at in fetched.items():
            named.results[index].type, results[at] = values[index].type, named.results[index]
    end.set_operands(results)
    end.set_awaits(())


def _is(value: Value, node: str, index: int) -> bool:
    return value.op is not None and node_name(value.op) == node and value.op.results[index : index + 1] == [value]


def initialize_on_first_use(module: Module, has_checkpoint: bool) -> None:
    """A GraphDef has no checkpoint and no init op. So each variable is reached through a branch that fills it once.

    A SavedModel restores its resource variables, but TF2's loader would leave the older kind unset.
    """
    body = module.main.body
    for op in body.walk(*VARIABLE_OPS):
        if node_name(op) in module.variables and not (has_checkpoint and op.name == "tf.VarHandleOp"):
            variable = module.variables.pop(node_name(op))
            users = list(op.result.users)
            with Builder(body, op.next, Origin(op.kind, f"{node_name(op)}/first_use")):
                initial = tf_constant(variable.initial, variable.type.element)
                op.result.replace_with(_once_filled(op, initial), users)


def gather_initializers(module: Module) -> None:
    """A SavedModel fills its tables once, when it is loaded. The return now awaits what does that, and nothing else."""
    body = module.main.body
    initializers = [op for op in body.walk(*TABLE_INITIALIZERS) if op.operands[0].defined_by(*STATIC_TABLES)]
    for initializer in initializers:
        initializer.redirect_waiters()
    body.terminator.set_awaits(initializers)


def _once_filled(variable: Op, initial: Value) -> Value:
    if variable.name != "tf.VarHandleOp":
        empty, full = tf_op(
            "RefSwitch", variable.result, tf_op("IsVariableInitialized", variable.result).result
        ).results
        return tf_op("RefMerge", [tf_op("Assign", empty, initial, validate_shape=False).result, full]).result
    empty, full = tf_op("Switch", variable.result, tf_op("VarIsInitializedOp", variable.result).result).results
    assignment = tf_op("AssignVariableOp", empty, initial)
    filled = tf_op("Identity", empty)
    filled.set_awaits([assignment])
    return tf_op("Merge", [filled.result, full]).result
