"""The record of StableHLO's ops."""

from __future__ import annotations

from tensorferry.formats import Dialect

# How the names of the same ops start in a TensorFlow graph, after "Xla", and in a .tflite file.
_IN_TENSORFLOW = (
    "BroadcastHelper", "CallModule", "Conv", "Dot", "Gather", "KeyValueSort", "Pad", "Reduce", "Scatter", "Sort",
    "Variadic",
)  # fmt: skip
_IN_LITERT = ("STABLEHLO_", "DILATE", "REDUCE_WINDOW")


def _load() -> None:
    from tensorferry.rewrite.passes import import_all

    import_all("tensorferry_importers.stablehlo.lowerings")


STABLEHLO = Dialect(
    "stablehlo",
    _load,
    also_lowers=(*(f"tf.Xla{start}" for start in _IN_TENSORFLOW), *(f"tfl.{start}" for start in _IN_LITERT)),
    idioms="tensorferry_importers.stablehlo.idioms",
)
FORMATS = (STABLEHLO,)
