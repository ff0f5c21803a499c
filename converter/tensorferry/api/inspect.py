"""`inspect`: what a model holds, and what blocks each target. No weight is read, unless an NPU is named."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple, Unpack

import numpy as np

from tensorferry import pipeline
from tensorferry.api.summary import Port, count_ops, interface_lines, model_name, port, with_keys
from tensorferry.containers import takes_archives
from tensorferry.errors import BadInput, Blocker, CannotConvert, Unsupported
from tensorferry.flags import PathLike
from tensorferry.formats import FOR_NPU, INTEGER_IO, Needs, Opened, Target
from tensorferry.interface import Choices
from tensorferry.ir import Array, Element, Module, Op, TensorType
from tensorferry.ir.attributes import stored
from tensorferry.ir.graph import CONSTANT_OPS
from tensorferry.ir.types import unknown
from tensorferry.loading import load_toolkit
from tensorferry.opening import Model, opened
from tensorferry.schemas.tf_ops import VARIABLE_OPS
from tensorferry.schemas.tf_records import SavedValues
from tensorferry.text import byte_size, counted, most_common

_COPY_WEIGHTS = ("fold_scale", "tf-fold-batch-norms")  # turned off: they copy weights, and unblock nothing
_SMALL = 4096  # bytes of a constant that may be a shape or a table of indices, and not a weight


class Signature(NamedTuple):
    name: str
    tags: tuple[str, ...]
    inputs: list[Port]
    outputs: list[Port]


class Prospect(NamedTuple):
    """How a conversion would go. For TOSA, `needs` has the profiles, the extensions and the level of the result."""

    blockers: list[Blocker]
    notes: list[str]
    needs: Needs | None = None


class Inspection(NamedTuple):
    """`weights` is bytes by element type. If flags are needed to tell the inputs and outputs, `problem` says which."""

    source: str
    format: str
    signatures: list[Signature]
    inputs: list[Port]
    outputs: list[Port]
    ops: dict[str, int]
    weights: dict[str, int]
    targets: dict[str, Prospect]
    problem: str | None = None

    def lines(self) -> list[str]:
        sizes = ", ".join(f"{element} {byte_size(size)}" for element, size in self.weights.items())
        lines = [f"{self.source} ({self.format})"]
        for each in self.signatures:
            lines.append(f"signature {each.name}" + (f" (tags {','.join(each.tags)})" if each.tags else ""))
            lines += [f"  {line}" for line in interface_lines(each.inputs, each.outputs) if len(self.signatures) > 1]
        lines += interface_lines(self.inputs, self.outputs)
        lines.append(f"ops     {sum(self.ops.values()):,}: {most_common(self.ops, len(self.ops))}".removesuffix(": "))
        lines.append(f"weights {sizes or 'none'}")
        for target, (blockers, notes, needs) in self.targets.items():
            verdict = f"blocked, for {counted(len(blockers), 'reason')}" if blockers else "converts"
            lines.append(f"{target:7} {verdict}" + (f"; needs {needs}" if needs else ""))
            lines += [f"  {line}" for remark in blockers or notes for line in str(remark).splitlines()]
        return lines + (f"note    {self.problem}".splitlines() if self.problem else [])


@takes_archives
def inspect(
    model: Model,
    *,
    plugins: Sequence[PathLike] = (),
    trust: bool = False,
    npu: str | None = None,
    integer_io: bool = False,
    **choices: Unpack[Choices],
) -> Inspection:
    """Describe `model`, which is a path, the bytes of a file or a GraphDef. The parameters are those of `convert`.

    With `npu` or `integer_io`, only the targets that take those are tried.
    """
    toolkit = load_toolkit(plugins, disable=_COPY_WEIGHTS, trust=trust)
    targets = toolkit.formats.one_of_each_dialect()
    options = toolkit.formats.checked(targets, {FOR_NPU.name: npu, INTEGER_IO.name: integer_io})
    targets = [each for each in targets if all(map(each.takes, options, options.values()))]
    with pipeline.without_collection():
        with opened(model, toolkit.formats) as file:
            signatures = _signatures(file)
            tag_sets = {each.tags for each in signatures}
            if not choices.get("tags") and len(tag_sets) > 1 and ("serve",) not in tag_sets:
                choices["tags"] = signatures[0].tags
            found = partial(Inspection, model_name(model), file.source.name, signatures)
            try:
                module = pipeline.load_file(file, toolkit, **choices)
            except Unsupported as error:
                blocked = Prospect([Blocker("model", ("main",), error.reason, error.hint)], [])
                return found([], [], {}, {}, {target.name: blocked for target in targets})
        try:
            pipeline.choose_part(module, **choices)
        except BadInput as error:
            if choices.get("inputs") or choices.get("outputs") or choices.get("fix"):
                raise
            return found([], [], count_ops(module), _weights(module), {}, str(error))
        pipeline.choose_ends(module, options)
        pipeline.prune(module)
        ops, weights, main = count_ops(module), _weights(module), module.main
        if npu is None:  # which forms an NPU gets depends on how large the sums of a layer can be
            _blank_weights(module)
        trials = [module.clone() for _ in targets]
        prospects = {target.name: _prospect(trial, target, options) for target, trial in zip(targets, trials)}
        results = [port(name, _output_type(at, module, trials)) for at, (name, _) in enumerate(main.outputs)]
        arguments = with_keys((port(name, value.type) for name, value in main.inputs), main.argument_attrs)
        return found(arguments, with_keys(results, main.result_attrs), ops, weights, prospects)


def _output_type(position: int, module: Module, trials: Sequence[Module]) -> TensorType:
    """An output's type. A shape that the file lacks is taken from a trial conversion with the same input shapes."""
    shapes = [argument.type.known_sizes for argument in module.main.body.arguments]
    alike = [each for each in trials if [x.type.known_sizes for x in each.main.body.arguments[: len(shapes)]] == shapes]
    types = [each.main.body.results[position].type for each in (module, *alike)]
    found = next((type for type in types if type.shape is not None), types[0])
    return found if types[0].element is unknown else types[0].with_shape(found.shape)


