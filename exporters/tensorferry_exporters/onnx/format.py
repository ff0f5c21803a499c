"""The record of ONNX as a target."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING

from tensorferry.formats import QUANTIZED, Option, Target

if TYPE_CHECKING:
    from pathlib import Path

    from tensorferry.ir import Module


def _legalize(
    module: Module, *, opset: int, channels_first: Sequence[str], quantized: str, signed_weights: bool
) -> None:
    from tensorferry.passes.dead_code import dead_code
    from tensorferry.passes.recognise import recognise_functions
    from tensorferry.passes.recognise_recurrent import recognise_recurrent
    from tensorferry.passes.recognise_transformers import recognise_transformers
    from tensorferry.passes.sizes import measure_once
    from tensorferry.pipeline import to_core
    from tensorferry_exporters.onnx.legalize import legalize_onnx
    from tensorferry_exporters.onnx.small_weights import keep_weights_small
    from tensorferry_exporters.onnx.trained import quantize_trained_ranges
    from tensorferry_exporters.shared.layers import find_layers

    to_core(module, quantized, recognise=[recognise_functions, find_layers])
    recognise_transformers(module)
    recognise_recurrent(module)
    measure_once(module)
    if quantized == "simulated":
        quantize_trained_ranges(module)
    legalize_onnx(module, opset=opset, channels_first=channels_first, signed_weights=signed_weights)
    if quantized == "simulated":
        keep_weights_small(module)
    dead_code(module)


def _write(module: Module, path: Path) -> None:
    from tensorferry_exporters.onnx.writer import write_onnx

    weights = path.with_name(f"{path.name}.data")
    with ExitStack() as files:
        file = files.enter_context(path.open("wb"))
        write_onnx(module, file, lambda: (weights.name, files.enter_context(weights.open("wb"))))


def _recognises(data: memoryview) -> bool:
    """It starts with its IR version, and then one of its other fields."""
    return bool(re.match(rb"\x08[\x02-\x1f][\x12\x1a\x22\x28\x32\x3a\x42]", data))


_OPTIONS = (
    Option("opset", 21, "The opset, from 17 up.", "N"),
    Option("channels_first", (), "Make this input or output NCHW.", "NAME"),
    QUANTIZED,
    Option("signed_weights", False, "Leave int8 weights signed: faster, but wrong on x86 without VNNI."),
)
ONNX = Target("onnx", "ONNX", "onnx", (".onnx",), _legalize, _write, _OPTIONS, runtime="onnx", recognises=_recognises)
FORMATS = (ONNX,)
