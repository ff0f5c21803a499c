"""The command of each tool. The peers live in environments of their own, which the Makefile sets up."""

from __future__ import annotations

import sys
from pathlib import Path

from benchmarks.timing import Command

OURS = Path(sys.executable).with_name("tensorferry")

_TO_TFLITE = """
import pathlib, sys, tensorflow as tf
pathlib.Path(sys.argv[2]).write_bytes(tf.lite.TFLiteConverter.from_saved_model(sys.argv[1]).convert())
"""
_KERAS_TO_TFLITE = """
import pathlib, sys, keras, tensorflow as tf
converter = tf.lite.TFLiteConverter.from_keras_model(keras.saving.load_model(sys.argv[1]))
pathlib.Path(sys.argv[2]).write_bytes(converter.convert())
"""
_FREEZE = """
import pathlib, sys, tensorflow as tf
from tensorflow.python.framework import convert_to_constants
loaded = tf.saved_model.load(sys.argv[1])
frozen = convert_to_constants.convert_variables_to_constants_v2(loaded.signatures["serving_default"])
pathlib.Path(sys.argv[2]).write_bytes(frozen.graph.as_graph_def().SerializeToString())
"""
_OPENVINO = """
import sys, openvino
openvino.save_model(openvino.Core().read_model(sys.argv[1]), "out.xml", compress_to_fp16=False)
"""


def ours(model: Path, output: object, *, check: bool = False) -> list[Command]:
    return [[OURS, "convert", model, "-o", output, "--verify" if check else "--no-verify"]]


def tflite_converter(model: Path, output: object = "out.tflite") -> list[Command]:
    return [[sys.executable, "-c", _TO_TFLITE if model.is_dir() else _KERAS_TO_TFLITE, model, output]]


def freeze(model: Path, output: object = "out.pb") -> list[Command]:
    return [[sys.executable, "-c", _FREEZE, model, output]]


class Peers:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def arm(self, model: object, output: object = "out.mlir") -> list[Command]:
        form = "--text" if str(output).endswith(".mlir") else "--bytecode"
        return [[self.folder / "arm/bin/tosa-converter-for-tflite", model, form, "-o", output]]

    def tensorflow_route(self, model: Path) -> list[Command]:
        return [*tflite_converter(model, "between.tflite"), *self.arm("between.tflite")]

    def tf2onnx(self, model: Path, output: object = "out.onnx") -> list[Command]:
        source = "--saved-model" if model.is_dir() else "--tflite"
        return [
            [
                self.folder / "tf2onnx/bin/python",
                "-m",
                "tf2onnx.convert",
                source,
                model,
                "--opset",
                18,
                "--output",
                output,
            ]
        ]

    def openvino(self, model: Path) -> list[Command]:
        return [[self.folder / "openvino/bin/python", "-c", _OPENVINO, model]]
