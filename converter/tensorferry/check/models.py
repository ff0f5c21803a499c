"""A model of any format, loaded in its runtime."""

from __future__ import annotations

import glob
import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path

from tensorferry.check.options import CheckOptions
from tensorferry.check.pieces import WHOLE, is_quantized, is_small, needs_default_kernels, tensor_name
from tensorferry.data import Sample
from tensorferry.errors import BadInput, CannotRun
from tensorferry.formats import Runtime, Source
from tensorferry.interface.records import FedTensors, Signatures
from tensorferry.ir import Array, Module
from tensorferry.ir.types import type_of
from tensorferry.limits import MADE_UP_BYTES, MADE_UP_SECONDS
from tensorferry.opening import Model as ModelFile
from tensorferry.opening import bytes_of, identify, opened
from tensorferry.progress import step
from tensorferry.runtimes.child import Remote
from tensorferry.runtimes.program import Answer, Budget, Call, Facts, Opening, Rejected, TensorSpec
from tensorferry.schemas.tf_records import SavedModelExtras

Given = Sequence[Mapping[str, Array]]  # for each call, the arrays that replace inner tensors, by name


def split_off(names: Sequence[str], samples: Sequence[Sample], given: Given) -> tuple[Sequence[Sample], Given]:
    """Move the last arrays of each sample, which are the values of the inner tensors `names`, into `given`."""
    if not names:
        return samples, given
    rows = zip(samples, given or [{}] * len(samples))
    given = [{**dict(zip(names, sample[-len(names) :])), **own} for sample, own in rows]
    return [sample[: -len(names)] for sample in samples], given


def signatures(model: ModelFile, options: CheckOptions) -> dict[str, str]:
    """The model's signatures by name, each with its inputs and outputs as text."""
    found = identify(model, options.toolkit.formats)[0]
    if not isinstance(found, Source) or not found.signatures:
        return {}
    with opened(model, options.toolkit.formats) as file:
        return {each.name: str((each.inputs, each.outputs)) for each in found.signatures(file)}


def signature_of(module: Module) -> str | None:
    found = module.attached(Signatures)
    return found.chosen.name if found.chosen else found.key


def opening_for(model: ModelFile, source: Module, options: CheckOptions) -> Opening:
    """How to open `model`, which is `source` or a conversion of it. Paths are absolute, for the child process."""
    saved = source.attached(SavedModelExtras)
    return Opening(
        os.path.abspath(model) if isinstance(model, str | os.PathLike) else bytes_of(model),
        outputs=[name for name, _ in source.main.outputs],
        signature=signature_of(source),
        assets=[os.path.join(saved.folder, "assets", name) for name in saved.assets.values()] if saved.folder else [],
        trust=options.trust,
    )


def between_the_ends(opening: Opening, module: Module, runtime: Runtime) -> Opening:
    """Make the opening feed the module's inputs, followed by those of --fix, and fetch the module's outputs."""
    body, fixed = module.main.body, module.attached(FedTensors).fixed
    if module.dialect is None and fixed:
        raise BadInput("--fix is only for TensorFlow and .tflite models")
    inputs = [TensorSpec.of(tensor_name(value), value.type) for value in body.arguments]
    inputs += [TensorSpec.of(name, type_of(array)) for name, array in fixed.items()]
    tags = module.attached(SavedModelExtras).tags
    opening = opening._replace(inputs=inputs, outputs=[*map(tensor_name, body.results)], tags=tags)
    return runtime.prepared(opening, module) if runtime.prepared else opening


class Loaded:
    """A file in its runtime, on the kernels that `opening` names. Its other kernels are loaded when they are needed."""

    def __init__(
        self, role: str, runtime: Runtime, opening: Opening, options: CheckOptions, closing: ExitStack
    ) -> None:
        self.role, self.runtime, self.opening, self.options, self.closing = role, runtime, opening, options, closing
        self._remote = closing.enter_context(Remote(runtime, opening, is_plain=opening.is_plain))

    @cached_property
    def facts(self) -> Facts:
        with step(f"loading {self.role} into {self.runtime.title}", self.options.progress):
            return self._remote.facts

    def run(
        self, samples: Sequence[Sample], watch: Sequence[str] = (), given: Given = (), budget: Budget | None = None
    ) -> list[Answer]:
        calls = [Call(sample, own) for sample, own in zip(samples, given or [{}] * len(samples))]
        doing = "watching the inner tensors of" if watch else "running"
        with step(f"{doing} {self.role} on {self.runtime.title}", self.options.progress):
            return self._remote.run(calls, watch, budget)

    @cached_property
    def on_other_kernels(self) -> Loaded | None:
        opening = self.opening._replace(is_plain=not self.opening.is_plain)
        return (
            None if self.runtime.plain is None else Loaded(self.role, self.runtime, opening, self.options, self.closing)
        )


