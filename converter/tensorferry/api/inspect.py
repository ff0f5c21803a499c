"""`inspect`: what a model holds, and what blocks each target. No weight is read."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from os import PathLike
from typing import Any, NamedTuple

import numpy as np

import tensorferry_importers as importers
from tensorferry import pipeline
from tensorferry.api.plugins import load_plugins
from tensorferry.api.summary import Port, count_ops, interface_lines, model_name, port
from tensorferry.errors import BadInput, Blocker, CannotConvert, Unsupported
from tensorferry.ir import Array, Element, Module, Op
from tensorferry.ir.attributes import stored
from tensorferry.ir.graph import CONSTANT_OPS
from tensorferry.pipeline import Target
from tensorferry.rewrite.selection import selected
from tensorferry.schemas.tf_ops import VARIABLE_OPS
from tensorferry.schemas.tosa import Requirements, requirements
from tensorferry.text import byte_size, counted, most_common
from tensorferry_importers.opening import opened

_TARGETS: tuple[Target, ...] = ("tosa", "onnx", "graphdef")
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
    needs: Requirements | None = None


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
            lines.append(f"{target:7} {verdict}" + (_needs_text(needs) if needs else ""))
            lines += [f"  {line}" for remark in blockers or notes for line in str(remark).splitlines()]
        return lines + (f"note    {self.problem}".splitlines() if self.problem else [])


def _needs_text(needs: Requirements) -> str:
    extensions = f", extensions {', '.join(needs.extensions)}" if needs.extensions else ""
    return f"; needs profile {' and '.join(needs.profiles)}{extensions}, level {needs.level}"


def inspect(
    model: Any,
    *,
    inputs: Mapping[str, Sequence[int | None] | None] | None = None,
    outputs: Sequence[str] = (),
    fix: Mapping[str, Any] | None = None,
    signature: str | None = None,
    tags: Sequence[str] | None = None,
    plugins: Sequence[str | PathLike[str]] = (),
) -> Inspection:
    """Describe `model`, which is a path, the bytes of a file or a GraphDef. The parameters are those of `convert`."""
    load_plugins(plugins)
    signatures = _signatures(model)
    if not tags and len({each.tags for each in signatures}) > 1 and all(each.tags != ("serve",) for each in signatures):
        tags = signatures[0].tags
    with pipeline.without_collection():
        try:
            module = importers.load(model, signature=signature, tags=tags)
        except Unsupported as error:
            blocked = Prospect([Blocker("model", ("main",), error.reason, error.hint)], [])
            with opened(model) as file:
                return Inspection(
                    model_name(model), file.format, signatures, [], [], {}, {}, dict.fromkeys(_TARGETS, blocked)
                )
        found = partial(Inspection, model_name(model), module.format, signatures)
        try:
            pipeline.set_interface(module, inputs=inputs, outputs=outputs, fix=fix)
        except BadInput as error:
            if inputs or outputs or fix:
                raise
            return found([], [], count_ops(module), _weights(module), {}, str(error))
        pipeline.prune(module)
        ops, weights, main = count_ops(module), _weights(module), module.main
        _blank_weights(module)
        trials = {target: module.clone() for target in _TARGETS}
        targets: dict[str, Prospect] = {target: _prospect(trial, target) for target, trial in trials.items()}
        inferred = trials["onnx"].main.body.results  # ONNX keeps open sizes open
        results = [
            port(name, (new if old.type.shape is None else old).type)
            for (name, old), new in zip(main.outputs, inferred)
        ]
        return found([port(name, value.type) for name, value in main.inputs], results, ops, weights, targets)


def _signatures(model: Any) -> list[Signature]:
    return [
        Signature(name, tags, *([port(key, type) for key, type in side.items()] for side in sides))
        for name, tags, *sides in importers.signatures(model)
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
    """Whether a model converts does not depend on its weights. Fresh zeros cost nothing until they are written to."""

    def blank(element: Element, shape: tuple[int, ...]) -> Array:
        return np.zeros(shape, element.dtype) if shape else np.ones((), element.dtype)  # a scalar may be a keep_prob

    values = module.carried["variables"] = dict(module.carried.get("variables", {}))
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


def _prospect(module: Module, target: Target) -> Prospect:
    try:
        with selected(disable=("fold_scale", "tf-fold-batch-norms")):  # they would copy every weight
            blockers = pipeline.to_target(module, target, pipeline.TargetOptions())
    except CannotConvert as error:
        blockers = list(error.blockers)
    return Prospect(blockers, module.notes, requirements(module) if target == "tosa" and not blockers else None)
