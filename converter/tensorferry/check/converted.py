"""The converted model behind the source's interface, although another converter may have renamed and reordered that."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np

from tensorferry import pipeline
from tensorferry.check.models import Model, asset_paths, portable, runtime_for, signature_name, tensor_name
from tensorferry.check.options import CheckOptions
from tensorferry.data.fitting import Sample, fits, simplified
from tensorferry.interface.records import FedTensors
from tensorferry.ir import NAME, Array, Module, Value
from tensorferry.ir.types import element_of, unknown
from tensorferry.runtimes.child import Remote
from tensorferry.runtimes.program import Answer, Call, Rejected, TensorSpec
from tensorferry.schemas.tflite import ALIAS, LiteTensors

Named = tuple[TensorSpec, list[str]]  # with all that it is called


def channels_first(rank: int) -> tuple[int, ...]:
    return (0, rank - 1, *range(1, rank - 1))


class Converted:
    def __init__(self, model: Any, format: str, source: Module, options: CheckOptions, closing: ExitStack) -> None:
        self.format, main = format, source.main
        self._fixed = source.attached(FedTensors).fixed
        offered = _named(main.body.arguments, main.argument_attrs)
        offered += [(TensorSpec(name, element_of(x.dtype), x.shape), [name]) for name, x in self._fixed.items()]
        wanted = _named(main.body.results, main.result_attrs)
        self.program, inputs, outputs = _open(model, format, source, options, closing)

        # For each of its inputs, which array it gets. For each of the source's outputs, which of its own that is.
        self._feeds, self._fetches = _pairs(inputs, offered, "input"), _pairs(wanted, outputs, "output")
        turned = options.settings.get("channels_first", ())
        self._inputs = [(own, _is_turned(offered[at][0], own, turned)) for (own, _), at in zip(inputs, self._feeds)]
        self._turned = [_is_turned(each, outputs[at][0], turned) for (each, _), at in zip(wanted, self._fetches)]
        self._elements = [each.element for each, _ in wanted]
        self.is_graph = format in ("graphdef", "savedmodel")
        self._respelled = _node_names(source) if self.is_graph else {}
        self._own_names: dict[str, str] = {}
        self._taken = {each.name for each, _ in outputs if self.is_graph}  # an output may take an inner node's name

    def shared(self, tensors: Collection[str]) -> list[str]:
        """Those of the source's inner tensors that can be watched and given.

        Other converters leave the outermost calls out of the names, so the reading that finds the most is taken.
        """
        offered = self.program.facts.inner - self._taken
        readings = (
            {own: name for name in tensors if (own := self._respelled.get(name, name).split("/", calls)[-1]) in offered}
            for calls in range(3)
        )
        self._own_names = {name: own for own, name in max(readings, key=len).items()}
        return [name for name in tensors if name in self._own_names]

    def narrowed(self, inputs: Sequence[TensorSpec]) -> list[TensorSpec]:
        """The source's inputs, with the sizes that they leave open and this model fixes."""
        result = list(inputs)
        for at, (own, is_turned) in zip(self._feeds, self._inputs):
            if at < len(inputs) and own.shape is not None:
                shape = (own.shape[0], *own.shape[2:], own.shape[1]) if is_turned else own.shape
                if not fits(declared := inputs[at].shape, shape):
                    raise Rejected(f"its input {own.name!r} does not have the shape of the source's")
                known = zip(shape, declared or shape)
                result[at] = inputs[at]._replace(shape=tuple(other if size is None else size for size, other in known))
        return result

    def run(
        self, samples: Sequence[Sample], watch: Sequence[str] = (), given: Sequence[Mapping[str, Array]] = ()
    ) -> list[Answer]:
        spelled = self._own_names.get
        calls = [
            Call(self._fed(sample), {spelled(name, name): array for name, array in own.items()})
            for sample, own in zip(samples, given or [{}] * len(samples))
        ]
        answers = self.program.run(calls, [spelled(name, name) for name in watch])
        return [Answer(self._fetched(outputs), dict(zip(watch, inner.values()))) for outputs, inner in answers]

    def _fed(self, sample: Sample) -> list[Array]:
        arrays, fed = [*sample, *self._fixed.values()], []
        for at, (own, is_turned) in zip(self._feeds, self._inputs):
            array = arrays[at].transpose(channels_first(arrays[at].ndim)) if is_turned else arrays[at]
            fed.append(array.astype(own.element.dtype, order="C", copy=False))
        return fed

    def _fetched(self, outputs: list[Array]) -> list[Array]:
        arrays = []
        for at, is_turned, element in zip(self._fetches, self._turned, self._elements):
            array = np.moveaxis(outputs[at], 1, -1) if is_turned else outputs[at]
            has_its_bits = element.kind == "uint" and array.dtype.kind == "i" and 8 * array.itemsize == element.bits
            arrays.append(array.view(element.dtype) if has_its_bits else array)
        return arrays