def _signatures(file: Opened) -> list[Signature]:
    return [
        Signature(name, tags, *([port(key, type) for key, type in side.items()] for side in sides))
        for name, tags, *sides in (file.source.signatures(file) if file.source.signatures else ())
    ]


def _variable_shape(op: Op) -> tuple[int, ...] | None:
    sizes = getattr(op.attrs.get("shape"), "sizes", None)
    return sizes if sizes is not None and -1 not in sizes and isinstance(op.attrs.get("dtype"), Element) else None


def _weights(module: Module) -> dict[str, int]:
    sizes: Counter[str] = Counter()
    for op in module.walk(*CONSTANT_OPS, *VARIABLE_OPS):
        array = op.result.constant
        element, shape = (
            (op.attrs.get("dtype"), _variable_shape(op)) if array is None else (op.result.element, array.shape)
        )
        if element and element.bits and shape is not None:
            sizes[element.label] += -(-math.prod(shape) * max(element.bits, 2) // 8)
    return dict(sizes.most_common())


def _blank_weights(module: Module) -> None:
    """Replace the weights with zeros, which take no memory until written. They do not affect what converts."""

    def blank(element: Element, shape: tuple[int, ...]) -> Array:
        return np.zeros(shape, element.dtype) if shape else np.ones((), element.dtype)  # a scalar may be a keep_prob

    saved = module.attached(SavedValues)
    module.attach(saved._replace(variables=(values := dict(saved.variables))))
    for op in module.walk(*CONSTANT_OPS, *VARIABLE_OPS):
        array, element = op.result.constant, op.result.element
        if array is not None:
            if stored(array).nbytes > _SMALL and (element.is_float or 0 < element.bits <= 16):
                op.attrs[CONSTANT_OPS[op.name]] = blank(element, array.shape)
        elif (
            op.origin
            and op.origin.name in values
            and (shape := _variable_shape(op)) is not None
            and op.attrs["dtype"].is_float
        ):
            values[op.origin.name] = partial(blank, op.attrs["dtype"], shape)


def _prospect(module: Module, target: Target, options: Mapping[str, object]) -> Prospect:
    try:
        blockers = pipeline.to_target(module, target, options)
    except CannotConvert as error:
        blockers = list(error.blockers)
    return Prospect(blockers, module.notes, target.needs(module) if target.needs and not blockers else None)
