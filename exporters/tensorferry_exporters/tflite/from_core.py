"""The steps from core ops to builtin ops."""

from __future__ import annotations

from tensorferry.ir import Module
from tensorferry.passes.recognise import recognise_functions
from tensorferry.passes.recognise_recurrent import recognise_recurrent
from tensorferry_exporters.shared.layers import find_layers
from tensorferry_exporters.tflite.fusion import fuse_tflite
from tensorferry_exporters.tflite.legalize import legalize_tflite
from tensorferry_exporters.tflite.ordering import finish_each_branch
from tensorferry_exporters.tflite.results import separate_results
from tensorferry_exporters.tflite.table import Layers

RECOGNISE = (recognise_functions, find_layers)  # they run before the core ops are simplified


def from_core(module: Module, *, whole_layers: bool) -> None:
    module.attach(Layers(whole_layers))
    if whole_layers:
        recognise_recurrent(module)
    legalize_tflite(module)
    fuse_tflite(module)
    separate_results(module)
    finish_each_branch(module)