def _open(
    model: Any, format: str, source: Module, options: CheckOptions, closing: ExitStack
) -> tuple[Remote, list[Named], list[Named]]:
    if format == "tflite":
        main = (lite := pipeline.read(model)).main
        program = Model(model, lite, options, closing).program
        return program, _named(main.body.arguments, main.argument_attrs), _named(main.body.results, main.result_attrs)
    runtime, arguments = runtime_for(format, options), []
    if runtime == "tensorflow":
        keeps_names = source.format == "graphdef"
        names = [tensor_name(value) if keeps_names else name for name, value in source.main.outputs]
        arguments = [options.trust, signature_name(source), None, None, names, asset_paths(source)]
    program = closing.enter_context(Remote(runtime, portable(model), *arguments))
    inputs, outputs = ([(each, [each.name]) for each in side] for side in (program.facts.inputs, program.facts.outputs))
    return program, inputs, outputs


def _node_names(source: Module) -> dict[str, str]:
    """TensorFlow does not allow every name that a .tflite does."""
    from tensorferry_exporters.tensorflow.graphdef.names import Names

    tensors, names = source.attached(LiteTensors).places, Names()
    return {name: names.claim(name) for name in sorted(tensors, key=lambda name: Names().claim(name) != name)}


def _named(values: Sequence[Value], attrs: Sequence[Mapping[str, Any]]) -> list[Named]:
    return [
        (TensorSpec.of(own[NAME], value.type), [own[NAME], *filter(None, (own.get(ALIAS), tensor_name(value)))])
        for value, own in zip(values, attrs)
    ]


def _pairs(seeking: Sequence[Named], offered: Sequence[Named], role: str) -> list[int]:
    """For each of the first, the position of its match: by name, else by a simplified name, else by order and type."""
    found: dict[int, int] = {}
    for spelling in str, simplified:
        spellings = [set(map(spelling, names)) for _, names in offered]
        for at, (_, names) in enumerate(seeking):
            for name in map(spelling, names):
                matches = [other for other, own in enumerate(spellings) if name in own and other not in found.values()]
                if at not in found and len(matches) == 1:
                    found[at] = matches[0]
    for at, (tensor, _) in enumerate(seeking):
        if at not in found:
            free = [other for other in range(len(offered)) if other not in found.values()]
            same = [
                other for other, (each, _) in enumerate(offered) if each.name == tensor.name
            ]  # one that stands twice
            alike = [other for other in free if _is_alike(tensor, offered[other][0])]
            if not (matches := alike or same or (free if len(seeking) == len(offered) else [])):
                missing = "the source" if role == "input" else "it"
                raise Rejected(f"{missing} has no {role} that matches {tensor.name!r}, by name or by type")
            found[at] = matches[0]
    return [found[at] for at in range(len(seeking))]


def _is_alike(a: TensorSpec, b: TensorSpec) -> bool:
    same_kind = unknown in (a.element, b.element) or a.element.is_float == b.element.is_float
    return same_kind and (b.shape is None or fits(a.shape, b.shape))


def _is_turned(source: TensorSpec, own: TensorSpec, turned: Sequence[str]) -> bool:
    if source.name in turned or own.name in turned:
        return True
    if source.shape is None or own.shape is None or len(source.shape) < 3 or fits(source.shape, own.shape):
        return False
    return fits([source.shape[axis] for axis in channels_first(len(source.shape))], own.shape)
