"""The order of the passes, from a source to each target. A step imports what it needs, so nothing else is loaded."""

from __future__ import annotations

import gc
import operator
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any, Literal, NamedTuple, TypeAlias

import tensorferry_importers as importers
from tensorferry.errors import BadInput, Blocker, TensorferryError, no_such
from tensorferry.flags import listed
from tensorferry.interface import choose_interface
from tensorferry.ir import Module
from tensorferry.rewrite.blockers import find_blockers
from tensorferry.rewrite.passes import PASSES

Target: TypeAlias = Literal["tosa", "onnx", "graphdef", "savedmodel"]
TITLES: dict[Target, str] = {"tosa": "TOSA", "onnx": "ONNX", "graphdef": "a GraphDef", "savedmodel": "a SavedModel"}


class TargetOptions(NamedTuple):
    opset: int = 21
    channels_first: Sequence[str] = ()
    quantized: str = "simulated"  # TOSA is always exact
    device: str | None = None

    def check(self, target: Target) -> None:
        if self.quantized not in ("simulated", "exact"):
            raise no_such("--quantized mode", self.quantized, ("simulated", "exact"))
        if self.channels_first and target != "onnx":
            raise BadInput("--channels-first is only for ONNX")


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


def read(model: Any, *, signature: str | None = None, tags: Sequence[str] | None = None, **interface: Any) -> Module:
    """The model as source ops, with its interface set."""
    module = importers.load(model, signature=signature, tags=tags)
    set_interface(module, **interface)
    return module


def set_interface(
    module: Module,
    *,
    inputs: Mapping[str, Sequence[int | None] | None] | None = None,
    outputs: Sequence[str] = (),
    fix: Mapping[str, Any] | None = None,
) -> None:
    """Make these, or else the model's own inputs and outputs, the arguments and results of `@main`."""
    given = inputs if isinstance(inputs, Mapping) else dict.fromkeys(listed(inputs or ()))
    shapes = {name: None if shape is None else _sizes(name, shape) for name, shape in given.items()}
    choose_interface(module, inputs=shapes, outputs=listed(outputs or ()), fixed=dict(fix or {}))


def _sizes(name: str, shape: Sequence[int | None]) -> tuple[int | None, ...]:
    try:
        return tuple(None if size in (None, -1, "?") else operator.index(size) for size in shape)
    except TypeError:
        raise BadInput(f"the shape of input {name!r} is not a list of integers and None: {shape!r}") from None


def read_all_signatures(model: Any, tags: Sequence[str] | None) -> Module:
    """A SavedModel that is to stay one: `@main` gives what any of its signatures does."""
    from tensorferry.graph.signatures import choose_all_signatures

    module = importers.load(model, tags=tags)
    choose_all_signatures(module)
    return module


def is_tensorflow(module: Module) -> bool:
    if module.format == "mlir":
        return any(op.dialect == "tf" for op in module.walk())
    return module.format in ("graphdef", "savedmodel")


def prune(module: Module) -> None:
    if is_tensorflow(module):
        from tensorferry.graph.prune import tf_prune

        tf_prune(module)


def to_core(module: Module, quantized: str = "exact", *, whole_functions: bool = False) -> None:
    """`whole_functions` is for a target that has one op for a GELU or an LSTM."""
    from tensorferry.lowering.walk import lower
    from tensorferry.passes.common_subexpressions import common_subexpressions
    from tensorferry.passes.dead_code import dead_code
    from tensorferry.passes.simplify import simplify
    from tensorferry.passes.state import thread_state

    prune(module)
    if is_tensorflow(module):
        from tensorferry.graph.freeze import tf_freeze_variables
        from tensorferry.graph.raise_control_flow import tf_raise_control_flow

        tf_freeze_variables(module)
        tf_raise_control_flow(module)
    module.carried["quantized"] = quantized
    lower(module, quantized=quantized)
    thread_state(module)
    dead_code(module)  # first, since most patterns ask whether a value has other users
    common_subexpressions(module)
    if whole_functions:
        from tensorferry.passes.recognise import recognise_functions

        recognise_functions(module)  # before parts of them are folded into layers
    simplify(module)
    if whole_functions:
        from tensorferry.passes.recognise_recurrent import recognise_recurrent

        recognise_recurrent(module)


def to_target(module: Module, target: Target, options: TargetOptions) -> list[Blocker]:
    """Rewrite the module in the target's own ops. It can be written if nothing blocks that."""
    from tensorferry.passes.dead_code import dead_code

    for declared in list(PASSES.values()):
        if not declared.run.__module__.startswith(
            ("tensorferry.", "tensorferry_exporters.")
        ):  # a plugin's, which sees the source's own ops
            declared(module)
    if target in ("graphdef", "savedmodel"):
        return _to_graph(module, target, options)
    if target == "tosa":
        from tensorferry_exporters.tosa.interface import fix_open_inputs
        from tensorferry_exporters.tosa.legalize import legalize_tosa

        fix_open_inputs(module)
        to_core(module)
        legalize_tosa(module)
    else:
        from tensorferry_exporters.onnx.legalize import legalize_onnx

        to_core(module, options.quantized, whole_functions=True)
        legalize_onnx(module, opset=options.opset, channels_first=tuple(options.channels_first))
    dead_code(module)
    return find_blockers(module)


def _note_training_mode(module: Module) -> None:
    """In a graph a PlaceholderWithDefault can still be fed, so a default that means training is no reason to refuse."""
    if not any(not op.result.type.shape for op in module.main.body.walk("tf.PlaceholderWithDefault")):
        return
    trial = module.clone()
    with suppress(TensorferryError):
        to_core(trial)
        for hint in {each.hint for each in find_blockers(trial) if "training mode" in each.reason and each.hint}:
            module.note(f"unless its flags are fed, the model is in training mode: {hint}")


def _to_graph(module: Module, target: Target, options: TargetOptions) -> list[Blocker]:
    from tensorferry.graph.optimize import finish_graph, optimize_graph
    from tensorferry.graph.prune import tf_prune

    if is_tensorflow(module):
        optimize_graph(module)
        _note_training_mode(module)
    else:
        from tensorferry_exporters.tensorflow.legalize import legalize_tensorflow

        to_core(module, options.quantized)
        legalize_tensorflow(module)
        tf_prune(module, keep_control_edges=True)
    blockers = find_blockers(module)
    finish_graph(module, device=options.device, has_checkpoint=target == "savedmodel")
    return blockers
