"""How fast our ONNX files run beside tf2onnx's, in ONNX Runtime at batch 1."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnxruntime

from benchmarks.quality import IMAGE, milliseconds
from benchmarks.timing import cost_of
from benchmarks.tools import Peers, ours

MEAN_GOAL = 0.7
_LEVEL = 1.05  # no slower, give or take the noise between two equal graphs
_CNNS = "ResNet50", "MobileNetV2", "EfficientNetB0", "zoo/MobileNetV2_int8.tflite", "zoo/EfficientNetB0_int8.tflite"
# The lengths that each model runs at, where 0 is an image, and the greatest share of tf2onnx's time that it may take.
_MODELS = {
    **dict.fromkeys(_CNNS, ((0,), _LEVEL)),
    "encoder": ((32, 512), _LEVEL),
    "decoder": ((32, 1024), _LEVEL),
    **dict.fromkeys(("LSTM", "GRU"), ((128,), _LEVEL)),
    **dict.fromkeys(("masked_LSTM", "masked_GRU"), ((128,), 0.25)),
}


class Latency(NamedTuple):
    name: str
    ours: float
    theirs: float
    goal: float


def _runner(path: Path, length: int) -> Callable[[], object]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # the idle threads of one session would spin while the other runs
    session = onnxruntime.InferenceSession(path, options)
    (port,) = session.get_inputs()
    if length:  # with no padding, which only our files would skip
        x = np.random.default_rng(0).integers(1, 1000, (1, length), np.int32)
    else:
        x = (IMAGE - 128).astype(np.int8) if port.type == "tensor(int8)" else IMAGE
    return lambda: session.run(None, {port.name: x})


def rows(models: Path, peers: Peers) -> Iterator[Latency]:
    with tempfile.TemporaryDirectory() as folder:
        paths = Path(folder, "ours.onnx"), Path(folder, "peer.onnx")
        for model, (lengths, goal) in _MODELS.items():
            cost_of([*ours(models / model, paths[0]), *peers.tf2onnx(models / model, paths[1])])
            for length in lengths:
                name = Path(model).stem.replace("_", " ") + (f", {length} tokens" if length else "")
                mine, theirs = milliseconds([_runner(path, length) for path in paths], 20 if length > 128 else 60)
                yield Latency(name, mine, theirs, goal)
