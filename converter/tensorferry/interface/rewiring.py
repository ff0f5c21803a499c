"""Making chosen tensors the arguments of `@main`."""

from __future__ import annotations

from tensorferry.interface.inputs import PLACEHOLDERS, downstream
from tensorferry.interface.names import Endpoint
from tensorferry.interface.records import FedTensors
from tensorferry.ir import NAME, Module, Op, TensorType, Value

_CONTROL_FLOW = ("If", "StatelessIf", "While", "StatelessWhile", "Case", "StatelessCase")


def set_arguments(module: Module, types: dict[Endpoint, TensorType]) -> dict[str, dict[str, object]]:
    """Make these tensors the arguments. Return the attributes of each Placeholder that was replaced, by name."""
    main = module.main
    former = dict(zip(main.body.arguments, main.argument_attrs))
    main.argument_attrs = [{**former.get(port.value, {}), NAME: port.name} for port in types]
    main.body.arguments = [Value(type, None, port.value.source) for port, type in types.items()]
    placeholders = {}
    for port, argument in zip(types, main.body.arguments):
        if (op := port.value.defined_by(*PLACEHOLDERS)) and op.origin:
            placeholders[op.origin.name] = op.attrs
        feed(port.value, argument)
    for op in downstream(former):  # it is cut off from the results, and reads an argument that is gone
        _erase(op)
    return placeholders


def feed(old: Value, new: Value) -> None:
    """As in a TensorFlow session, nothing waits for a node whose outputs are all fed."""
    old.replace_with(new)
    op = old.op
    if op is not None and op.block is not None and not any(result.users for result in op.results):
        _erase(op)


def _erase(op: Op) -> None:
    op.redirect_waiters()
    op.erase()


def forget_shapes(module: Module) -> None:
    """The shapes that a file records hold only for the inputs that it declares."""
    for attrs in module.attached(FedTensors).placeholders.values():
        attrs.pop("_output_shapes", None)
    for function in module.functions.values():
        function.attrs.pop("_input_shapes", None)
        if function is not module.main:
            for argument, attrs in zip(function.body.arguments, function.argument_attrs):
                argument.type = argument.type.with_shape(None)
                attrs.pop("_output_shapes", None)
    for op in module.walk():
        if op.operands and op.dialect in ("tf", "tfl"):
            op.attrs.pop("_output_shapes", None)
            if op.kind in _CONTROL_FLOW:
                op.attrs.pop("output_shapes", None)
            for result in op.results:
                result.type = result.type.with_shape(None)
