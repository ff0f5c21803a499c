"""Choosing a model's inputs and outputs, in any source format.

Afterwards the arguments and results of `@main` are the interface, each with the user's name for it, and their `source`
is the model's own tensor. A PlaceholderWithDefault that is neither an input nor fixed stays in the graph.

Read from `module.carried`:

    "signature"     a `Signature`, or the error to raise if no flag makes up for its lack

Left there:

    "fixed"         {tensor name: array}
    "placeholders"  {tensor name: the attributes of the Placeholder that has become an argument}
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from tensorferry.errors import BadInput
from tensorferry.ir import NAME, Function, Module, Op, Symbol, TensorType, Value
from tensorferry.ir.sizes import shape_text
from tensorferry.ir.types import resource, unknown, variant
from tensorferry.limits import MAX_RANK
from tensorferry.passes.interface.names import Port, Ports

Sizes = tuple[int | None, ...]


def choose_interface(
    module: Module, *, inputs: Mapping[str, Sizes | None], outputs: Sequence[str], fixed: Mapping[str, Any]
) -> None:
    """`inputs` may name inner tensors and give shapes, in which None is an open size. `fixed` holds JSON values."""
    main = module.main
    ports = Ports(module)
    shapes = ports.inputs_named(inputs)
    constants = ports.inputs_named(fixed)
    given = {port.value: port for port in (*shapes, *constants)}
    results = [ports.output(name) for name in outputs] or ports.outputs
    declared = {port.value: port for port in ports.inputs}

    # Only a TensorFlow graph has to be searched: all others declare their inputs and outputs.
    is_cut = any(value not in declared for value in given)
    if is_cut or not results or "graph" in module.carried or not declared:
        from tensorferry.passes.interface.discovery import find_inputs, find_outputs

        results = results or find_outputs(module, given)
        needed = find_inputs(main.body, results, given.keys() | declared.keys())
        kept = {value: port for value, port in declared.items() if value in needed or not is_cut}
        declared = kept | {value: Port.of(value) for value in needed if value not in kept}

    chosen = [port for port in shapes if port not in constants]
    chosen += [port for value, port in declared.items() if value not in given]
    types = {port.value: _input_type(port, shapes.get(port)) for port in (*constants, *chosen)}
    overridden = [port for port, sizes in shapes.items() if _contradicts(port.value.type, sizes)]
    for port in overridden:
        module.note(
            f"input {port.name!r} is taken as {shape_text(types[port.value].shape)}, not as the {shape_text(port.value.type.shape)} that the model declares"
        )

    main.body.terminator.set_operands(port.value for port in results)
    main.result_attrs = [{**ports.attrs_of_result(port.value), NAME: port.name} for port in results]
    module.carried["placeholders"] = {}
    module.carried["fixed"] = {}
    if constants:
        from tensorferry.passes.interface.fixing import fix

        for port, literal in constants.items():
            _replace(port.value, fix(module, port, types[port.value], literal))
    _set_arguments(module, main, chosen, types)
    if overridden:
        _forget_shapes(module)


def _input_type(port: Port, sizes: Sizes | None) -> TensorType:
    value = port.value
    element = value.element
    if element is unknown:  # the result of an unknown op: those who read it may know more
        element = next((user.attrs["T"] for user in value.users if "T" in user.attrs), unknown)
    if element is unknown or (value.op and value.op.name != "tf.Placeholder" and element in (resource, variant)):
        raise BadInput(f"{port.name!r} cannot be an input: its type is {element}", "name a tensor after it")
    shape: Any = value.type.shape if sizes is None else sizes
    if sizes is not None and (
        len(sizes) > MAX_RANK or any(size is not None and not 0 <= size < 1 << 62 for size in sizes)
    ):
        raise BadInput(f"the shape {shape_text(shape)} of input {port.name!r} is not valid")
    if shape is not None:
        shape = tuple(
            size if isinstance(size, int) else Symbol(f"{port.name}_{axis}") for axis, size in enumerate(shape)
        )
    return TensorType(element, shape, value.type.quantization)


def _contradicts(declared: TensorType, sizes: Sizes | None) -> bool:
    if sizes is None or declared.shape is None:
        return False
    return len(sizes) != len(declared.shape) or any(
        isinstance(old, int) and old != new for old, new in zip(declared.shape, sizes)
    )


def _set_arguments(module: Module, main: Function, ports: list[Port], types: dict[Value, TensorType]) -> None:
    attrs = dict(zip(main.body.arguments, main.argument_attrs))
    main.argument_attrs = [{**attrs.get(port.value, {}), NAME: port.name} for port in ports]
    main.body.arguments = [Value(types[port.value], None, port.value.source) for port in ports]
    for port, argument in zip(ports, main.body.arguments):
        if (op := port.value.defined_by("tf.Placeholder", "tf.PlaceholderV2")) and op.origin:
            module.carried["placeholders"][op.origin.name] = op.attrs
        _replace(port.value, argument)
    # What still reads a former argument is cut off from the results, and must not outlive it.
    pending = [user for old in attrs for user in old.users]
    while pending:
        op = pending.pop()
        if op.block is not None:
            pending += [user for result in op.results for user in result.users]
            _erase(op)


def _replace(old: Value, new: Value) -> None:
    """Feed a tensor. As in a TensorFlow session, nothing waits for a node whose outputs are all fed."""
    old.replace_with(new)
    op = old.op
    if op is not None and op.block is not None and not any(result.users for result in op.results):
        _erase(op)


def _erase(op: Op) -> None:
    for waiter in list(op.awaited_by or ()):
        waiter.set_awaits(other for other in waiter.awaits if other is not op)
    op.erase()


def _forget_shapes(module: Module) -> None:
    """The shapes that the file records are those for the declared inputs."""
    for function in module.functions.values():
        function.attrs.pop("_input_shapes", None)
        if function is not module.main:
            for argument, attrs in zip(function.body.arguments, function.argument_attrs):
                argument.type = argument.type.with_shape(None)
                attrs.pop("_output_shapes", None)
    for op in module.walk():
        if op.operands and op.dialect in ("tf", "tfl"):
            op.attrs.pop("_output_shapes", None)
            if op.kind in ("If", "StatelessIf", "While", "StatelessWhile", "Case", "StatelessCase"):
                op.attrs.pop("output_shapes", None)
            for result in op.results:
                result.type = result.type.with_shape(None)
