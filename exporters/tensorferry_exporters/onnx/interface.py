"""The inputs and outputs of an ONNX model."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tensorferry.errors import BadInput, NotKnown, Unsupported, no_such
from tensorferry.ir import NAME, Function, Module, Origin, Value
from tensorferry.ir.sizes import shape_text
from tensorferry.ops.control import READ_STATE, WRITE_STATE
from tensorferry.rewrite.blockers import mark_blocked
from tensorferry.schemas.onnx import DEFAULT, data_type


def declarable(value: Value, origin: Origin, rank_hint: str) -> Value:
    """The value itself, or a `core.blocked` marker if ONNX cannot have it as an input or an output."""
    if value.type.shape is None:
        error: Unsupported = (NotKnown if value.op else Unsupported)(
            "ONNX needs its rank, which is not known", rank_hint
        )
    elif not data_type(value.element) or value.element.kind == "complex":
        error = Unsupported(f"ONNX Runtime has no {value.element!r} tensors", "choose others with --input or --output")
    else:
        return value
    marker = mark_blocked(error, [value], [value.type])
    marker.origin = origin
    return marker.result


def expose_state(module: Module) -> None:
    """Make each variable an input with a default, and its next value an output."""
    main = module.main
    writes = {op.attrs["name"]: op for op in main.body if op.name == WRITE_STATE}
    for read in [op for op in main.body if op.name == READ_STATE]:
        name, state = read.attrs["name"], Value(read.result.type)
        initial = module.variables[name].initial
        default = np.broadcast_to(np.zeros((), state.element.dtype), state.static_shape) if initial is None else initial
        read.result.replace_with(state)
        read.erase()
        main.body.arguments.append(state)
        main.argument_attrs.append({NAME: name, DEFAULT: default})
        main.body.terminator.set_operands([*main.body.results, writes[name].operands[0] if name in writes else state])
        main.result_attrs.append({NAME: f"{name}/next"})
        module.note("state is carried by extra inputs, which have defaults, and by the last outputs")
    for write in writes.values():
        write.erase()
    module.variables = {}


def turned_names(main: Function, given: Sequence[str]) -> list[str]:
    """The inputs and outputs that --channels-first names. A name may be given with or without ":0"."""
    values = dict(main.inputs + main.outputs)
    by_tensor = {name.removesuffix(":0"): name for name in values}
    names = [name if name in values else by_tensor.get(name.removesuffix(":0"), name) for name in given]
    for name in names:
        if name not in values:
            raise no_such("input or output", name, values)
        if len(values[name].type.shape or ()) < 3:
            raise BadInput(f"--channels-first needs an image, but {name!r} is {shape_text(values[name].type.shape)}")
    return names


def note_renamed_outputs(module: Module) -> None:
    inputs = dict(module.main.inputs)
    for name, value in module.main.outputs:
        if inputs.get(name, value) is not value:
            module.note(f"the output {name!r} gets a number after its name, since an input has that name too")
