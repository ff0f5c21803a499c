"""The order of the steps, from a file to the core ops and on to a target. Each target's record has its own steps."""

from __future__ import annotations

import gc
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Unpack

from tensorferry.errors import BadInput, Blocker, TensorferryError, no_such
from tensorferry.flags import listed, names
from tensorferry.formats import INTEGER_IO, Opened, Target
from tensorferry.interface import Choices, input_shapes, set_interface
from tensorferry.interface.records import IntegerEnds
from tensorferry.ir import Module
from tensorferry.lowering.idioms import recognise_idioms
from tensorferry.lowering.training import training_hints
from tensorferry.lowering.walk import lower
from tensorferry.opening import Model, opened
from tensorferry.passes.common_subexpressions import common_subexpressions
from tensorferry.passes.dead_code import dead_code
from tensorferry.passes.simplify import simplify
from tensorferry.passes.state import thread_state
from tensorferry.rewrite.blockers import find_blockers
from tensorferry.rewrite.mistakes import blaming_flaws
from tensorferry.toolkit import Toolkit

_OUR_OWN = Toolkit()


@contextmanager
def without_collection() -> Iterator[None]:
    """Python's cycle collector would walk the growing IR again and again, and find nothing."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def load(model: Model, toolkit: Toolkit = _OUR_OWN, **choices: Unpack[Choices]) -> Module:
    """The model as source ops, with no interface chosen yet. Of the choices, only the signature and the tags count."""
    with opened(model, toolkit.formats) as file:
        return load_file(file, toolkit, **choices)


def load_file(file: Opened, toolkit: Toolkit, **choices: Unpack[Choices]) -> Module:
    if unknown := choices.keys() - Choices.__optional_keys__:
        raise no_such("option", min(unknown), Choices.__optional_keys__)
    source, signature, tags = file.source, choices.get("signature"), names(listed(choices.get("tags") or ()))
    if tags and not source.has_tags:
        raise BadInput(f"{source.title} has no tags", "leave out --tags")
    if signature is not None and not source.signatures:
        raise BadInput(f"{source.title} has no signatures", "leave out --signature")
    module = source.read(file._replace(plugins=toolkit.plugins, trust=toolkit.trust), signature, tags)
    module.format, module.dialect = source.name, source.dialect
    module.attach(toolkit)
    return module


def read(model: Model, toolkit: Toolkit = _OUR_OWN, **choices: Unpack[Choices]) -> Module:
    """The model as source ops, with its interface set."""
    module = load(model, toolkit, **choices)
    choose_part(module, **choices)
    return module


def choose_part(module: Module, **choices: Unpack[Choices]) -> None:
    """Set the interface. In a TensorFlow graph the flags may also name tensors inside of functions."""
    inputs, outputs = [*input_shapes(choices), *(choices.get("fix") or ())], listed(choices.get("outputs") or ())
    if (inputs or outputs) and len(module.functions) > 1 and is_tensorflow(module):
        from tensorferry.graph.cutting import prepare_cut  # which needs protobuf

        prepare_cut(module, inputs, outputs)
    set_interface(module, **choices)


def choose_ends(module: Module, settings: Mapping[str, object]) -> None:
    """Apply --integer-io to a module whose interface is set. The check and the summary then see the new ends too."""
    if settings.get(INTEGER_IO.name):
        from tensorferry.passes.quantized.ends import integer_io

        integer_io(module)
        body = module.main.body
        module.attach(IntegerEnds(*([value.type for value in side] for side in (body.arguments, body.results))))


def is_tensorflow(module: Module) -> bool:
    """Whether it is a graph of `tf.*` ops. A .tflite file is not, even if it has some as Flex ops."""
    return any(op.dialect == "tf" for op in module.walk()) if module.dialect is None else module.dialect == "tf"


def prune(module: Module) -> None:
    if is_tensorflow(module):
        from tensorferry.graph.prune import tf_prune  # which needs protobuf

        tf_prune(module)


def to_core(module: Module, quantized: str = "exact", *, recognise: Sequence[Callable[[Module], None]] = ()) -> None:
    """Rewrite source ops as simplified core ops.

    `recognise` are passes for a target that has one op for a whole function, such as GELU. They run before parts of
    such a function are folded into layers.
    """
    if is_tensorflow(module):
        from tensorferry.graph.preparing import prepare_for_lowering  # which needs protobuf

        prepare_for_lowering(module)
    lower(module, quantized=quantized)
    simplify_core(module, recognise=recognise)


def simplify_core(module: Module, *, recognise: Sequence[Callable[[Module], None]] = ()) -> None:
    """The steps that follow the lowering."""
    thread_state(module)
    dead_code(module)  # first, since most patterns ask whether a value has other users
    recognise_idioms(module)
    common_subexpressions(module)
    for step in recognise:
        step(module)
    simplify(module)


def to_target(module: Module, target: Target, options: Mapping[str, object] = {}) -> list[Blocker]:
    """Rewrite the module in the target's own ops. It can be written if nothing blocks that."""
    toolkit = module.attached(Toolkit)
    for added in toolkit.passes:  # a plugin's pass sees the source's own ops
        added(module)
    settings = toolkit.formats.settings(target, options)
    choose_ends(module, settings)
    with blaming_flaws(module):
        target.legalize(module, **settings)
    return find_blockers(module)


def note_training_mode(module: Module) -> None:
    """In a graph a PlaceholderWithDefault can still be fed, so a default that means training is no reason to refuse."""
    if any(not op.result.type.shape for op in module.main.body.walk("tf.PlaceholderWithDefault")):
        trial = module.clone()
        with suppress(TensorferryError):
            to_core(trial)
            for hint in training_hints(trial):
                module.note(f"unless its flags are fed, the model is in training mode: {hint}")
