"""XlaCallModule, the TensorFlow op in which jax2tf and Keras on JAX put a whole model."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tensorferry import ops as core
from tensorferry.errors import BadInput, Invalid, Unsupported
from tensorferry.ir import Block, Module, Origin, Size, Symbol, Value, build
from tensorferry.ir.builder import current
from tensorferry.ir.calls import check_inlined_size
from tensorferry.ir.sizes import agreed
from tensorferry.lowering.state import tensor
from tensorferry.lowering.table import lowers
from tensorferry.lowering.walk import Frame, lowering
from tensorferry.ops.folding import credit_weights
from tensorferry_importers.stablehlo.lowerings.control_flow import token

_TOKEN = "!stablehlo.token"


class Decoded(NamedTuple):
    """The modules that were read, by their bytecode. A model may be lowered several times."""

    modules: Mapping[bytes, Module] = {}


def _read(bytecode: bytes, node: str) -> Module:
    from tensorferry.ir.parser import parse_module
    from tensorferry.schemas.stablehlo import printed_module

    text, weights = printed_module(bytecode)
    try:
        module = parse_module(text)
    except BadInput as error:  # MLIR has taken the module, so it is valid
        raise Unsupported(f"its StableHLO module has a type or a form that is not supported ({error.reason})") from None
    if "main" not in module.functions:
        raise Invalid("its StableHLO module has no function named main")
    check_inlined_size(module)
    origins: dict[str, Origin] = {}
    for op in module.walk():
        op.origin = origins.get(op.name) or origins.setdefault(op.name, Origin(op.name, node))
        if op.name == "stablehlo.constant" and "value" not in op.attrs:
            shape = op.result.static_shape
            entries = np.frombuffer(weights, op.result.element.dtype, math.prod(shape), op.attrs.pop("offset"))
            op.attrs["value"] = entries.reshape(shape)
        if any(value.type.quantization for value in (*op.operands, *op.results)):
            raise Unsupported("its StableHLO module has quantized types", "convert the float model, and quantize that")
    return module


def _decoded(bytecode: bytes) -> Module:
    outer, origin = lowering().module, current().origin
    known = outer.attached(Decoded).modules
    if bytecode not in known:
        known = {**known, bytecode: _read(bytecode, origin.name if origin else "XlaCallModule")}
        outer.attach(Decoded(known))
    return known[bytecode]


def _measured_axis(size: Value, body: Block) -> tuple[int, int] | None:
    """The argument and its axis that this value is the size of."""
    while op := size.defined_by("stablehlo.convert"):
        size = op.operands[0]
    if (op := size.defined_by("stablehlo.get_dimension_size")) and op.operands[0] in body.arguments:
        return body.arguments.index(op.operands[0]), op.attrs["dimension"]
    return None


def _with_shared_sizes(arguments: Sequence[Value], body: Block) -> list[Value]:
    """JAX measures each open size on one argument, and asserts that the others agree. Give those the same symbol."""
    shapes = [list(argument.shape) for argument in arguments]
    for op in body.ops():
        test = op.operands[0].op if op.attrs.get("call_target_name") == "shape_assertion" and op.operands else None
        if test and test.name == "stablehlo.compare" and test.attrs["comparison_direction"].endswith(" EQ"):
            places = sorted(filter(None, (_measured_axis(size, body) for size in test.operands)))
            for position, axis in places:
                shapes[position][axis] = agreed(shapes[at][along] for at, along in places)
    return [x if x.shape == tuple(shape) else _retyped(x, shape) for x, shape in zip(arguments, shapes)]


def _retyped(x: Value, shape: Sequence[Size]) -> Value:
    stated = tuple(-1 if isinstance(size, Symbol) else size for size in shape)
    return build(core.assume_shape.name, [x], [x.type.with_shape(tuple(shape))], {"shape": stated}).result


def _conformed(given: Value, declared: Value) -> Value:
    if given.element is not declared.element and given.element.kind != "opaque":
        raise Invalid(f"its StableHLO module takes a {declared.type!r}, and is given a {given.type!r}")
    sizes = declared.type.known_sizes
    return given if sizes is None else core.assume_shape(given, shape=tuple(-1 if n is None else n for n in sizes))


@lowers(
    "tf.XlaCallModule",
    ignores=["function_list", "has_token_input_output", "disabled_checks", "use_shardy_partitioner"],
    limits="see the StableHLO ops",
)
def call_module(*operands: Value, module: str | bytes, platforms: Sequence[str]) -> list[Value]:
    """A module for several platforms is told by its first argument which one it is on."""
    walk, inner = lowering(), _decoded(module if isinstance(module, bytes) else module.encode(errors="surrogateescape"))
    body = inner.main.body
    tensors = [argument for argument in body.arguments if argument.element.name != _TOKEN]
    if len(platforms) > 1 and tensors:
        operands = (core.scalar(platforms.index("CPU") if "CPU" in platforms else 0, like=tensors[0]), *operands)
    if len(operands) != len(tensors):
        raise Invalid(f"its StableHLO module takes {len(tensors)} arguments, not {len(operands)}")
    given = dict(zip(tensors, map(_conformed, operands, tensors)))
    arguments = _with_shared_sizes([given.get(argument) or token() for argument in body.arguments], body)
    for op in inner.walk("stablehlo.constant"):
        credit_weights(op.attrs["value"])
    with walk.inside(Frame("XlaCallModule", None, {}, inner.functions)):
        results = walk.inline(body, arguments)
    return [tensor(result) for result, declared in zip(results, body.results) if declared.element.name != _TOKEN]