class Model:
    """A source model in its runtime. It takes the inputs of `module`, and gives that module's outputs."""

    def __init__(self, module: Module, loaded: Loaded, fixed: Sequence[Array] = (), inner: Sequence[str] = ()) -> None:
        self.module, self.loaded, self._fixed, self._has_run = module, loaded, fixed, False
        self._inner = inner
        inputs = module.main.inputs
        self.inputs = [TensorSpec.of(name, value.type) for name, value in inputs[: len(inputs) - len(inner)]]

    def given(self, module: Module, inner: Sequence[str]) -> Model:
        """A copy that takes these inner tensors as extra last inputs, as `module` does."""
        return Model(module, self.loaded, self._fixed, inner)

    @staticmethod
    def load(
        model: ModelFile, module: Module, options: CheckOptions, closing: ExitStack, peer: Runtime | None = None
    ) -> Model:
        """Load a source on its plain kernels, which define what is right.

        Where those are slow, the default kernels are used if they are good enough for a check against the runtime
        `peer`.
        """
        runtime = options.runtime_of(module.format)
        dialect = options._replace(runtime=None).runtime_of(module.format).dialect
        if dialect and not any(op.dialect == dialect or op.name == WHOLE for op in module.walk()):
            raise CannotRun("IR text of source ops has no runtime", "add --no-verify")
        opening = between_the_ends(opening_for(model, module, options), module, runtime)
        is_plain = True
        if peer is runtime and runtime.plain:  # one child then serves both, at its default settings
            runtime = runtime._replace(plain={})
        if runtime.plain_is_slow:
            is_plain = peer is None or (peer is not runtime and any(map(is_quantized, module.walk())))
            is_plain = is_plain and not any(map(needs_default_kernels, module.walk()))
        # In a flattened copy the fixed inputs are constants, and are not fed.
        fixed = [*module.attached(FedTensors).fixed.values()][: len(opening.inputs or ()) - len(module.main.inputs)]
        loaded = Loaded("the source", runtime, opening._replace(is_plain=is_plain), options, closing)
        return Model(module, loaded, fixed)

    def run(
        self, samples: Sequence[Sample], watch: Sequence[str] = (), given: Given = (), budget: Budget | None = None
    ) -> list[Answer]:
        samples, given = split_off(self._inner, samples, given)
        fed = [[*sample, *self._fixed] for sample in samples]
        try:
            answers = self.loaded.run(fed, watch, given, budget)
        except Rejected as error:  # some ops have only one kind of kernel
            if self._has_run or not self.loaded.runtime.plain_is_slow or not (other := self.loaded.on_other_kernels):
                raise
            try:
                answers, self.loaded = other.run(fed, watch, given, budget), other
            except CannotRun:
                raise error from None
        self._has_run = True
        for answer, own in zip(answers, given) if self._inner else ():  # a runtime does not replace an output
            for at, name in enumerate(map(tensor_name, self.module.main.body.results)):
                answer.outputs[at] = own[name] if name in self._inner else answer.outputs[at]
        return answers

    @cached_property
    def budget(self) -> Budget | None:
        """The limits for a run on made-up inputs, or None if their values and sizes cannot make it expensive."""
        ops = list(self.module.walk())
        has_guesses = any(each.shape is None or None in each.shape[1:] for each in self.inputs)
        if not has_guesses and all(is_small([op]) for op in ops):
            return None
        model = self.loaded.opening.model
        size = len(model) if isinstance(model, bytes) else _size_on_disk(model)
        return Budget(
            round(MADE_UP_SECONDS + size / 2e6 + len(ops) / 500), MADE_UP_BYTES + 8 * size if has_guesses else None
        )

    @cached_property
    def on_other_kernels(self) -> Model | None:
        own = self if self.loaded.facts.inner else self.view  # Keras has only one way to run, unlike its graph
        other = own.loaded.on_other_kernels
        return Model(own.module, other, own._fixed, own._inner) if other else None

    def for_a_nudge(self, is_coarse: bool) -> Model:
        """The model to run nudged inputs on. A coarse nudge dwarfs the kernels' rounding, so it gets the fast ones."""
        is_slow = self.loaded.runtime.plain_is_slow and self.loaded.opening.is_plain
        return self.on_other_kernels or self if is_coarse and is_slow else self

    @cached_property
    def view(self) -> Model:
        """The same model with its calls inlined, so that all its inner tensors can be watched."""
        own = self.loaded
        if (len(self.module.functions) == 1 and own.facts.inner) or not own.runtime.flattened or self._inner:
            return self
        opening, module = own.runtime.flattened(own.opening, self.module)
        return Model(module, Loaded(own.role, own.runtime, opening, own.options, own.closing))


def _size_on_disk(path: str) -> int:
    """The size of a model, including the weight files beside it."""
    own = Path(path)
    files = (
        own.rglob("*")
        if own.is_dir()
        else [own, *own.parent.glob("variables/*"), *own.parent.glob(f"{glob.escape(own.stem)}.data*")]
    )
    return sum(file.stat().st_size for file in files if file.is_file())
