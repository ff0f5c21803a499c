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

    return flattened(opening._replace(details=None), module)


def _for_tensorflow(opening: Opening, module: Module) -> Opening:
    """The file itself cannot be fed or fetched inside a function."""
    from tensorferry.interface.records import Inlined

    return _flattened(opening, module)[0] if module.attached(Inlined).calls else opening


def _for_keras(opening: Opening, module: Module) -> Opening:
    from tensorferry.runtimes.keras.records import Whole

    if not (whole := module.attached(Whole)).serves(opening):
        return _flattened(opening, module)[0]
    return opening._replace(model=whole.opening.model, details=whole.opening.details)


def _cut_for_tensorflow(opening: Opening, module: Module, cut: Cut) -> tuple[str, bytes, list[str]]:
    from tensorferry.runtimes.tensorflow.flattening import part_as_file

    return part_as_file(module, cut)


_HERE = "tensorferry.runtimes"
_TENSORFLOW = "tensorflow 'numpy<2.6'"
KERAS = Runtime(
    "keras",
    "Keras",
    f"{_HERE}.keras.program:open_program",
    _TENSORFLOW,
    plain={},
    prepared=_for_keras,
    flattened=_flattened,
    cut=_cut_for_tensorflow,
)
FORMATS = (
    KERAS,
    Runtime(
        "tensorflow",
        "TensorFlow",
        f"{_HERE}.tensorflow.programs:TensorFlowProgram",
        _TENSORFLOW,
        plain={"TF_ENABLE_ONEDNN_OPTS": "0"},
        prepared=_for_tensorflow,
        flattened=_flattened,
        cut=_cut_for_tensorflow,
    ),
    Runtime(
        "litert",
        "LiteRT",
        f"{_HERE}.litert.opening:open_program",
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
