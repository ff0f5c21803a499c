"""The inputs and outputs of a TOSA model: their sizes must all be fixed, and the file describes them."""

from __future__ import annotations

import math
from collections.abc import Mapping
from shlex import quote

import numpy as np

from tensorferry.errors import Unsupported
from tensorferry.ir import Module, Op, Shape, Symbol, Value
from tensorferry.ir.sizes import shape_text
from tensorferry.ops.definition import MOST_FOLLOWED
from tensorferry.rewrite.blockers import AssumedSizes
from tensorferry.rewrite.passes import graph_pass
from tensorferry.schemas.tflite import ALIAS, STORED_SHAPE
from tensorferry.schemas.tosa import SCALE, ZERO_POINT


@graph_pass(
    needed=True,
    before="""
        func.func @main(%x: tensor<?x3xf32>) -> tensor<?x3xf32> {
          return %x : tensor<?x3xf32>
        }""",
    after="""
        func.func @main(%x: tensor<1x3xf32>) -> tensor<1x3xf32> {
          return %x : tensor<1x3xf32>
        }""",
)
def fix_open_inputs(module: Module) -> None:
    """Give an input with open sizes the shape that its .tflite file stores, or else make its leading size 1."""
    main, shapes, flags = module.main, [], []
    for (name, argument), attrs in zip(main.inputs, main.argument_attrs):
        shape, stored = argument.type.shape, attrs.pop(STORED_SHAPE, None)
        if not shape:
            continue
        if stored is not None:
            fixed = tuple(new if isinstance(old, Symbol) else old for old, new in zip(shape, stored))
        else:
            fixed = (1 if isinstance(shape[0], Symbol) else shape[0], *shape[1:])
        if fixed != shape:
            argument.type = argument.type.with_shape(fixed)
            module.note(f"input {name!r} {shape_text(shape)} is fixed at {shape_text(fixed)}; --input sets other sizes")
            shapes.append(f"{name}={shape_text(fixed)}")
            flags.append(_flag(name, shape))
    module.attach(AssumedSizes(tuple(shapes), f"add {' '.join(flags)}"))


def _flag(name: str, shape: Shape) -> str:
    return f"--input {quote(name + '=' + shape_text(shape).replace('?', 'SIZE'))}"


def describe_interface(module: Module) -> None:
    """Record the scales of the inputs and outputs, which lowering drops, and their names where Arm's tools look."""
    main = module.main
    for value, attrs in zip((*main.body.arguments, *main.body.results), (*main.argument_attrs, *main.result_attrs)):
        if value.type.steps[0] is not None:
            attrs[SCALE], attrs[ZERO_POINT] = value.type.steps
    main.attrs["tf.entry_function"] = {
        side: ",".join(own.get(ALIAS, name).replace(",", "_") for (name, _), own in zip(named, attrs))
        for side, named, attrs in (
            ("inputs", main.inputs, main.argument_attrs),
            ("outputs", main.outputs, main.result_attrs),
        )
    }


def open_input(name: str, argument: Value) -> Unsupported:
    """The error for an input that still has open sizes."""
    shape = argument.type.shape
    if shape is None:
        return Unsupported("its shape is not known", f"add --input {quote(f'{name}=[SIZE,...]')}")
    *others, last = [str(axis) for axis, size in enumerate(shape) if isinstance(size, Symbol)]
    which = f"sizes on axes {', '.join(others)} and {last}" if others else f"size on axis {last}"
    reason = f"its {which} of {shape_text(shape)} {'are' if others else 'is'} open"
    return Unsupported(reason, f"add {_flag(name, shape)}")


def _may_be_sizes(value: Value) -> bool:
    return value.element.is_integer and value.type.is_static and math.prod(value.static_shape) <= MOST_FOLLOWED


def hint_to_fix(op: Op, input_names: Mapping[Value, str]) -> str | None:
    """The flags that fix the size of an op's result, if that follows from small integer inputs alone."""
    pending, seen, flags = list(filter(_may_be_sizes, op.operands)), set(), []
    while pending:
        if (value := pending.pop()) in seen or value.constant is not None:
            continue
        seen.add(value)
        if not _may_be_sizes(value) or not (value in input_names or (value.op and value.op.operands)):
            return None
        if value.op:
            pending += value.op.operands
        else:
            example = str(np.full(value.static_shape, "SIZE").tolist()).replace("'", "").replace(" ", "")
            flags.append(f"--fix {quote(f'{input_names[value]}={example}')}")
    return f"add {' '.join(sorted(flags))}" if flags else None
