"""`tensorferry quantize` against TFLiteConverter's int8, on the models of `benchmarks.trained`."""

from __future__ import annotations

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.timing import Command, Cost, cost_of, median_costs
from benchmarks.tools import OURS

_PEER = """
import pathlib, sys, numpy as np, tensorflow as tf
converter = tf.lite.TFLiteConverter.from_saved_model(sys.argv[1], ["serving_default"])
converter.optimizations = [tf.lite.Optimize.DEFAULT]
converter.representative_dataset = lambda: ([sample[None]] for sample in np.load(sys.argv[2]))
converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
pathlib.Path(sys.argv[3]).write_bytes(converter.convert())
"""


class Result(NamedTuple):
    """Errors are root mean squares, in steps of int8 over the range of the float output."""

    name: str
    error: float
    peer_error: float
    cost: Cost
    peer_cost: Cost


def results(folder: Path, runs: int) -> Iterator[Result]:
    for place in sorted(folder.iterdir()):
        with tempfile.TemporaryDirectory() as scratch:
            floats, ours, peers = (Path(scratch, f"{name}.tflite") for name in ("floats", "ours", "peers"))
            model, data = place / "model", place / "calibration.npy"
            sides: list[list[Command]] = [
                [[OURS, "quantize", model, "--data", data, "-o", ours]],
                [[sys.executable, "-c", _PEER, model, data, peers]],
            ]
            costs = median_costs(sides, runs)
            cost_of([[OURS, "convert", model, "-o", floats]])
            wanted, *got = (_outputs(path, np.load(place / "test.npy")) for path in (floats, ours, peers))
        for name, array in wanted.items():
            errors = (float(np.sqrt(np.mean((each[name] - array) ** 2)) / np.ptp(array) * 255) for each in got)
            yield Result(f"{place.name}, {name}" if len(wanted) > 1 else place.name, *errors, *costs)


def _outputs(path: Path, samples: np.ndarray) -> dict[str, np.ndarray]:
    from ai_edge_litert.interpreter import Interpreter

    run = Interpreter(str(path)).get_signature_runner("serving_default")
    calls = [run(x=sample[None]) for sample in samples]
    return {name: np.array([call[name] for call in calls]) for name in calls[0]}
