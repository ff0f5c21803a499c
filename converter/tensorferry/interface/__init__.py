"""Choosing a model's inputs and outputs, in any source format.

Afterwards the arguments and results of `@main` are the interface, each with the user's name for it, and their `source`
is the model's own tensor. A PlaceholderWithDefault that is neither an input nor fixed stays in the graph.
"""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from typing import TypedDict, Unpack

from tensorferry.errors import BadInput
from tensorferry.flags import listed
from tensorferry.interface.fixing import fix
from tensorferry.interface.inputs import find_inputs
from tensorferry.interface.names import Endpoint, Endpoints
from tensorferry.interface.records import FedTensors, Signatures, Sizes
from tensorferry.interface.rewiring import forget_shapes, set_arguments
from tensorferry.ir import NAME, Element, Module, Symbol, TensorType
from tensorferry.ir.sizes import shape_text
from tensorferry.ir.types import resource, unknown, variant
from tensorferry.limits import MAX_RANK


class Choices(TypedDict, total=False):
    """The keywords that choose which part of a model is meant. Every function that reads a model takes them."""

    inputs: Mapping[str, Sequence[int | None] | None] | Sequence[str] | None
    outputs: Sequence[str] | None
    fix: Mapping[str, object] | None
    signature: str | None
    tags: Sequence[str] | None


def set_interface(module: Module, **choices: Unpack[Choices]) -> None:
    """Make what the user chose, or else the model's own inputs and outputs, the arguments and results of `@main`."""
    outputs, fixed = listed(choices.get("outputs") or ()), dict(choices.get("fix") or {})
    choose_interface(module, inputs=input_shapes(choices), outputs=outputs, fixed=fixed)


def input_shapes(choices: Choices) -> dict[str, Sizes | None]:
    """The inputs that are named, in whichever form."""
    inputs = choices.get("inputs") or ()
    given = inputs if isinstance(inputs, Mapping) else dict.fromkeys(listed(inputs))
    return {name: None if shape is None else _sizes(name, shape) for name, shape in given.items()}


def _sizes(name: str, shape: Sequence[int | None]) -> Sizes:
    try:
        return tuple(None if size in (None, -1, "?") else operator.index(size) for size in shape)
    except TypeError:
        raise BadInput(f"the shape of input {name!r} is not a list of integers and None: {shape!r}") from None


def choose_interface(
    module: Module, *, inputs: Mapping[str, Sizes | None], outputs: Sequence[str], fixed: Mapping[str, object]
) -> None:
    """`inputs` may name inner tensors and give shapes, in which None is an open size. `fixed` holds JSON values."""
    main, ports = module.main, Endpoints(module)
    shapes, literals = ports.inputs_named(inputs), ports.inputs_named(fixed)
    named = {port.value for port in (*shapes, *literals)}
    declared = {port.value: port for port in ports.inputs}
    if not outputs and (undecided := module.attached(Signatures).undecided):
        raise undecided
    results = list(map(ports.output, outputs)) or ports.outputs
    if not results:
        from tensorferry.interface.outputs import find_outputs  # which needs protobuf

        results = find_outputs(module, named)

    needed = find_inputs(main.body, results, named | declared.keys())
    if not named.issubset(declared):  # a declared input stays even if nothing reads it, but not once it is cut off
        declared = {value: port for value, port in declared.items() if value in needed}
    found = [*declared.values(), *(Endpoint.of(value) for value in needed if value not in declared)]
    arguments = [port for port in shapes if port not in literals] + [port for port in found if port.value not in named]
    for port in arguments:
        if port.value.type.shape is None and shapes.get(port) is None:
            shapes[port] = _inferred_shape(module, port)
    types = {port: _input_type(port, shapes.get(port)) for port in (*literals, *arguments)}

    main.body.terminator.set_operands(port.value for port in results)
    main.result_attrs = [{**ports.attrs_of_result(port.value), NAME: port.name} for port in results]
    values = dict(fix(module, port, types[port], literal) for port, literal in literals.items())
    module.attach(FedTensors(values, set_arguments(module, {port: types[port] for port in arguments})))

    if overridden := [port for port, sizes in shapes.items() if _contradicts(port.value.type, sizes)]:
        for port in overridden:
            new, old = shape_text(types[port].shape), shape_text(port.value.type.shape)
            module.note(f"input {port.name!r} is taken as {new}, not as the {old} that the model declares")
        forget_shapes(module)


def _inferred_shape(module: Module, port: Endpoint) -> Sizes | None:
    from tensorferry.interface.ranks import shape_from_readers  # which needs protobuf

    sizes = shape_from_readers(module, port.value)
    if sizes is not None:
        listing = ",".join("?" if size is None else str(size) for size in sizes)
        module.note(f"input {port.name!r} declares no shape, and is taken as the [{listing}] that its readers need")
    return sizes


def _input_type(port: Endpoint, sizes: Sizes | None) -> TensorType:
    name, value = port
    element = value.element
    if element is unknown:  # it is from an op that nobody has declared, but its readers may know
        element = next((user.attrs["T"] for user in value.users if type(user.attrs.get("T")) is Element), unknown)
    if element is unknown or (value.op and value.op.name != "tf.Placeholder" and element in (resource, variant)):
        raise BadInput(f"{name!r} cannot be an input: its type is {element}", "name a tensor after it with --input")
    shape = value.type.shape if sizes is None else sizes
    if shape is None:
        return TensorType(element, None, value.type.quantization)
    if len(shape) > MAX_RANK or any(isinstance(size, int) and not 0 <= size < 1 << 62 for size in shape):
        raise BadInput(f"the shape of input {name!r} has a size out of range, or more than {MAX_RANK} axes")
    opened = (size if isinstance(size, int) else Symbol(f"{name}_{axis}") for axis, size in enumerate(shape))
    return TensorType(element, tuple(opened), value.type.quantization)


def _contradicts(declared: TensorType, sizes: Sizes | None) -> bool:
    if sizes is None or declared.shape is None:
        return False
    return len(sizes) != len(declared.shape) or any(
        isinstance(old, int) and old != new for old, new in zip(declared.shape, sizes)
    )
