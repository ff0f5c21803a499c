"""The steps from core ops to builtin ops."""

from __future__ import annotations

from tensorferry import ops as core
from tensorferry.ir import Module, Op, Value
from tensorferry.ops.fake_quant import has_trained_layers
from tensorferry.passes.dead_code import is_pure
from tensorferry.passes.recognise import recognise_functions
from tensorferry.passes.recognise_recurrent import recognise_recurrent
from tensorferry.pipeline import simplify_core
from tensorferry.rewrite.blockers import is_blocked
from tensorferry.rewrite.driver import apply_patterns
from tensorferry.rewrite.patterns import Capture, Match, pattern
from tensorferry.toolkit import Toolkit
from tensorferry_exporters.shared.layers import find_layers
from tensorferry_exporters.tflite.fusion import fuse_tflite
from tensorferry_exporters.tflite.halves import widen_halves
from tensorferry_exporters.tflite.legalize import legalize_tflite
from tensorferry_exporters.tflite.ordering import finish_each_branch
from tensorferry_exporters.tflite.results import separate_results
from tensorferry_exporters.tflite.table import Forms
from tensorferry_exporters.tflite.trained import use_trained_ranges


@pattern(Match(core.hard_sigmoid, Capture("x")))
def open_hard_sigmoid(root: Op, x: Value) -> Value:
    """LiteRT has no such op, and the layer before it can take in its sum and its ReLU."""
    assert core.hard_sigmoid.decompose
    result: Value = core.hard_sigmoid.decompose(x)
    return result


def _open_hard_sigmoids(module: Module) -> None:
    apply_patterns(module, [open_hard_sigmoid], is_pure)


# These passes run before the core ops are simplified.
RECOGNISE = (widen_halves, recognise_functions, _open_hard_sigmoids, find_layers)


def is_to_be_integers(module: Module) -> bool:
    return "use-trained-ranges" not in module.attached(Toolkit).disabled and has_trained_layers(module)


def from_core(module: Module, *, whole_layers: bool) -> None:
    """`whole_layers` is for a model that is written as it is. Without it, the ops are plain floats, to be quantized."""
    is_trained = whole_layers and is_to_be_integers(module)
    module.attach(Forms(whole_layers, is_trained))
    if whole_layers:
        recognise_recurrent(module)
    legalize_tflite(module)
    fuse_tflite(module)
    if is_trained and not is_blocked(module):
        use_trained_ranges(module)
    separate_results(module)
    finish_each_branch(module)


def as_integer_model(module: Module) -> bool:
    """For other targets: rewrite a trained model from core ops to integer `tfl.*` ops, if nothing blocks that."""
    if not is_to_be_integers(module):
        return False
    trial = module.clone()
    simplify_core(trial, recognise=RECOGNISE)
    from_core(trial, whole_layers=True)
    if is_blocked(trial):
        return False
    module.functions, module.variables, module.notes = trial.functions, trial.variables, trial.notes
    module.dialect = "tfl"
    return True
