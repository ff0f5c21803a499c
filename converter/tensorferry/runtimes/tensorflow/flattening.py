"""TensorFlow cannot fetch a tensor inside a function, so it is given a copy of the model with the calls inlined."""

from __future__ import annotations

from io import BytesIO

from tensorferry.errors import CannotRun
from tensorferry.graph.boundary import initialize_on_first_use
from tensorferry.graph.freeze import tf_freeze_variables
from tensorferry.graph.frozen_reads import tf_resolve_frozen_reads
from tensorferry.graph.inline import tf_inline
from tensorferry.graph.prune import tf_prune
from tensorferry.interface import choose_interface
from tensorferry.interface.records import Signatures
from tensorferry.ir import Module
from tensorferry.runtimes.program import Cut, Opening, TensorSpec
from tensorferry_exporters.tensorflow.graphdef import tensor_names, write_graphdef


def flattened(opening: Opening, source: Module) -> tuple[Opening, Module]:
    flat = _inlined(source)
    data, inputs, outputs = _as_graphdef(flat)
    fed = [TensorSpec.of(name, value.type) for name, value in zip(inputs, flat.main.body.arguments)]
    return opening._replace(model=data, inputs=fed, outputs=outputs, signature=None, tags=None), flat


def _inlined(source: Module) -> Module:
    flat = source.clone()
    for step in tf_prune, tf_freeze_variables, tf_resolve_frozen_reads, tf_prune:
        step.run(flat)
    tf_inline.run(flat, compiled=True)
    return flat


def _as_graphdef(flat: Module) -> tuple[bytes, list[str], list[str]]:
    """The file, and what its inputs and outputs are called."""
    module, file = flat.clone(), BytesIO()
    initialize_on_first_use(module, has_checkpoint=False)
    write_graphdef(module, file)
    return file.getvalue(), *tensor_names(module)


def part_as_file(source: Module, cut: Cut) -> tuple[str, bytes, list[str]]:
    part, (inputs, output) = _inlined(source), cut
    part.attach(Signatures())
    choose_interface(part, inputs=inputs, outputs=[output], fixed={})
    part.main.body.terminator.set_awaits(())
    tf_prune.run(part)
    if any(argument.users for argument in part.main.body.arguments[len(inputs) :]):
        raise CannotRun("the op waits for a change of state, so it cannot run alone")
    del part.main.body.arguments[len(inputs) :], part.main.argument_attrs[len(inputs) :]
    return ".pb", *_as_graphdef(part)[:2]
