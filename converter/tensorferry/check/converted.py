"""The converted model, called with the source's inputs and outputs even if a converter renamed or reordered them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack
from copy import copy
from typing import Any

import numpy as np

from tensorferry import pipeline
from tensorferry.check.models import Given, Loaded, Model, between_the_ends, opening_for, signatures, split_off
from tensorferry.check.options import CheckOptions
from tensorferry.check.pieces import tensor_name
from tensorferry.data.fitting import Sample, simplified, to_real, to_steps
from tensorferry.interface.records import FedTensors
from tensorferry.ir import NAME, Array, Quantization, Value
from tensorferry.ir.sizes import fits
from tensorferry.ir.types import bf16, element_of, unknown
from tensorferry.opening import Model as ModelFile
from tensorferry.runtimes.program import Answer, Rejected, TensorSpec
from tensorferry.schemas.tflite import ALIAS

Named = tuple[TensorSpec, list[str]]  # an input or output, with all its names


def channels_first(rank: int) -> tuple[int, ...]:
    return (0, rank - 1, *range(1, rank - 1))


class Converted:
    """A converted model in its runtime, with the default options that a user would run it with."""

    def __init__(self, model: ModelFile, format: str, source: Model, options: CheckOptions, closing: ExitStack) -> None:
        self._arguments, main = (model, format, source), source.module.main
        runtime, opening = options.runtime_of(format), opening_for(model, source.module, options)
        if runtime is source.loaded.runtime and runtime.plain_is_slow:
            opening = opening._replace(is_plain=source.loaded.opening.is_plain)
        if runtime.prepared:
            signature = opening.signature if opening.signature in signatures(model, options) else None
            own = pipeline.read(model, options.toolkit, signature=signature)
            opening = between_the_ends(opening, own, runtime)
            inputs = _named(own.main.body.arguments, own.main.argument_attrs)
            outputs = _named(own.main.body.results, own.main.result_attrs)
        self.loaded = Loaded("the converted model", runtime, opening, options, closing)
        if not runtime.prepared:
            inputs, outputs = ([(x, [x.name]) for x in side] for side in self.loaded.facts[:2])

        self._fixed = source.module.attached(FedTensors).fixed
        offered, wanted = _named(main.body.arguments, main.argument_attrs), _named(main.body.results, main.result_attrs)
        offered += [(TensorSpec(name, element_of(x.dtype), x.shape), [name]) for name, x in self._fixed.items()]
        # `_feeds` has the source input for each converted input, `_fetches` the converted output for each source one.
        self._feeds, self._fetches = _pairs(inputs, offered, "input"), _pairs(wanted, outputs, "output")
        turned = options.channels_first
        self._inputs = [(own, _is_turned(offered[at][0], own, turned)) for (own, _), at in zip(inputs, self._feeds)]
        self._turned = [_is_turned(each, outputs[at][0], turned) for (each, _), at in zip(wanted, self._fetches)]
        self._elements = [each.element for each, _ in wanted]
        # After --integer-io, the converted model takes or gives integers where the source has floats.
        ends = [*main.body.arguments, *[None] * len(self._fixed)]
        self._steps_in = [_steps(own, ends[at], is_input=True) for (own, _), at in zip(inputs, self._feeds)]
        self._steps_out = [_steps(outputs[at][0], x, is_input=False) for x, at in zip(main.body.results, self._fetches)]
        self.has_steps = any(self._steps_in)
        self._own_names: dict[str, str] = {}
        self._inner: Sequence[str] = ()
        self._taken = {each.name for each, _ in outputs}  # an output may take an inner tensor's name

    def given(self, inner: Sequence[str]) -> Converted:
        """A copy that takes these inner tensors as extra last inputs. `shared` must have returned them."""
        other = copy(self)
        other._inner = [self._own_names[name] for name in inner]
        return other

    def on_its_usual_runtime(self) -> Converted:
        """The model on its format's default runtime. One chosen by --runtime shows no inner tensors."""
        own = self.loaded
        return (
            Converted(*self._arguments, own.options._replace(runtime=None), own.closing)
            if own.runtime.replaces
            else self
        )

    def shared(self, tensors: Collection[str], ends_too: bool = False) -> list[str]:
        """Those of the source's inner tensors that can be watched and given.

        A format may not allow all characters, and other converters leave the outermost calls out of the names.
        """
        offered = self.loaded.facts.inner - (set() if ends_too else self._taken)
        counts = Counter(map(simplified, offered))
        spelled = {simplified(name): name for name in offered if counts[simplified(name)] == 1}

        def reading(calls: int) -> dict[str, str]:
            tails = {name: name.split("/", calls)[-1] for name in tensors}
            found = {spelled[key]: name for name, tail in tails.items() if (key := simplified(tail)) in spelled}
            return found | {tail: name for name, tail in tails.items() if tail in offered}

        self._own_names = {name: own for own, name in max(map(reading, range(3)), key=len).items()}
        return [name for name in tensors if name in self._own_names]

    def narrowed(self, inputs: Sequence[TensorSpec]) -> list[TensorSpec]:
        """The source's inputs, with the sizes that they leave open and this model fixes."""
        result = list(inputs)
        for at, (own, is_turned) in zip(self._feeds, self._inputs):
            if at < len(inputs) and own.shape:  # some converters write [] for any shape
                shape = (own.shape[0], *own.shape[2:], own.shape[1]) if is_turned else own.shape
                if not fits(declared := inputs[at].shape, shape):
                    raise Rejected(f"its input {own.name!r} does not have the shape of the source's")
                known = zip(shape, declared or shape)
                result[at] = inputs[at]._replace(shape=tuple(other if size is None else size for size, other in known))
        return result

    def run(self, samples: Sequence[Sample], watch: Sequence[str] = (), given: Given = ()) -> list[Answer]:
        spelled = self._own_names.get
        renamed: Given = [{spelled(name, name): array for name, array in each.items()} for each in given]
        samples, given = split_off(self._inner, samples, renamed)
        answers = self.loaded.run([*map(self._fed, samples)], [spelled(name, name) for name in watch], given)
        return [Answer(self._fetched(outputs), dict(zip(watch, inner.values()))) for outputs, inner in answers]

    def _fed(self, sample: Sample) -> list[Array]:
        arrays, fed = [*sample, *self._fixed.values()], []
        for at, (own, is_turned), steps in zip(self._feeds, self._inputs, self._steps_in):
            array = arrays[at].transpose(channels_first(arrays[at].ndim)) if is_turned else arrays[at]
            array = to_steps(array, own.element, steps) if steps else array
            fed.append(array.astype(own.element.dtype, order="C", copy=False))
        return fed

    def _fetched(self, outputs: list[Array]) -> list[Array]:
        arrays = []
        for at, is_turned, element, steps in zip(self._fetches, self._turned, self._elements, self._steps_out):
            array = np.moveaxis(outputs[at], 1, -1) if is_turned else outputs[at]
            array = to_real(array, steps) if steps else array
            array = array.astype(element.dtype) if element is bf16 and array.dtype == np.float32 else array
            has_its_bits = element.kind == "uint" and array.dtype.kind == "i" and 8 * array.itemsize == element.bits
            arrays.append(array.view(element.dtype) if has_its_bits else array)
        return arrays


def _steps(own: TensorSpec, source: Value | None, is_input: bool) -> Quantization | None:
    """The quantization of an end that is float in the source and integer in the converted model, or None.

    It comes from the file, or else from the source op that quantizes that input or dequantizes that output.
    """
    if source is None or not (source.element.is_float and own.element.is_integer):
        return None
    inner = [x for op in source.users for x in op.results] if is_input else source.op.operands if source.op else []
    return own.quantization or next(filter(None, (value.type.quantization for value in inner)), None)


def _named(values: Sequence[Value], attrs: Sequence[Mapping[str, Any]]) -> list[Named]:
    return [
        (TensorSpec.of(own[NAME], value.type), [own[NAME], *filter(None, (own.get(ALIAS), tensor_name(value)))])
        for value, own in zip(values, attrs)
    ]


def _pairs(seeking: Sequence[Named], offered: Sequence[Named], role: str) -> list[int]:
    """For each of `seeking`, its position in `offered`: by name, else by simplified name, else by order and type."""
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
            same = [other for other, (each, _) in enumerate(offered) if each.name == tensor.name]  # if listed twice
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
