"""IR to file, and nothing else. Each exporter is imported only for its own target."""

from __future__ import annotations

from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO

from tensorferry.ir import Module


def write(module: Module, target: str, path: Path) -> None:
    """Write a module that is in the target's ops. ONNX may put its weights in a second file beside `path`."""
    if target == "savedmodel":
        from tensorferry_exporters.tensorflow.savedmodel import write_savedmodel

        return write_savedmodel(module, path)
    with ExitStack() as files:

        def create(path: Path) -> BinaryIO:
            return files.enter_context(open(path, "wb"))

        if target == "tosa":
            from tensorferry_exporters.tosa.text import write_tosa

            write_tosa(module, create(path))
        elif target == "onnx":
            from tensorferry_exporters.onnx.writer import write_onnx

            weights = path.with_name(path.name + ".data")
            write_onnx(module, create(path), lambda: (weights.name, create(weights)))
        else:
            from tensorferry_exporters.tensorflow.graphdef import write_graphdef

            write_graphdef(module, create(path), as_text=path.suffix.lower() == ".pbtxt")
