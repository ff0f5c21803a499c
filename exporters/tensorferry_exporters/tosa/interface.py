"""The inputs of a TOSA model, whose sizes must all be fixed."""

from __future__ import annotations

from tensorferry.errors import Unsupported
from tensorferry.ir import Module, Symbol, Value
from tensorferry.ir.sizes import shape_text
from tensorferry.rewrite.passes import graph_pass
from tensorferry.schemas.tflite import STORED_SHAPE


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
    main = module.main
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


def open_input(name: str, argument: Value) -> Unsupported:
    """The error for an input that still has open sizes."""
    from shlex import quote

    shape = argument.type.shape
    if shape is None:
        return Unsupported("its shape is not known", f"add --input {quote(f'{name}=[SIZE,...]')}")
    *others, last = [str(axis) for axis, size in enumerate(shape) if isinstance(size, Symbol)]
    which = f"sizes on axes {', '.join(others)} and {last}" if others else f"size on axis {last}"
    flag = quote(f"{name}={shape_text(shape).replace('?', 'SIZE')}")
    return Unsupported(f"its {which} of {shape_text(shape)} {'are' if others else 'is'} open", f"add --input {flag}")
