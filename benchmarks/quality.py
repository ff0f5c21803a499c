"""What the converted files are like: their size in ops and bytes, and how fast they load and run."""

from __future__ import annotations

import re
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

from benchmarks.timing import cost_of
from benchmarks.tools import Peers, freeze, ours, tflite_converter

Row = Sequence[object]
IMAGE = np.random.default_rng(0).random((1, 224, 224, 3), np.float32) * 255


def milliseconds(actions: Sequence[Callable[[], object]], rounds: int) -> list[float]:
    """Medians, taken in turns. The first round is left out."""

    def timed(action: Callable[[], object]) -> float:
        start = time.perf_counter()
        action()
        return (time.perf_counter() - start) * 1000

    return [median(times[1:]) for times in zip(*([timed(action) for action in actions] for _ in range(rounds + 1)))]


def _compared(what: str, values: Sequence[float], unit: str = "") -> Row:
    return what, *(f"{value:,.{1 if unit else 0}f}{unit}" for value in values), f"{values[0] / values[1]:.2f}"


def _session(path: Path) -> Callable[[], object]:
    """Load a GraphDef and run it once, which is when TensorFlow optimizes it."""
    import tensorflow as tf

    nodes = tf.compat.v1.GraphDef.FromString(path.read_bytes())
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(nodes, name="")
    ops = graph.get_operations()
    image, result = (
        next(op.outputs[0] for op in side if op.type == kind)
        for side, kind in ((ops, "Placeholder"), (ops[::-1], "Identity"))
    )
    run: Any = tf.compat.v1.Session(graph=graph).make_callable(result, [image])
    run(IMAGE)
    return lambda: run(IMAGE)


def graphdefs(model: Path, folder: Path) -> Iterator[Row]:
    from tensorflow.core.framework.graph_pb2 import GraphDef

    paths = [folder / "ours.pb", folder / "peer.pb"]
    cost_of([*ours(model, paths[0]), *freeze(model, paths[1])])
    name = f"{model.name} GraphDef beside TensorFlow's freezing"
    yield _compared(f"{name}: nodes", [len(GraphDef.FromString(path.read_bytes()).node) for path in paths])
    yield _compared(f"{name}: file", [path.stat().st_size / 1e6 for path in paths], " MB")
    yield _compared(
        f"{name}: load and first run", milliseconds([lambda: _session(paths[0]), lambda: _session(paths[1])], 3), " ms"
    )
    yield _compared(f"{name}: latency", milliseconds(list(map(_session, paths)), 60), " ms")


def _interpreter(path: Path) -> Any:
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(str(path), num_threads=1)
    interpreter.allocate_tensors()
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], IMAGE)
    return interpreter


def _left_out_of_the_delegate(interpreter: Any) -> int:
    """LiteRT lists the delegate's nodes after those that they replace, so the last node to give a tensor runs."""
    makers = {tensor: op for op in interpreter._get_ops_details() for tensor in op["outputs"]}
    pending, run = [each["index"] for each in interpreter.get_output_details()], dict[int, str]()
    while pending:
        if (op := makers.get(pending.pop())) and op["index"] not in run:
            run[op["index"]] = op["op_name"]
            pending += list(op["inputs"])
    return sum(name != "DELEGATE" for name in run.values())


def tflite_files(model: Path, folder: Path) -> Iterator[Row]:
    paths = [folder / "ours.tflite", folder / "peer.tflite"]
    cost_of([*ours(model, paths[0]), *tflite_converter(model, paths[1])])
    name, interpreters = f"{model.name} .tflite beside TFLiteConverter's", list(map(_interpreter, paths))
    yield f"{name}: ops outside the default delegate", *map(_left_out_of_the_delegate, interpreters), ""
    yield _compared(f"{name}: latency", milliseconds([each.invoke for each in interpreters], 60), " ms")


def tosa_files(model: Path, folder: Path, peers: Peers) -> Iterator[Row]:
    paths = [folder / "ours.mlir", folder / "peer.mlir"]
    cost_of([*ours(model, paths[0]), *peers.arm(model, paths[1])])
    counts = [len(re.findall(r'= "?tosa\.(?!const)', path.read_text())) for path in paths]
    yield _compared(f"{model.stem} TOSA beside Arm's converter: ops, constants aside", counts)


def tosa_runtimes(model: Path, folder: Path) -> Iterator[Row]:
    import tensorferry

    path, data = folder / "ours.mlir", {}
    for port in tensorferry.convert(model, path, verify=False).inputs:
        data[port.name] = (IMAGE - 128).astype(port.element)
    runs = [partial(tensorferry.run, path, data, runtime=runtime) for runtime in ("builtin", "reference")]
    yield _compared(
        f"{model.stem} on the built-in TOSA runtime beside Arm's: load and run", milliseconds(runs, 5), " ms"
    )


def rows(models: Path, peers: Peers) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        for model in "ResNet50", "EfficientNetB0":
            yield from graphdefs(models / model, Path(name))
            yield from tflite_files(models / model, Path(name))
        for model in "MobileNet", "MobileNetV2":
            yield from tosa_files(models / f"zoo/{model}_int8.tflite", Path(name), peers)
            for kind in "int8", "float":
                yield from tosa_runtimes(models / f"zoo/{model}_{kind}.tflite", Path(name))
