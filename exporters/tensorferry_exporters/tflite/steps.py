"""The order of the steps from any source to `tfl.*` ops."""

from __future__ import annotations

from tensorferry.ir import Module
from tensorferry.passes.recognise import recognise_functions
from tensorferry.pipeline import to_core
from tensorferry_exporters.tflite.fusion import fuse_tflite
from tensorferry_exporters.tflite.layers import find_layers
from tensorferry_exporters.tflite.legalize import legalize_tflite


def to_lite(module: Module) -> None:
    """Rewrite a module of source ops in builtin ops, as the reader would give them for the written file."""
    through_core(module)


def through_core(module: Module) -> None:
    """Rewrite it by way of the core, which folds batch norms and shape arithmetic. A .tflite source is no exception."""
    to_core(module, recognise=[recognise_functions, find_layers])
    legalize_tflite(module)
    fuse_tflite(module)
