"""The records of the runtimes that come with tensorferry."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tensorferry.formats import Runtime

if TYPE_CHECKING:
    from tensorferry.ir import Module
    from tensorferry.runtimes.program import Cut, Opening


def _for_litert(opening: Opening, module: Module) -> Opening:
    from tensorferry.runtimes.litert.placing import placed

    return placed(opening, module)


def _cut_for_litert(opening: Opening, module: Module, cut: Cut) -> tuple[str, bytes, list[str]]:
    from tensorferry.runtimes.litert.cutting import part_as_file

    return part_as_file(opening, cut)


def _flattened(opening: Opening, module: Module) -> tuple[Opening, Module]:
    from tensorferry.runtimes.tensorflow.flattening import flattened

    return flattened(opening, module)


def _cut_for_tensorflow(opening: Opening, module: Module, cut: Cut) -> tuple[str, bytes, list[str]]:
    from tensorferry.runtimes.tensorflow.flattening import part_as_file

    return part_as_file(module, cut)


_HERE = "tensorferry.runtimes"
FORMATS = (
    Runtime(
        "tensorflow",
        "TensorFlow",
        f"{_HERE}.tensorflow.programs:TensorFlowProgram",
        "tensorflow",
        plain={"TF_ENABLE_ONEDNN_OPTS": "0"},
        flattened=_flattened,
        cut=_cut_for_tensorflow,
    ),
    Runtime(
        "litert",
        "LiteRT",
        f"{_HERE}.litert.program:LiteProgram",
        "ai-edge-litert",
        plain={},
        plain_is_slow=True,
        prepared=_for_litert,
        cut=_cut_for_litert,
    ),
    Runtime("onnx", "ONNX Runtime", f"{_HERE}.onnx:OnnxProgram", "onnx onnxruntime", plain={}),
    Runtime("builtin", "the built-in TOSA runtime", f"{_HERE}.tosa_files:BuiltinProgram", dialect="tosa"),
    Runtime("reference", "the TOSA reference model", f"{_HERE}.reference_model:ReferenceProgram", replaces="builtin"),
    Runtime("iree", "IREE", f"{_HERE}.iree:IreeProgram", "'tensorferry[iree]'", replaces="builtin"),
)
